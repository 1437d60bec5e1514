"""Named arrays in one block of shared memory, and lock-free ways to pass values through them."""

import errno
import math
import mmap
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hogwild.errors import UsageError
from hogwild.utils import format_bytes

Layout = dict[str, tuple[tuple[int, ...], str]]
"""The shape and dtype of each array, by name."""
CACHE_LINE = 64


def _extent(shape: tuple[int, ...], dtype: str) -> int:
    return -(-math.prod(shape) * np.dtype(dtype).itemsize // CACHE_LINE) * CACHE_LINE


def size_of(layout: Layout) -> int:
    return sum(_extent(*kind) for kind in layout.values())


def allocate(layout: Layout) -> int:
    """Reserve zeroed memory and return its descriptor. It has no name, so no crash can leave it behind."""
    folder = "/dev/shm" if Path("/dev/shm").is_dir() else tempfile.gettempdir()
    size = size_of(layout)
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.truncate(size)
            # Claimed now: a page that turned out to be missing later would kill its user with SIGBUS.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            return os.dup(file.fileno())
    except OSError as error:
        free = format_bytes(shutil.disk_usage(folder).free)
        cause = f"{folder} has {free} free" if error.errno == errno.ENOSPC else f"{folder} says: {error.strerror}"
        raise UsageError(
            f"This run needs {format_bytes(size)} of shared memory, but {cause}. "
            "Enlarge it (in Docker, --shm-size), or use a smaller network or rollout."
        ) from None


def attach(descriptor: int, layout: Layout) -> dict[str, np.ndarray]:
    memory, arrays, offset = mmap.mmap(descriptor, size_of(layout)), {}, 0
    for name, (shape, dtype) in layout.items():
        arrays[name] = np.frombuffer(memory, dtype, math.prod(shape), offset).reshape(shape)
        offset += _extent(shape, dtype)
    return arrays


def wait_until(condition: Callable[[], object]) -> None:
    """Poll, ever more slowly. Unlike a lock or a barrier, this cannot be left stuck by a killed process."""
    started = time.monotonic()
    while not condition():
        time.sleep(min(2e-5 + (time.monotonic() - started) / 20, 0.005))


class Bulletin:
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


class Pigeonhole:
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
