"""Writes frames to an MP4 or GIF file as they come."""

import contextlib
import tempfile
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import numpy as np

from hogwild.errors import UsageError, refusing

# Browsers play GIFs of over 50 frames a second slowly, and the files are huge.
GIF_RATE = 25
GIF_FILTER = "fps={rate},split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"


def _start(path: Path, frame: np.ndarray, rate: float) -> Generator[None, np.ndarray | None]:
    import imageio_ffmpeg

    options: dict[str, object] = {"macro_block_size": 2}
    if path.suffix == ".gif":
        filters = ["-filter_complex", GIF_FILTER.format(rate=min(rate, GIF_RATE))]
        options = {"codec": "gif", "pix_fmt_out": "pal8", "macro_block_size": 1, "output_params": filters}
    writer = imageio_ffmpeg.write_frames(str(path), frame.shape[1::-1], fps=rate, ffmpeg_log_level="error", **options)
    writer.send(None)
    return writer


@contextlib.contextmanager
def recording(path: Path, rate: float) -> Iterator[Callable[[object], None]]:
    """Yields a function that takes RGB frames. The file appears only once it is complete."""
    writer = None

    def add(frame: object) -> None:
        nonlocal writer
        if not isinstance(frame, np.ndarray) or frame.ndim != 3 or frame.shape[2] < 3:
            raise UsageError("The environment's render() must return an [H, W, 3] image in rgb_array mode.")
        writer = writer or _start(draft, frame, rate)
        writer.send(np.ascontiguousarray(frame[..., :3], np.uint8))

    with refusing(f"Cannot write {path}", OSError), contextlib.ExitStack() as cleanup:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(dir=path.parent, prefix=".video-"))
        # Our own absolute name, since ffmpeg reads meaning into colons and leading dashes.
        draft = Path(folder).absolute() / f"draft{path.suffix.lower()}"
        try:
            yield add
        finally:
            if writer:
                writer.close()
        draft.replace(path)
