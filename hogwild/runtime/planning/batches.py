"""Fits the number of copies and the reuse to the simulator: to a batch, to slow steps and to long episodes."""

import math

from hogwild.config.schema import Config
from hogwild.evaluation.arena import USUAL_BATCH
from hogwild.runtime.planning.choices import Choices
from hogwild.runtime.preflight import CHEAP_STEP_SECONDS, Task

LEAST_STEPS = 4
# A short budget gets a smaller batch, so that it is enough for this many rollouts.
LEAST_ROLLOUTS, LEAST_COPIES = 400, 16
SURE_FRAMES_A_SECOND = 2000
COPIES_KEYS = {"collector.num_envs", "collector.total_envs"}
FEWEST_COPIES, MOST_REUSE = 2, 16


def fit_slow_steps(found: Choices, config: Config, task: Task) -> None:
    """The dearer a step, the sooner it is learnt from, and the more often."""
    times = 2 ** round(math.log2(max(task.step_seconds / CHEAP_STEP_SECONDS, 1)))
    if times == 1 or not config.algorithm.local_updates:
        return
    layer = {
        "collector.num_envs": max(config.num_envs // times, FEWEST_COPIES),
        "collector.num_steps": min(config.collector.num_steps, 2 * LEAST_STEPS),
        "agent.reuse": min(max(config.agent.reuse, 1) * times, MOST_REUSE),
        "agent.reuse_clip": 0.3,
        "eval.average_frames": config.eval.average_frames // (4 * times),
        "eval.step_share": 0.1,
    }
    found.require(layer, f"a step takes {1000 * task.step_seconds:.2g} ms", config)


def fit_batch(found: Choices, config: Config, task: Task) -> None:
    """More copies take fewer steps, within limits."""
    usual, steps = USUAL_BATCH, config.collector.num_steps
    copies = task.facts.batch_size or config.num_envs
    if not (task.facts.batch_size or found.given.keys() & COPIES_KEYS):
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
    seconds = config.training.max_seconds or math.inf
    budget = min(config.collector.total_frames or math.inf, SURE_FRAMES_A_SECOND * seconds * config.workers)
    envs = max(budget / frames / config.workers, 1)
    if envs < config.num_envs and not found.given.keys() & COPIES_KEYS:
        found.require({"collector.num_envs": int(envs)}, f"an episode takes {frames:,} frames")
