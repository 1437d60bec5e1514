"""What this machine lets a process use, and how a process is set up to share it."""

import contextlib
import gc
import math
import os
from collections.abc import Iterator, MutableMapping
from pathlib import Path

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def limit_threads(environment: MutableMapping[str, str]) -> None:
    """Defaults that must be set before NumPy, torch or a simulator loads."""
    for name in THREAD_VARIABLES:
        environment.setdefault(name, "1")
    environment.setdefault("GOMP_SPINCOUNT", "20000")
    # Or a simulator's library would take most of a GPU in each process.
    environment.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    environment.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    environment.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


def _cgroup_files(root: Path, membership: Path, controller: str, name: str) -> Iterator[Path]:
    """A limit may be set on this process's control group or on any group above it."""
    groups = {Path()}
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups.update([group, *group.parents])
    return (file for group in groups if (file := root / controller / group / name).is_file())


def usable_cores(root: Path = CGROUP_ROOT, membership: Path = Path("/proc/self/cgroup")) -> int:
    """The cores that affinity and the cgroup quota (v1 or v2) allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [file.read_text().split() for file in _cgroup_files(root, membership, "", "cpu.max")]
    for file in _cgroup_files(root, membership, "cpu", "cpu.cfs_quota_us"):
        quotas.append([file.read_text().strip(), file.with_name("cpu.cfs_period_us").read_text()])
    return min([cores, *(math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit())])


def usable_memory(root: Path = CGROUP_ROOT, membership: Path = Path("/proc/self/cgroup")) -> int:
    """The machine's memory or the cgroup's limit, in bytes."""
    import psutil

    files = [
        *_cgroup_files(root, membership, "", "memory.max"),
        *_cgroup_files(root, membership, "memory", "memory.limit_in_bytes"),
    ]
    limits = [int(text) for file in files if (text := file.read_text().strip()).isdigit()]
    return min([psutil.virtual_memory().total, *limits])


@contextlib.contextmanager
def quick_imports() -> Iterator[None]:
    """Importing torch makes many objects and frees few, so looking for garbage in them only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
