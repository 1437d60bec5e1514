"""Format 2's `Shaping`, whose parts changed rewards, the loss, the noise and the statistics alike."""

import math
from typing import Any

from torch import Tensor

from hogwild.config.schema import Config, ShapingConfig
from hogwild.learning.penalties import Penalties
from hogwild.learning.rewards import shaping
from hogwild.learning.schedule import SETTLED_SAMPLES, SHORT_MEMORY, phased
from hogwild.nets.distributions import Distribution


class Part(shaping.RewardPart):
    def action_cost(self, cost: float, progress: float) -> float:
        return cost

    def barrier(self, weight: float, progress: float) -> float:
        return weight

    def noise(self, factor: float, progress: float) -> float:
        return factor

    def memory(self, samples: float, count: float, recent_return: float | None) -> float:
        return samples

    def observe(self, timeouts: list[bool]) -> None: ...


class TimeoutReward(shaping.TimeoutReward, Part): ...


class BootstrapAbove(shaping.BootstrapAbove, Part): ...


class RewardScale(shaping.RewardScale, Part): ...


class RewardFloor(shaping.RewardFloor, Part): ...


class TerminationCost(shaping.TerminationCost, Part): ...


class LateTerminationCost(shaping.LateTerminationCost, Part): ...


class WaiveOnTimeout(shaping.WaiveOnTimeout, Part):
    action_cost = shaping.WaiveOnTimeout.ending_cost


class ActionCost(Part):
    def action_cost(self, cost: float, progress: float) -> float:
        return self.setting * progress**2


class LogBarrier(Part):
    def barrier(self, weight: float, progress: float) -> float:
        return self.setting * (1 - progress)


class Noise(Part):
    def noise(self, factor: float, progress: float) -> float:
        return factor * self.setting


class FinalNoise(Part):
    def noise(self, factor: float, progress: float) -> float:
        return factor * (1 + (self.setting - 1) * progress**2)


class ForgetBelow(Part):
    def memory(self, samples: float, count: float, recent_return: float | None) -> float:
        beginner = count < SETTLED_SAMPLES and (recent_return is None or recent_return < self.setting)
        return SHORT_MEMORY if beginner else samples


PARTS: dict[str, type[Part]] = {
    "timeout_reward": TimeoutReward,
    "bootstrap_above": BootstrapAbove,
    "reward_scale": RewardScale,
    "reward_floor": RewardFloor,
    "termination_cost": TerminationCost,
    "late_termination_cost": LateTerminationCost,
    "action_cost": ActionCost,
    "waive_on_timeout": WaiveOnTimeout,
    "noise": Noise,
    "final_noise": FinalNoise,
    "log_barrier": LogBarrier,
    "forget_below": ForgetBelow,
}


class Shaping(shaping.RewardShaping, Penalties):
    parts: list[Any]

    def __init__(self, config: Config) -> None:
        self.config, settings = config, {name: getattr(config.shaping, name) for name in PARTS}
        self.parts = [PARTS[name](value) for name, value in settings.items() if value != getattr(ShapingConfig, name)]
        self.least_progress = phased(config, 0)

    def _scheduled(self, hook: str, value: float, progress: float) -> float:
        for part in self.parts:
            value = getattr(part, hook)(value, max(progress, self.least_progress))
        return value

    def weights(self, progress: float) -> tuple[float, float]:
        return self._scheduled("barrier", 0.0, progress), self._scheduled("action_cost", 0.0, progress)

    def penalise(self, loss: Tensor, policy: Distribution, progress: float) -> Tensor:
        return self(loss, policy, progress)

    def noise(self, progress: float) -> float:
        return self._scheduled("noise", 1.0, progress)

    def memory(self, count: float, recent_return: float | None) -> float:
        samples = math.inf
        for part in self.parts:
            samples = part.memory(samples, count, recent_return)
        return samples

    def observe(self, timeouts: list[bool]) -> None:
        for part in self.parts:
            part.observe(timeouts)


def of_shared_state(shared: Any) -> Shaping:
    return Shaping(shared.config)


def of_worker(worker: Any) -> dict[str, Shaping]:
    views = {name: Shaping(worker.config) for name in worker.algorithm.shapings}
    for name, view in views.items():
        for part in view.parts:
            if isinstance(part, WaiveOnTimeout):
                part.timeouts = worker.algorithm.shapings[name].waiver.timeouts
    return views
