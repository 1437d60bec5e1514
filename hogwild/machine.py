"""What this machine lets a process use, and how a process is set up to share it."""

import contextlib
import gc
import sys
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# Where a container finds its limit on memory, under the two versions of Linux's control groups.
MEMORY_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def limit_threads(environment: MutableMapping[str, str]) -> None:
    """Defaults that must be set before NumPy, torch or a simulator loads."""
    for name in THREAD_VARIABLES:
        environment.setdefault(name, "1")
    environment.setdefault("GOMP_SPINCOUNT", "20000")
    # Or a simulator's library would take most of a GPU in each process.
    environment.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    environment.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    environment.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


def usable_cores() -> int:
    """The cores that affinity and a container's quota allow."""
    import loky

    return loky.cpu_count()


def usable_memory() -> int:
    """The machine's memory or a container's limit, in bytes."""
    import psutil

    limits = (path.read_text().strip() for path in map(Path, MEMORY_LIMITS) if path.exists())
    return min([psutil.virtual_memory().total, *map(int, filter(str.isdigit, limits))])


def library_versions() -> dict[str, Any]:
    """Of Python, and of every installed package, since any may be what an environment is made of."""
    from importlib import metadata

    packages = {item["Name"]: item["Version"] for item in [found.metadata for found in metadata.distributions()][::-1]}
    return {"python": sys.version, "packages": packages}


@contextlib.contextmanager
def quick_imports() -> Iterator[None]:
    """Importing torch makes many objects and frees few, so looking for garbage in them only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
