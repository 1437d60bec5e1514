"""Adapts the settings to the number of workers, so that one command learns alike on any machine."""

import math

from hogwild.config.schema import Config, Layer

TUNED_WORKERS = 2
# Beyond this many workers, they share out the environments that so many would have.
FULL_WORKERS = 4
LEAST_ENVS = 4
WORKERS_A_GPU = 2
LR_EXPONENT = 0.2
LEAST_MOMENTUM = 0.5


def for_workers(presets: Config, workers: int, given: Layer) -> Layer:
    """A3C's presets are tuned on two workers. Returns settings to lay over them, and under the `given` ones."""
    if not presets.algorithm.local_updates or workers <= TUNED_WORKERS:
        return {}
    # A gradient is about `workers` updates old when it lands, and momentum would age it further.
    ratio = workers / TUNED_WORKERS
    momentum, decay = presets.optimizer.betas
    layer: Layer = {
        "agent.lr": float(f"{presets.agent.lr / ratio**LR_EXPONENT:.3g}"),
        "optimizer.betas": [round(max(1 - (1 - momentum) * ratio, LEAST_MOMENTUM), 3), decay],
    }
    if "collector.num_envs" not in given:
        # Hundreds of environments would spend the whole run in their first few episodes.
        envs = min(presets.num_envs, max(math.ceil(presets.num_envs * FULL_WORKERS / workers), LEAST_ENVS))
        steps = round(presets.collector.num_steps * math.sqrt(presets.num_envs / envs))
        layer |= {"collector.num_envs": envs, "collector.num_steps": steps}
    return layer


def _shares_envs(config: Config) -> bool:
    return config.algorithm.shared_batch and config.collector.num_envs is None


def default_workers(config: Config, cores: int) -> int:
    """Where workers share out `total_envs`, as many as can do so evenly: any more would enlarge the batch."""
    if config.training.gpu_ids != [-1]:  # each worker on a GPU holds a CUDA context, of hundreds of megabytes
        cores = min(cores, WORKERS_A_GPU * len(set(config.training.gpu_ids)))
    if config.algorithm.replay:  # the learner sets the pace, and takes a core
        return min(max(cores - 1, 1), FULL_WORKERS)
    if not _shares_envs(config):
        return cores
    return max(workers for workers in range(1, cores + 1) if config.collector.total_envs % workers == 0)


def keep_batch(config: Config, workers: int, envs: int, given: Layer) -> Layer:
    """The rollout's length that gives these workers the batch of `envs` environments."""
    if not _shares_envs(config) or "collector.num_steps" in given:
        return {}
    actual = workers * math.ceil(config.collector.total_envs / workers)
    return {"collector.num_steps": max(round(config.collector.num_steps * envs / actual), 1)}
