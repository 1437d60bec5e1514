"""Refuses settings that do not go together."""

from hogwild.config.algorithms import REGISTRY
from hogwild.config.schema import Config
from hogwild.errors import UsageError


def validate(config: Config) -> None:
    gpu_ids = config.training.gpu_ids
    if not gpu_ids or (-1 in gpu_ids and len(gpu_ids) > 1):
        raise UsageError(f"training.gpu_ids must be GPU numbers, or -1 alone for the CPU, not {gpu_ids}.")
    if config.training.learner_gpu is not None and config.algorithm.local_updates:
        raise UsageError(f"Each of {config.algo}'s workers is a learner, so use --gpu-ids, not --learner-gpu.")
    if config.collector.overlap and not config.algorithm.shared_batch:
        others = ", ".join(name for name, algorithm in REGISTRY.items() if algorithm.shared_batch)
        raise UsageError(f"collector.overlap is for {others}; {config.algo}'s workers never wait for a learner.")
