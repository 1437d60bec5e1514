"""Refuses settings that do not go together."""

from hogwild.config.schema import Config
from hogwild.errors import UsageError


def validate(config: Config) -> None:
    gpu_ids = config.training.gpu_ids
    if not gpu_ids or (-1 in gpu_ids and len(gpu_ids) > 1):
        raise UsageError(f"training.gpu_ids must be GPU numbers, or -1 alone for the CPU, not {gpu_ids}.")
    if config.training.learner_gpu is not None and config.algorithm.local_updates:
        raise UsageError(f"Each of {config.algo}'s workers is a learner, so use --gpu-ids, not --learner-gpu.")
