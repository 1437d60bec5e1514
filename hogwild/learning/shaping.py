"""Small named parts that change what is learnt from. A preset lists them under `shaping:`."""

import math
from collections import deque
from typing import Any

import numpy as np
from torch import Tensor

from hogwild.config.schema import KEYS, SHAPING_KEYS, Config
from hogwild.learning.rollout import RECENT_EPISODES, Rollout
from hogwild.nets.distributions import IMPOSSIBLE, Distribution

LATE_PROGRESS = 0.9
SHORT_MEMORY = 40_000
# Statistics that have grown this far belong to a trained policy, whatever the latest returns. After a resume or a
# load those are misleading, since the first episodes to end are the failures.
SETTLED_SAMPLES = 2 * SHORT_MEMORY


class Part:
    """Each hook takes a value and returns it changed. A part overrides those that it needs."""

    def __init__(self, setting: Any) -> None:
        self.setting = setting

    def reshape(self, rollout: Rollout, raw: Rollout) -> Rollout:
        """Rewards and endings, in the environment's units."""
        return rollout

    def ending_cost(self, cost: float, progress: float) -> float:
        """Taken from a terminal step's reward, once that is normalised."""
        return cost

    def action_cost(self, cost: float, progress: float) -> float:
        """The weight, in the loss, of the mean action's size."""
        return cost

    def barrier(self, weight: float, progress: float) -> float:
        """The weight, in the loss, of the legal choices' mean negative log probability."""
        return weight

    def noise(self, factor: float, progress: float) -> float:
        """Multiplies the deviation of continuous actions."""
        return factor

    def memory(self, samples: float, count: float, recent_return: float | None) -> float:
        """The most samples that statistics of `count` samples may weigh like."""
        return samples

    def observe(self, timeouts: list[bool]) -> None:
        """Told, for each episode that has been learnt from, whether it ran out of time."""


class TimeoutReward(Part):
    """Running out of time is a failure, with this reward."""

    def reshape(self, rollout: Rollout, raw: Rollout) -> Rollout:
        return rollout._replace(
            rewards=np.where(raw.truncated, self.setting, rollout.rewards),
            terminated=rollout.terminated | raw.truncated,
            truncated=rollout.truncated & ~raw.truncated,
        )


class BootstrapAbove(Part):
    """An ending with a reward above this is no failure, so the value of its last state is kept."""

    def reshape(self, rollout: Rollout, raw: Rollout) -> Rollout:
        arrived = raw.terminated & raw.valid & (raw.rewards > self.setting)
        return rollout._replace(terminated=rollout.terminated & ~arrived, truncated=rollout.truncated | arrived)


class RewardScale(Part):
    def reshape(self, rollout: Rollout, raw: Rollout) -> Rollout:
        return rollout._replace(rewards=rollout.rewards * self.setting)


class RewardFloor(Part):
    """A large penalty would teach a beginner not to try."""

    def reshape(self, rollout: Rollout, raw: Rollout) -> Rollout:
        return rollout._replace(rewards=rollout.rewards.clip(min=self.setting))


class TerminationCost(Part):
    """Makes failing dearer, mostly late in the run."""

    def ending_cost(self, cost: float, progress: float) -> float:
        return self.setting * progress**2


class LateTerminationCost(Part):
    def ending_cost(self, cost: float, progress: float) -> float:
        return self.setting if progress >= LATE_PROGRESS else cost


class ActionCost(Part):
    """Exploration noise hides the cost of small actions from the policy gradient. A term in the loss sees it."""

    def action_cost(self, cost: float, progress: float) -> float:
        return self.setting * progress**2


class WaiveOnTimeout(Part):
    """Costs favour caution, so they shrink by the share of recent episodes that ran out of time."""

    def __init__(self, setting: Any) -> None:
        self.timeouts: deque[bool] = deque(maxlen=RECENT_EPISODES)

    def observe(self, timeouts: list[bool]) -> None:
        self.timeouts.extend(timeouts)

    def ending_cost(self, cost: float, progress: float) -> float:
        return cost * (1 - sum(self.timeouts) / RECENT_EPISODES)

    action_cost = ending_cost


class LogBarrier(Part):
    """Entropy's pull on a choice vanishes with its probability, so a penalty can rule it out. This one's stays."""

    def barrier(self, weight: float, progress: float) -> float:
        return self.setting * (1 - progress)


class Noise(Part):
    def noise(self, factor: float, progress: float) -> float:
        return factor * self.setting


class FinalNoise(Part):
    """Quietens exploration, mostly late in the run."""

    def noise(self, factor: float, progress: float) -> float:
        return factor * (1 + (self.setting - 1) * progress**2)


class ForgetBelow(Part):
    """While returns are below this, the statistics forget what a beginner saw."""

    def memory(self, samples: float, count: float, recent_return: float | None) -> float:
        beginner = count < SETTLED_SAMPLES and (recent_return is None or recent_return < self.setting)
        return SHORT_MEMORY if beginner else samples


# In the order in which they apply.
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


class Shaping:
    """The parts whose settings are not at their defaults, applied in turn."""

    def __init__(self, config: Config) -> None:
        keys = {part: SHAPING_KEYS[name] for name, part in PARTS.items()}
        self.parts = [part(config.get(key)) for part, key in keys.items() if config.get(key) != KEYS[key].default]
        # A run with no schedule has nothing to phase its costs in over.
        self.least_progress = 0.0 if config.scheduled else 1.0

    def _scheduled(self, hook: str, value: float, progress: float) -> float:
        for part in self.parts:
            value = getattr(part, hook)(value, max(progress, self.least_progress))
        return value

    def reshape(self, raw: Rollout, restarted: np.ndarray | None = None) -> Rollout:
        """An episode that was `restarted` early did not run out of time, so the parts do not see it as truncated."""
        rollout, raw = raw, raw if restarted is None else raw._replace(truncated=raw.truncated & ~restarted)
        for part in self.parts:
            rollout = part.reshape(rollout, raw)
        return rollout

    def ending_cost(self, progress: float) -> float:
        return self._scheduled("ending_cost", 0.0, progress)

    def charge(self, rollout: Rollout, progress: float) -> Rollout:
        """The rollout that the learner gets."""
        cost = np.float32(self.ending_cost(progress))
        return rollout._replace(rewards=rollout.rewards - cost * rollout.terminated) if cost else rollout

    def penalise(self, loss: Tensor, policy: Distribution, progress: float) -> Tensor:
        """Add to the policy's loss for each sample."""
        if (weight := self._scheduled("barrier", 0.0, progress)) and policy.head.choices:
            legal = policy.log_probs > IMPOSSIBLE / 2
            loss = loss - weight * ((policy.log_probs * legal).sum(-1) / legal.sum(-1).clamp(min=1)).sum(-1)
        cost = self._scheduled("action_cost", 0.0, progress)
        return loss + cost * policy.mean.abs().sum(-1) if cost and policy.head.continuous else loss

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
