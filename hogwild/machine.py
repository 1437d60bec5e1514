"""What this machine lets a process use, and how a process is set up to share it."""

import contextlib
import gc
import itertools
import math
import os
from collections.abc import Iterator, MutableMapping
from pathlib import Path

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
CGROUP_ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def limit_threads(environment: MutableMapping[str, str]) -> None:
    """Defaults that must be set before NumPy, torch or a simulator loads."""
    for name in THREAD_VARIABLES:
        environment.setdefault(name, "1")
    environment.setdefault("GOMP_SPINCOUNT", "20000")
    # Or a simulator's library would take most of a GPU in each process.
    environment.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    environment.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    environment.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


def _cgroup_limits(root: Path, membership: Path, *names: str) -> Iterator[list[int]]:
    """The numbers in these files of one controller, for this process's control group and for each group above it."""
    groups = {Path()}
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups.update([group, *group.parents])
    for group, controller in itertools.product(groups, ("", names[0].partition(".")[0])):  # for v2, and for v1
        with contextlib.suppress(OSError, ValueError):  # "max" is no limit
            yield [int(word) for name in names for word in (root / controller / group / name).read_text().split()]


def usable_cores(root: Path = CGROUP_ROOT, membership: Path = MEMBERSHIP) -> int:
    """The cores that affinity and the cgroup's quota allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [
        *_cgroup_limits(root, membership, "cpu.max"),
        *_cgroup_limits(root, membership, "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def usable_memory(root: Path = CGROUP_ROOT, membership: Path = MEMBERSHIP) -> int:
    """The machine's memory or the cgroup's limit, in bytes."""
    import psutil

    names = "memory.max", "memory.limit_in_bytes"
    return min(
        [psutil.virtual_memory().total, *(size for name in names for (size,) in _cgroup_limits(root, membership, name))]
    )


@contextlib.contextmanager
def quick_imports() -> Iterator[None]:
    """Importing torch makes many objects and frees few, so looking for garbage in them only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
