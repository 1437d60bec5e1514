"""What a run prints: one live progress line on a terminal, plain lines elsewhere."""

import contextlib
import os
import shutil
import sys
import time
from typing import TextIO

PLAIN_SECONDS = 5.0
LIVE_SECONDS = 0.2
CLEAR_LINE = "\r\x1b[K"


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
        self.live = _is_terminal(sys.stdout)
        self.shown_at = time.monotonic()
        self.line_open = False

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

    def progress(self, text: str) -> None:
        self.shown_at = time.monotonic()
        self.line_open = self.live
        _write(sys.stdout, CLEAR_LINE + text[: shutil.get_terminal_size().columns - 1] if self.live else text + "\n")

    def _print(self, stream: TextIO, text: str, colour: str | None) -> None:
        if self.line_open:
            _write(sys.stdout, CLEAR_LINE)
            self.line_open = False
        # crayons does not honour NO_COLOR by itself.
        if colour and _is_terminal(stream) and not os.environ.get("NO_COLOR"):
            import crayons

            text = str(getattr(crayons, colour)(text, always=True))
        _write(stream, text + "\n")
