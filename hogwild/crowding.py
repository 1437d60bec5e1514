"""Adapts A3C's presets, which are tuned on two workers, to more of them."""

import math

from hogwild.config import Config
from hogwild.settings import Layer

TUNED_WORKERS = 2
# Beyond this many workers, they share out the environments that so many would have.
FULL_WORKERS = 4
LEAST_ENVS = 4
LR_EXPONENT = 0.2
LEAST_MOMENTUM = 0.5


def for_workers(presets: Config, workers: int, given: Layer) -> Layer:
    """Settings to lay over the presets, and under those that the user has `given`."""
    if presets.synchronous or workers <= TUNED_WORKERS:
        return {}
    # A gradient is about `workers` updates old when it lands, and momentum would age it further.
    crowding, (momentum, decay) = workers / TUNED_WORKERS, presets.optimizer.betas
    layer: Layer = {
        "agent.lr": float(f"{presets.agent.lr / crowding**LR_EXPONENT:.3g}"),
        "optimizer.betas": [round(max(1 - (1 - momentum) * crowding, LEAST_MOMENTUM), 3), decay],
    }
    if "collector.num_envs" not in given:
        # Hundreds of environments would spend the whole run in their first few episodes.
        envs = min(presets.num_envs, max(math.ceil(presets.num_envs * FULL_WORKERS / workers), LEAST_ENVS))
        steps = round(presets.collector.num_steps * math.sqrt(presets.num_envs / envs))
        layer |= {"collector.num_envs": envs, "collector.num_steps": steps}
    return layer
