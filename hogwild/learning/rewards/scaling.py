"""Brings training rewards to a standard size, and stands a penalty in for those that are not finite."""

import math

import numpy as np

from hogwild.config.schema import Config
from hogwild.learning.rollout import Rollout
from hogwild.nets.normalizer import Moments, mean_value, reward_divisor


def _moments(columns: list[np.ndarray], valid: np.ndarray) -> Moments:
    return Moments.of(np.array([column.ravel() if valid.all() else column[valid] for column in columns]).T)


class RewardNormalizer:
    def __init__(self, config: Config, slots: int, relabelled: bool = False) -> None:
        """Hindsight makes a rare reward common, so `relabelled` rewards are not scaled up for their rarity."""
        self.relabelled = relabelled
        self.config, self.discounted = config, np.zeros(slots)
        self.lowest = self.highest = 0.0
        self.gamma = config.agent.gamma

    def _divisor(self, rewards: np.ndarray, returns: Moments) -> float:
        if not self.config.env.normalize_reward:
            return 1.0
        # A rare, large reward counts in full, so it must widen the spread at once and not when the statistics catch up.
        with_largest = float(np.abs(rewards).max()) / math.sqrt(returns.count * max(1 - self.gamma**2, 0.01) + 1)
        # Values that were learnt at a larger scale would outlast it, and make it pay to put the goal off.
        whole_range = (self.highest - self.lowest) * self.relabelled
        return max(reward_divisor(returns, self.config.env), with_largest, whole_range)

    def scale(self, rewards: np.ndarray, spoilt: np.ndarray, returns: Moments) -> np.ndarray:
        rewards = np.where(spoilt, 0, rewards)
        self.lowest, self.highest = min(self.lowest, rewards.min()), max(self.highest, rewards.max())
        divisor = self._divisor(rewards, returns)
        scaled = (rewards / divisor).astype(np.float32)
        if spoilt.any():  # worse than getting the lowest finite reward for ever
            lowest, highest = self.lowest / divisor, self.highest / divisor
            scaled[spoilt] = lowest / max(1 - self.gamma, 1e-3) - 2 * (highest - lowest or 1)
        return scaled

    def __call__(
        self, rollout: Rollout, spoilt: np.ndarray, returns: Moments, on_time: np.ndarray
    ) -> tuple[Rollout, Moments]:
        """The rollout scaled by the statistics `returns`, and the moments of its own discounted returns.

        `on_time` marks the endings that come at one step whatever the policy does.
        """
        rewards, columns = np.where(spoilt, 0, rollout.rewards), []
        if self.config.centres_rewards:
            # Taking c from every value takes (1 - discount) * c from each reward, and changes no advantage. An ending
            # that no action can move is spared its larger share, which a critic without a clock could not foresee.
            columns = [rewards, 1 - self.gamma * (~rollout.terminated | on_time)]
            known = returns if returns.count else _moments([rewards, *columns], rollout.valid)
            rewards = rewards - columns[1] * mean_value(known)
        kept, discounted = self.gamma * ~rollout.starts, np.empty_like(rewards)
        for t in range(len(rewards)):
            discounted[t] = self.discounted = self.discounted * kept[t] + rewards[t]
        moments = _moments([discounted, *columns], rollout.valid)
        scaled = self.scale(rewards, spoilt, returns)
        if self.relabelled:
            moments = Moments(moments.count, moments.mean, moments.var + (self.highest - self.lowest) ** 2)
        return rollout._replace(rewards=scaled), moments


class AdvantageScale:
    """The size of recent advantages. One rollout's own would belittle exactly those that hold a rare, large cost."""

    DECAY = 0.97
    # In units of the return's spread. Below this, advantages are mostly the critic's errors, and are left small.
    LEAST = 0.02

    def __init__(self) -> None:
        self.squares = self.weight = 0.0
        self.seen: Rollout | None = None

    def observe(self, rollout: Rollout, advantages: np.ndarray) -> None:
        """A rollout counts once, however often its loss is worked out."""
        if rollout is not self.seen and np.isfinite(square := float(advantages @ advantages) / max(len(advantages), 1)):
            self.squares, self.weight = self.DECAY * self.squares + square, self.DECAY * self.weight + 1
        self.seen = rollout

    @property
    def size(self) -> float:
        return (self.squares / max(self.weight, 1)) ** 0.5 + self.LEAST
