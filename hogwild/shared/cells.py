"""Lock-free ways to pass values through shared memory."""

import time
import zlib
from collections.abc import Callable

import numpy as np

# So many that a version below 2^37 and its checksum fit one float exactly.
CHECKSUMS = 2**16
SHORTEST_PAUSE = 2e-5


def wait_until(condition: Callable[[], object], first_pause: float = SHORTEST_PAUSE) -> None:
    """Poll, ever more slowly. Unlike a lock or a barrier, this cannot be left stuck by a killed process."""
    started = time.monotonic()
    while not condition():
        time.sleep(min(first_pause + (time.monotonic() - started) / 20, 0.005))


def checksum(values: np.ndarray) -> int:
    """A processor other than x86 may show a flag before the values that were written first, so readers check them."""
    content = np.ascontiguousarray(values, np.float64)
    return zlib.crc32(content.data) % CHECKSUMS if content.any() else 0  # new memory is all zeros


class Seqlock:
    """One writer posts a vector that any process can read whole, even if the writer dies in mid-post.

    The cells are [2, 1 + size]: two copies, each led by its version, whose fraction is the checksum.
    """

    def __init__(self, cells: np.ndarray) -> None:
        self.cells = cells

    def post(self, values: np.ndarray) -> None:
        versions = self.cells[:, 0]
        older = self.cells[1 - versions.argmax()]
        version = versions.max() // 1 + 1
        older[0] = -1
        older[1:] = values
        older[0] = version + checksum(values) / CHECKSUMS

    def read(self) -> np.ndarray:
        while True:
            newer = self.cells[self.cells[:, 0].argmax()]
            version, values = newer[0], newer[1:].copy()
            if version == newer[0] >= 0 and version % 1 == checksum(values) / CHECKSUMS:
                return values


class Mailbox:
    """Passes vectors from one writer to one reader. The cells are [1 + size], led by 0, or by 1 + the checksum."""

    def __init__(self, cells: np.ndarray) -> None:
        self.cells = cells

    @property
    def empty(self) -> bool:
        return not self.cells[0]

    def offer(self, values: np.ndarray) -> bool:
        if not self.empty:
            return False
        self.cells[1:] = values
        self.cells[0] = 1 + checksum(values)
        return True

    def take(self) -> np.ndarray | None:
        if self.empty or self.cells[0] != 1 + checksum(values := self.cells[1:].copy()):
            return None
        self.cells[0] = 0
        return values


class AppendLog:
    """Bytes that one writer adds to, and any process reads."""

    def __init__(self, cells: np.ndarray, size: np.ndarray) -> None:
        self.cells, self.size = cells, size

    def __len__(self) -> int:
        return int(self.size[0])

    def append(self, content: bytes) -> None:
        if (end := len(self) + len(content)) > len(self.cells):
            raise OverflowError(f"the limit of {len(self.cells):,} bytes in all is reached")
        self.cells[len(self) : end] = np.frombuffer(content, np.uint8)
        self.size[0] = end

    def since(self, start: int) -> bytes:
        return self.cells[start : len(self)].tobytes()
