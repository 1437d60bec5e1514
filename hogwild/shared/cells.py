"""Lock-free ways to pass bytes through shared memory.

A processor other than x86 may show a header before the bytes that were written first, so readers check a checksum.
"""

import time
import zlib
from collections.abc import Callable

import numpy as np

HEADER_BYTES = 24
# In seconds: between two looks at a cell that is waited for, and at anything that is in no hurry.
SHORTEST_PAUSE = 2e-5
LONGEST_PAUSE = 0.005
POLL_SECONDS = 0.05


def wait_until(condition: Callable[[], object], first_pause: float = SHORTEST_PAUSE) -> None:
    """Poll, ever more slowly. Unlike a lock or a barrier, this cannot be left stuck by a killed process."""
    started = time.monotonic()
    while not condition():
        time.sleep(min(first_pause + (time.monotonic() - started) / 20, LONGEST_PAUSE))


def message_size(most_bytes: int) -> int:
    return HEADER_BYTES + -(-most_bytes // 8) * 8


class Mailbox:
    """Holds one message, which one process writes and one reads. Its header is a version, a length and a checksum."""

    def __init__(self, cells: np.ndarray) -> None:
        self.header = cells[:HEADER_BYTES].view(np.int64)
        self.content = cells[HEADER_BYTES:]

    def write(self, message: bytes, version: int = 1) -> None:
        if len(message) > len(self.content):
            raise OverflowError(f"{len(message):,} bytes are to be shared, and there is room for {len(self.content):,}")
        self.header[:] = 0, len(message), zlib.crc32(message)
        self.content[: len(message)] = np.frombuffer(message, np.uint8)
        self.header[0] = version

    def read(self) -> bytes | None:
        """None if it is empty, or is being written."""
        version, length, checksum = self.header.tolist()
        message = self.content[:length].tobytes() if version else b""
        return message if version and zlib.crc32(message) == checksum else None

    def take(self) -> bytes | None:
        message = self.read()
        if message is not None:
            self.header[0] = 0
        return message


class Board:
    """One process posts messages, and any can read the latest whole one, even if the writer dies in mid-post."""

    def __init__(self, cells: np.ndarray) -> None:
        self.copies = [Mailbox(row) for row in cells]
        self.versions = cells[:, :8].view(np.int64)[:, 0]

    def post(self, message: bytes) -> None:
        self.copies[self.versions.argmin()].write(message, self.versions.max() + 1)

    def read(self) -> bytes:
        while self.versions.any():
            message = self.copies[self.versions.argmax()].read()
            if message is not None:
                return message
        return b""
