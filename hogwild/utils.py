"""Seeds, usable cores and memory, numbers as text, atomic writes and the episode logger."""

import contextlib
import enum
import gc
import math
import os
import tempfile
from collections.abc import Iterator, MutableMapping, Sequence
from pathlib import Path
from typing import Any

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
CGROUP_ROOT = Path("/sys/fs/cgroup")
# The score of an episode with a reward that is not finite. It stands for minus infinity, which JSON cannot hold.
SPOILT_SCORE = -1e30


class Stream(enum.IntEnum):
    """What a random stream is for. Streams with different purposes never coincide."""

    WEIGHTS = 0
    ENVIRONMENTS = 1
    ACTIONS = 2
    MINIBATCHES = 3
    EVALUATION = 4
    GLOBALS = 5
    TRIALS = 6


def limit_threads(environment: MutableMapping[str, str]) -> None:
    """Defaults that must be set before NumPy, torch or a simulator loads."""
    for name in THREAD_VARIABLES:
        environment.setdefault(name, "1")
    environment.setdefault("GOMP_SPINCOUNT", "20000")
    # Or a simulator's library would take most of a GPU in each process.
    environment.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    environment.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    environment.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


def derive_seed(seed: int, *path: int) -> int:
    """Hash a seed and a position into a 63-bit seed, so that neighbouring seeds share no stream."""
    import numpy as np

    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1, np.uint64)[0] >> np.uint64(1))


def seed_globals(seed: int) -> None:
    """Seed the process-wide generators, which many home-made environments draw from."""
    import random

    import numpy as np
    import torch

    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def make_gpu_repeatable(device: str) -> None:
    """By default cuDNN and cuBLAS choose kernels by speed, and some of those add in no fixed order."""
    import torch

    if device != "cpu":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
        torch.use_deterministic_algorithms(True, warn_only=True)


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


def format_bytes(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def format_score(score: float) -> str:
    """Two decimals, or three significant digits where those would hide a small score."""
    if score <= SPOILT_SCORE / 1e6:  # a mean over at most a million episodes, of which one is spoilt
        return "-inf"
    return f"{score:.3g}" if 0 < abs(score) < 0.1 else f"{score:.2f}"


def format_interval(interval: Sequence[float] | None) -> str:
    return " (95% interval {} to {})".format(*map(format_score, interval)) if interval else ""


def format_cut(capped: int) -> str:
    """What follows a count of episodes, wherever a score is given."""
    return f" ({capped:,} cut at the length limit)" if capped else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def write_atomically(path: Path, content: bytes) -> None:
    """Afterwards `path` holds its old content or the new, whatever happens to the process or the disk."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fchmod(descriptor, path.parent.stat().st_mode & 0o666)
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def open_episode_log(path: Path) -> Any:
    """A logger that appends a flushed line a call. Never close it: spdlog crashes on use after close."""
    import spdlog

    logger = spdlog.FileLogger(os.urandom(8).hex(), str(path), multithreaded=False, truncate=False)
    logger.set_pattern("%Y-%m-%d %H:%M:%S : %v")
    logger.flush_on(spdlog.LogLevel.INFO)
    return logger


@contextlib.contextmanager
def quick_imports() -> Iterator[None]:
    """Importing torch makes many objects and frees few, so looking for garbage in them only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
