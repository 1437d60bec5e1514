"""Seeds, from which a run can be repeated."""

import enum
import os
import random

import numpy as np
import torch

# What a random stream is for. Streams with different purposes never coincide.
Stream = enum.IntEnum("Stream", "WEIGHTS ENVIRONMENTS ACTIONS MINIBATCHES EVALUATION GLOBALS TRIALS", start=0)


def derive_seed(seed: int, *path: int) -> int:
    """Hash a seed and a position into a 63-bit seed, so that neighbouring seeds share no stream."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1, np.uint64)[0] >> np.uint64(1))


def seed_globals(seed: int) -> None:
    """Seed the process-wide generators, which many home-made environments draw from."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def make_gpu_repeatable(device: str) -> None:
    """By default cuDNN and cuBLAS choose kernels by speed, and some of those add in no fixed order."""
    if device != "cpu":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
