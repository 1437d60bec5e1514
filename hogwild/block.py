"""Named arrays in one block of shared memory."""

import errno
import math
import mmap
import os
import shutil
import tempfile
from pathlib import Path
from typing import IO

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


def grouped(prefix: str, layout: Layout) -> Layout:
    return {prefix + name: kind for name, kind in layout.items()}


def group(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """Those that were `grouped` under this prefix, by their own names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def reserve(file: IO[bytes], size: int) -> None:
    """Claims the space now. A page that turned out to be missing later would kill its user with SIGBUS."""
    file.truncate(size)
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)


def allocate(layout: Layout) -> int:
    """Reserve zeroed memory and return its descriptor. It has no name, so no crash can leave it behind."""
    folder = "/dev/shm" if Path("/dev/shm").is_dir() else tempfile.gettempdir()
    size = size_of(layout)
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            reserve(file, size)
            return os.dup(file.fileno())
    except OSError as error:
        free = format_bytes(shutil.disk_usage(folder).free)
        cause = f"{folder} has {free} free" if error.errno == errno.ENOSPC else f"{folder} says: {error.strerror}"
        raise UsageError(
            f"This run needs {format_bytes(size)} of shared memory, but {cause}. "
            "Enlarge it (in Docker, --shm-size), or use a smaller network or rollout."
        ) from None


def attach(descriptor: int, layout: Layout) -> dict[str, np.ndarray]:
    memory = mmap.mmap(descriptor, size_of(layout))
    arrays = {}
    offset = 0
    for name, (shape, dtype) in layout.items():
        arrays[name] = np.frombuffer(memory, dtype, math.prod(shape), offset).reshape(shape)
        offset += _extent(shape, dtype)
    return arrays
