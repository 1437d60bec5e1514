"""What a run prints: a progress bar in a terminal or a notebook, and plain lines elsewhere."""

import contextlib
import os
import shutil
import sys
import threading
import time
from typing import Any, TextIO

PLAIN_SECONDS = 5.0
LIVE_SECONDS = 0.2
BAR = "{percentage:3.0f}%|{bar:10}| {desc}"


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _write(stream: TextIO, text: str) -> None:
    # A closed pipe or a full disk under the console must not end a run.
    with contextlib.suppress(OSError):
        encoding = stream.encoding or "utf-8"
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()


class Console:
    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        self.live = self.in_notebook or _is_terminal(sys.stdout)
        self.shown_at = time.monotonic()
        self.bar: Any = None

    def say(self, text: str, colour: str | None = None) -> None:
        if not self.quiet:
            self._print(sys.stdout, text, colour)

    def warn(self, text: str) -> None:
        self._print(sys.stderr, f"Warning: {text}", "yellow")

    def error(self, text: str) -> None:
        self._print(sys.stderr, f"Error: {text}", "red")

    @property
    def progress_due(self) -> bool:
        return not self.quiet and time.monotonic() - self.shown_at >= (LIVE_SECONDS if self.live else PLAIN_SECONDS)

    def progress(self, text: str, share: float | None = None) -> None:
        """`share` is that of the budget, if there is one."""
        self.shown_at = time.monotonic()
        if not self.live:
            return _write(sys.stdout, text + "\n")
        from tqdm import tqdm

        # It would otherwise start a thread, and make a lock that outlives a killed process.
        tqdm.monitor_interval = 0
        tqdm.set_lock(threading.RLock())
        columns = None if self.in_notebook else shutil.get_terminal_size().columns - 1
        with contextlib.suppress(OSError):
            if self.bar is None:
                layout = "{desc}" if share is None else BAR
                self.bar = tqdm(total=1, file=sys.stdout, leave=False, bar_format=layout, ncols=columns, nrows=2)
            self.bar.ncols = columns
            self.bar.n = min(share or 0, 1)
            self.bar.set_description_str(text)

    def clear(self) -> None:
        if self.bar is not None:
            with contextlib.suppress(OSError):
                self.bar.close()
            self.bar = None

    def _print(self, stream: TextIO, text: str, colour: str | None) -> None:
        self.clear()
        # crayons does not honour NO_COLOR by itself.
        if colour and _is_terminal(stream) and not os.environ.get("NO_COLOR"):
            import crayons

            text = str(getattr(crayons, colour)(text, always=True))
        _write(stream, text + "\n")
