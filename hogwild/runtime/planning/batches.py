"""Fits the number of copies to a batched simulator, whose presets are for a usual size, and to long episodes."""

import math

from hogwild.config.schema import Config
from hogwild.runtime.planning.choices import Choices
from hogwild.runtime.preflight import Task

USUAL_COPIES, LEAST_STEPS = 256, 4
# A short budget gets a smaller batch, so that it is enough for this many rollouts.
LEAST_ROLLOUTS, LEAST_COPIES = 400, 16
SURE_FRAMES_A_SECOND = 2000
EVALUATION_FRAMES = {"eval.episodes": 8000, "eval.screen_episodes": 40_000}
COPIES_KEYS = {"collector.num_envs", "collector.total_envs"}


def fit_batch(found: Choices, config: Config, task: Task) -> None:
    """More copies take fewer steps, within limits."""
    usual, steps = USUAL_COPIES, config.collector.num_steps
    copies = task.batch_size or config.num_envs
    if not (task.batch_size or found.given.keys() & COPIES_KEYS):
        affordable = (config.collector.total_frames or math.inf) / (LEAST_ROLLOUTS * steps)
        copies = int(min(copies, max(affordable, LEAST_COPIES)))
    elif copies > usual:
        steps = max(round(steps * math.sqrt(usual / copies)), LEAST_STEPS)
    layer = {"collector.num_envs": copies, "collector.num_steps": steps}
    if config.algorithm.minibatches:
        minibatches = config.ppo.sub_batch_size * copies * steps / (usual * config.collector.num_steps)
        layer["ppo.sub_batch_size"] = max(round(minibatches), LEAST_COPIES)
    found.require(layer, "that suits the batch and the budget", config)


def fit_long_episodes(found: Choices, config: Config, frames: int) -> None:
    """Copies all start at an episode's beginning, so each must have the steps to reach its end."""
    # A long episode already averages over much, and many would cost more than the training.
    layer = {key: min(config.get(key), math.ceil(most / frames)) for key, most in EVALUATION_FRAMES.items()}
    seconds = config.training.max_seconds or math.inf
    budget = min(config.collector.total_frames or math.inf, SURE_FRAMES_A_SECOND * seconds * config.workers)
    envs = max(budget / frames / config.workers, 1)
    if envs < config.num_envs and not found.given.keys() & COPIES_KEYS:
        layer["collector.num_envs"] = int(envs)
    found.require(layer, f"an episode takes {frames:,} frames", config)
