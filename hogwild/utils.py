"""Output: numbers as text, atomic writes and the episode logger."""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hogwild.errors import refusing

MIB = 2**20
# The score of an episode with a reward that is not finite. It stands for minus infinity, which JSON cannot hold.
SPOILT_SCORE = -1e30


def format_bytes(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / MIB:,.1f} MiB"


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def format_score(score: float | None) -> str:
    """Two decimals, or three significant digits where those would hide a small score."""
    if score is None:
        return "-"
    if score <= SPOILT_SCORE / 1e6:  # a mean over at most a million episodes, of which one is spoilt
        return "-inf"
    return f"{score:.3g}" if 0 < abs(score) < 0.1 else f"{score:.2f}"


def format_interval(interval: Sequence[float] | None) -> str:
    return " (95% interval {} to {})".format(*map(format_score, interval)) if interval else ""


def format_cut(capped: int) -> str:
    """What follows a count of episodes, wherever a score is given."""
    return f" ({capped:,} cut at the length limit)" if capped else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def write_atomically(path: Path, content: bytes) -> None:
    """Afterwards `path` holds its old content or the new, whatever happens to the process or the disk."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fchmod(descriptor, path.parent.stat().st_mode & 0o666)
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def write_output(path: Path, content: bytes) -> None:
    """For a file that the user asked for. It makes the folder, and says why if it cannot write."""
    with refusing(f"Cannot write {path}", OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)


def json_bytes(data: Any) -> bytes:
    return json.dumps(data, indent=2, default=str).encode() + b"\n"


def write_json(path: Path, data: Any) -> None:
    write_output(path, json_bytes(data))


def open_episode_log(path: Path) -> Any:
    """A logger that appends a flushed line a call. Never close it: spdlog crashes on use after close."""
    import spdlog

    logger = spdlog.FileLogger(os.urandom(8).hex(), str(path), multithreaded=False, truncate=False)
    logger.set_pattern("%Y-%m-%d %H:%M:%S : %v")
    logger.flush_on(spdlog.LogLevel.INFO)
    return logger
