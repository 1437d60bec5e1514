"""Small named parts that change rewards and endings. Each is on if its key under `shaping:` is set."""

import math
from collections import deque
from typing import Any

import numpy as np

from hogwild.config.schema import Config, ShapingConfig
from hogwild.learning.rollout import RECENT_EPISODES, Rollout
from hogwild.learning.schedule import phased

LATE_PROGRESS = 0.9


class RewardPart:
    """A part overrides the hook that it needs."""

    def __init__(self, setting: Any) -> None:
        self.setting = setting

    def reshape(self, rollout: Rollout, raw: Rollout) -> Rollout:
        """Rewards and endings, in the environment's units."""
        return rollout

    def ending_cost(self, cost: float, progress: float) -> float:
        """Taken from a terminal step's reward, once that is normalised."""
        return cost


class TimeoutReward(RewardPart):
    """Running out of time is a failure, with this reward."""

    def reshape(self, rollout: Rollout, raw: Rollout) -> Rollout:
        return rollout._replace(
            rewards=np.where(raw.truncated, self.setting, rollout.rewards),
            terminated=rollout.terminated | raw.truncated,
            truncated=rollout.truncated & ~raw.truncated,
        )


class BootstrapAbove(RewardPart):
    """An ending with a reward above this is no failure, so the value of its last state is kept."""

    def reshape(self, rollout: Rollout, raw: Rollout) -> Rollout:
        arrived = raw.terminated & raw.valid & (raw.rewards > self.setting)
        return rollout._replace(terminated=rollout.terminated & ~arrived, truncated=rollout.truncated | arrived)


class RewardScale(RewardPart):
    def reshape(self, rollout: Rollout, raw: Rollout) -> Rollout:
        return rollout._replace(rewards=rollout.rewards * self.setting)


class RewardFloor(RewardPart):
    """A large penalty would teach a beginner not to try."""

    def reshape(self, rollout: Rollout, raw: Rollout) -> Rollout:
        return rollout._replace(rewards=rollout.rewards.clip(min=self.setting))


class TerminationCost(RewardPart):
    """Makes failing dearer, mostly late in the run."""

    def ending_cost(self, cost: float, progress: float) -> float:
        return self.setting * progress**2


class LateTerminationCost(RewardPart):
    def ending_cost(self, cost: float, progress: float) -> float:
        return self.setting if progress >= LATE_PROGRESS else cost


class WaiveOnTimeout(RewardPart):
    """Costs favour caution, so they shrink by the share of recent episodes that ran out of time."""

    def __init__(self, setting: Any) -> None:
        self.timeouts: deque[bool] = deque(maxlen=RECENT_EPISODES)

    def observe(self, timeouts: list[bool]) -> None:
        self.timeouts.extend(timeouts)

    def share(self) -> float:
        return 1 - sum(self.timeouts) / RECENT_EPISODES

    def ending_cost(self, cost: float, progress: float) -> float:
        return cost * self.share()


class WhileGoingOnPays(RewardPart):
    """An ending is only known to be a failure while longer episodes earn more. Otherwise it costs nothing."""

    EPISODES, LEAST_EPISODES = 30, 6
    # Between length and return: what it takes to begin charging, and to go on.
    CORRELATIONS = 0.7, 0.3

    def __init__(self) -> None:
        self.episodes: deque[tuple[int, float]] = deque(maxlen=self.EPISODES)
        self.pays = False

    def observe(self, episodes: list[tuple[int, float]]) -> None:
        self.episodes.extend(episode for episode in episodes if math.isfinite(episode[1]))
        if episodes and len(self.episodes) >= self.LEAST_EPISODES:
            lengths, returns = np.array(self.episodes).T
            if np.ptp(lengths):  # episodes of one length say nothing new
                related = np.ptp(returns) and np.corrcoef(lengths, returns)[0, 1] > self.CORRELATIONS[self.pays]
                self.pays = bool(related and returns.mean() > 0)

    def ending_cost(self, cost: float, progress: float) -> float:
        return cost * self.pays


# In the order in which they apply.
PARTS: dict[str, type[RewardPart]] = {
    "timeout_reward": TimeoutReward,
    "bootstrap_above": BootstrapAbove,
    "reward_scale": RewardScale,
    "reward_floor": RewardFloor,
    "termination_cost": TerminationCost,
    "late_termination_cost": LateTerminationCost,
    "waive_on_timeout": WaiveOnTimeout,
}


class RewardShaping:
    """The parts whose settings are not at their defaults, applied in turn."""

    def __init__(self, config: Config) -> None:
        self.config, settings = config, {name: getattr(config.shaping, name) for name in PARTS}
        self.parts = [PARTS[name](value) for name, value in settings.items() if value != getattr(ShapingConfig, name)]
        self.waiver = next((part for part in self.parts if isinstance(part, WaiveOnTimeout)), WaiveOnTimeout(False))
        self.trial = WhileGoingOnPays()
        self.parts += [self.trial] * ("shaping.termination_cost" in config.training.on_trial)

    def reshape(self, raw: Rollout, restarted: np.ndarray | None = None) -> Rollout:
        """An episode that was `restarted` early did not run out of time, so the parts do not see it as truncated."""
        rollout = raw
        if self.parts and restarted is not None:
            raw = raw._replace(truncated=raw.truncated & ~restarted)
        for part in self.parts:
            rollout = part.reshape(rollout, raw)
        return rollout

    def ending_cost(self, progress: float) -> float:
        cost = 0.0
        for part in self.parts:
            cost = part.ending_cost(cost, phased(self.config, progress))
        return cost

    def charge(self, rollout: Any, progress: float) -> Any:
        """The rollout, or the replayed transitions, that the learner gets."""
        cost = np.float32(self.ending_cost(progress))
        return rollout._replace(rewards=rollout.rewards - cost * rollout.terminated) if cost else rollout

    def observe(self, timeouts: list[bool]) -> None:
        """Told, for each episode that has been learnt from, whether it ran out of time."""
        if self.config.shaping.waive_on_timeout:
            self.waiver.observe(timeouts)
