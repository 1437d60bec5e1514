"""Adapts the settings to the number of workers, so that one command learns alike on any machine."""

import math

from hogwild.config.schema import Config, Layer
from hogwild.runtime.planning.adapting import FEWEST_COPIES, SURE_FRAMES_A_SECOND
from hogwild.runtime.planning.planning import Choices

TUNED_WORKERS = 2
# Up to this many, few updates land while a worker plays. Nor can more keep a replay buffer's learner any busier.
FEW_WORKERS = 4
# A worker's copies are cut until the budget gives it this many rollouts. With fewer, it sees only how episodes begin.
LEAST_ROLLOUTS = 400
LEAST_MOMENTUM = 0.5
SCALED_KEYS = "collector.num_envs", "collector.num_steps", "agent.lr", "agent.lr_min", "agent.vtrace", "optimizer.betas"


def fit_workers(found: Choices, config: Config) -> None:
    """Changes A3C's settings, which are tuned on two workers, to suit as many as the run has."""
    tuned = {key: found.layer.get(key, config.facts.unscaled.get(key, config.get(key))) for key in SCALED_KEYS}
    workers = config.workers
    if workers <= TUNED_WORKERS and not config.facts.unscaled:
        return
    config.facts.unscaled = tuned
    usual = tuned["collector.num_envs"] or config.num_envs
    copies = config.facts.batch_size or config.num_envs
    steps = tuned["collector.num_steps"]
    if not (config.facts.batch_size or "collector.num_envs" in found.given):
        budget = config.agent.lr_decay_frames or min(
            config.most_frames, SURE_FRAMES_A_SECOND * config.most_seconds * workers
        )
        affordable = budget / (workers * LEAST_ROLLOUTS * steps * config.env.frame_skip)
        copies = round(min(max(affordable, usual * TUNED_WORKERS / workers, FEWEST_COPIES), usual))
        # Longer rollouts make up for some of them, as far as half of those rollouts remain.
        if "collector.num_steps" not in found.given:
            steps = round(steps * min(math.sqrt(usual / copies), 2, max(2 * affordable / copies, 1)))
    # A smaller batch is noisier, and a gradient is about one update old for each process that makes them.
    batch = copies * steps / (usual * tuned["collector.num_steps"])
    batch *= math.ceil(workers / config.learners / 2) if config.learners else 1
    crowding = max(config.updaters / TUNED_WORKERS, 1)
    share = min(batch / crowding, 1) ** 0.2
    momentum, decay = tuned["optimizer.betas"]
    layer: Layer = {key: tuned[key] and float(f"{tuned[key] * share:.3g}") for key in ("agent.lr", "agent.lr_min")}
    layer |= {"collector.num_envs": copies, "collector.num_steps": steps}
    layer["agent.vtrace"] = tuned["agent.vtrace"] or workers > FEW_WORKERS
    # Momentum would age a gradient further.
    layer["optimizer.betas"] = [round(max(1 - (1 - momentum) * crowding, min(momentum, LEAST_MOMENTUM)), 3), decay]
    found.require(layer, f"there are {workers} workers", config)
    for key in layer.keys() - found.given.keys():
        config.set(key, layer[key])


def _shares_envs(config: Config) -> bool:
    return config.algorithm.shared_batch and config.collector.num_envs is None


def default_workers(config: Config, cores: int) -> int:
    """Where workers share out `total_envs`, as many as can do so evenly: any more would enlarge the batch."""
    if config.algorithm.replay:  # the learner sets the pace, and takes a core
        return min(max(cores - 1, 1), FEW_WORKERS)
    if not _shares_envs(config):
        return cores
    return max(workers for workers in range(1, cores + 1) if config.collector.total_envs % workers == 0)


def keep_batch(config: Config, workers: int, envs: int, given: Layer) -> Layer:
    """The rollout's length that gives these workers the batch of `envs` environments."""
    if not _shares_envs(config) or "collector.num_steps" in given:
        return {}
    actual = workers * math.ceil(config.collector.total_envs / workers)
    return {"collector.num_steps": max(round(config.collector.num_steps * envs / actual), 1)}
