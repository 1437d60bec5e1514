"""Fits a run to the size of a batched simulator, whose presets are written for batches of the usual size."""

import math

from hogwild.config.schema import Config, Layer
from hogwild.runtime.adapting import Adaptation
from hogwild.runtime.preflight import Task

USUAL_COPIES, LEAST_STEPS = 256, 4
# A short budget gets a smaller batch, so that it is enough for this many rollouts.
LEAST_ROLLOUTS, LEAST_COPIES = 400, 16


def fit_batch(found: Adaptation, config: Config, task: Task, given: Layer) -> None:
    """`config` holds the presets with what the user has `given`. More copies take fewer steps, within limits."""
    usual, steps = USUAL_COPIES, config.collector.num_steps
    copies = task.batch_size or config.num_envs
    if not (task.batch_size or given.keys() & {"collector.num_envs", "collector.total_envs"}):
        affordable = (config.collector.total_frames or math.inf) / (LEAST_ROLLOUTS * steps)
        copies = int(min(copies, max(affordable, LEAST_COPIES)))
    elif copies > usual:
        steps = max(round(steps * math.sqrt(usual / copies)), LEAST_STEPS)
    if config.training.adapt:
        found.layer |= {"collector.num_envs": copies, "collector.num_steps": steps}
        minibatches = config.ppo.sub_batch_size * copies * steps / (usual * config.collector.num_steps)
        if config.algorithm.minibatches:
            found.layer["ppo.sub_batch_size"] = max(round(minibatches), LEAST_COPIES)
