"""Lock-free ways to pass values through shared memory."""

import time
from collections.abc import Callable

import numpy as np


def wait_until(condition: Callable[[], object]) -> None:
    """Poll, ever more slowly. Unlike a lock or a barrier, this cannot be left stuck by a killed process."""
    started = time.monotonic()
    while not condition():
        time.sleep(min(2e-5 + (time.monotonic() - started) / 20, 0.005))


class Seqlock:
    """One writer posts a vector that any process can read whole, even if the writer dies in mid-post.

    The cells are [2, 1 + size]: two copies, each led by its version.
    """

    def __init__(self, cells: np.ndarray) -> None:
        self.cells = cells

    def post(self, values: np.ndarray) -> None:
        versions = self.cells[:, 0]
        older = self.cells[1 - versions.argmax()]
        version = versions.max() + 1
        older[0] = -1
        older[1:] = values
        older[0] = version

    def read(self) -> np.ndarray:
        while True:
            newer = self.cells[self.cells[:, 0].argmax()]
            version, values = newer[0], newer[1:].copy()
            if version == newer[0] >= 0:
                return values


class Mailbox:
    """Passes vectors from one writer to one reader. The cells are [1 + size], led by a flag for "full"."""

    def __init__(self, cells: np.ndarray) -> None:
        self.cells = cells

    @property
    def empty(self) -> bool:
        return not self.cells[0]

    def offer(self, values: np.ndarray) -> bool:
        if not self.empty:
            return False
        self.cells[1:] = values
        self.cells[0] = 1
        return True

    def take(self) -> np.ndarray | None:
        if self.empty:
            return None
        values = self.cells[1:].copy()
        self.cells[0] = 0
        return values
