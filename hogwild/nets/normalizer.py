"""Running statistics, and the scaling of observations and rewards that follows from them."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.config.groups import EnvConfig
from hogwild.envs.spaces import LARGEST_VALUE

# In standard deviations: where squashing begins, and where `env.clip_obs` cuts off.
LINEAR_RANGE = 2.0
CLIP = 10.0
# An outlier lies this many times the width of the usual values beyond them, and is at most this share of a batch.
FENCE = 10
OUTLIER_SHARE = 0.05
# An image is scaled as a whole, but no pixel by more than this many times its own variance.
FAINTEST_PIXEL = 25
# A loss is rare if fewer than one in this many is as large, and huge if it is this many times the common ones.
RARITY = 500
SIZE_BINS = 128


@dataclass(frozen=True)
class Moments:
    count: float
    mean: np.ndarray
    var: np.ndarray
    ranges: np.ndarray = field(default_factory=lambda: np.zeros((2, 3, 0)))
    """For the values and then their negatives: the lowest of all, the lowest usual one, and the lowest high outlier."""
    ranged: float = 0.0
    """The samples that the ranges cover. A model from an older release has none."""
    memory: float = LARGEST_VALUE
    """For new samples: the most that the run's statistics may then weigh like, so that old samples fade."""

    @classmethod
    def empty(cls, size: int, ranged_size: int = 0) -> "Moments":
        return cls(0.0, np.zeros(size), np.ones(size), np.full((2, 3, ranged_size), LARGEST_VALUE))

    def of(self, samples: np.ndarray, memory: float = LARGEST_VALUE) -> "Moments":
        """The moments of samples [N, columns], which may be changed. An outlier counts as the nearest usual value."""
        count = len(samples)
        if not count:
            return Moments.empty(len(self.mean), self.ranges.shape[2])
        ranges = self._limit_outliers(samples[:, : self.ranges.shape[2]]) if self.ranges.size else self.ranges
        # NumPy sums a few long columns far faster as products than along an axis.
        first = samples[0, : len(self.mean)]
        shares = np.full(count, 1 / count, samples.dtype)
        centred = samples[:, : len(first)] - first
        shift = shares @ centred
        centred -= shift
        return Moments(count, first + shift, shares @ np.square(centred, out=centred), ranges, count, memory)

    def _limit_outliers(self, samples: np.ndarray) -> np.ndarray:
        """One bad reading would otherwise set the scale of its input for good. Returns the samples' ranges."""
        ranges = np.full_like(self.ranges, LARGEST_VALUE)
        usual = self.ranges[:, 1]
        columns = samples.T.copy() if len(samples) > samples.shape[1] else samples.T  # long rows are far quicker
        ranges[0, :2] = columns.min(1)
        ranges[1, :2] = -columns.max(1)
        suspects = np.flatnonzero((ranges[:, 0] < usual + FENCE * usual.sum(0)).any(0))
        if len(suspects) and len(samples) > 3:
            both = np.stack([samples[:, suspects], -samples[:, suspects]])
            inner = np.minimum(np.sort(both, 1)[:, math.ceil(OUTLIER_SHARE * len(samples))], usual[:, suspects])
            width = -inner.sum(0)
            far = (both < (inner - FENCE * width)[:, None]) & (width > 0)
            kept = np.where(far[0], inner[0], np.where(far[1], -inner[1], both[0]))
            samples[:, suspects] = kept
            ranges[:, 1, suspects] = kept.min(0), -kept.max(0)
            ranges[:, 2, suspects] = np.where(far[::-1], both, LARGEST_VALUE).min(1)
        return ranges

    def merge(self, other: "Moments") -> "Moments":
        """Chan's parallel update."""
        if not other.count:
            return self
        share = other.count / (self.count + other.count)
        shift = other.mean - self.mean
        var = (1 - share) * self.var + share * other.var + share * (1 - share) * shift**2
        ranges = np.minimum(self.ranges, other.ranges)
        ranged = self.ranged + other.ranged
        return Moments(self.count + other.count, self.mean + share * shift, var, ranges, ranged, other.memory)


Statistics = dict[str, Moments]
"""Those of one policy: of its "observations", and of its "returns"."""


class Normalizer:
    """A frozen scaling of a policy's encoded observations."""

    def __init__(self, moments: Moments, policy: Any, config: EnvConfig) -> None:
        size = policy.observations.size
        measured = len(moments.mean)
        self.mean = np.zeros(size, policy.observations.dtype)
        self.scale = np.ones_like(self.mean)
        self.clip = CLIP if config.normalize_obs and config.clip_obs else LARGEST_VALUE
        self.squashed = measured if config.normalize_obs and not config.clip_obs else 0
        """The number of columns, from the first."""
        ranges = np.where(np.arange(size) < self.squashed, LINEAR_RANGE, self.clip)
        self.linear_range = ranges[0] if self.squashed in (0, size) else ranges  # one number is quicker to compare with
        if config.normalize_obs:
            mean, variance = _pooled(moments, policy) if policy.pools_inputs else (moments.mean, moments.var)
            variance = np.maximum(variance, config.variance_floor)
            # Nothing was learnt of an input that never varied by more than rounding, so it must not count when it does.
            varies = variance > (1e-12 * mean) ** 2
            self.mean[:measured] = mean
            self.scale[:measured] = np.where(varies, variance, np.inf) ** -0.5
        self.scale[config.keep_obs or measured : measured] = 0

    def __call__(self, encoded: np.ndarray) -> np.ndarray:
        """Standardises. Far values then grow only logarithmically, and a missing (NaN) one reads as its mean."""
        scaled = encoded - self.mean
        scaled *= self.scale
        far = np.flatnonzero(~(np.abs(scaled) <= self.linear_range))
        if len(far):
            values = scaled.take(far)
            size = np.abs(values)
            size = LINEAR_RANGE + np.log(size - (LINEAR_RANGE - 1)) if self.squashed else np.minimum(size, self.clip)
            scaled.put(far, np.copysign(np.fmax(size, 0), values))
        return scaled.astype(np.float32, copy=False)


def _pooled(moments: Moments, policy: Any) -> tuple[np.ndarray, np.ndarray]:
    """A shape must look the same anywhere in an image, and a row the same anywhere in a table."""
    mean = moments.mean.copy()
    var = moments.var.copy()
    if policy.observations.scales_images:
        for part in policy.observations.parts:
            own = var[part.columns]
            if part.image and part.image.planes:  # whose zeros stay zeros, which the kernel skips
                own[:] = (own + mean[part.columns] ** 2).mean()
                mean[part.columns] = 0
            elif part.image:
                own[:] = np.minimum(own.max(), np.where(own > 0, FAINTEST_PIXEL * own, np.inf))
            elif not isinstance(part.leaf, spaces.Box):  # one-hot values and masks stay as they are
                own[:] = 1
                mean[part.columns] = 0
    if table := policy.table:
        means, variances = (array[table.columns].reshape(table.leaf.shape) for array in (mean, var))
        variances[:] = variances.mean(0) + means.var(0)
        means[:] = means.mean(0)
    return mean, var


def reward_divisor(returns: Moments, config: EnvConfig) -> float:
    """What rewards are divided by in training. A tenth of the mean stands in where returns never vary."""
    if not config.normalize_reward or not returns.count:
        return 1.0
    return float(np.sqrt(returns.var[0] + 0.01 * returns.mean[0] ** 2 + (1e-6 * mean_value(returns)) ** 2)) or 1.0


def mean_value(returns: Moments) -> float:
    """The value of an average state, which centring takes away: V = r + discount * V, in the mean."""
    return float(returns.mean[1] / max(returns.mean[2], 1e-4)) if len(returns.mean) > 1 else 0.0


class RewardScaler:
    """Brings training rewards to a standard size, and stands a penalty in for those that are not finite."""

    def __init__(self, config: EnvConfig, slots: int, relabelled: bool) -> None:
        """Hindsight makes a rare reward common, so `relabelled` rewards are not scaled up for their rarity."""
        self.config = config
        self.relabelled = relabelled
        self.discounted = np.zeros(slots)
        self.lowest = self.highest = 0.0
        self.divisor = 1.0
        self.centres: Any = 0.0
        """The latest rewards were scaled to (reward - centres) / divisor."""

    def scale(self, rewards: np.ndarray, spoilt: np.ndarray, returns: Moments, gamma: float) -> np.ndarray:
        rewards = np.where(spoilt, 0, rewards)
        low = rewards.min()
        high = rewards.max()
        self.lowest = min(self.lowest, low)
        self.highest = max(self.highest, high)
        if self.config.normalize_reward:
            # A rare, large reward must widen the spread at once, and not when the statistics catch up.
            with_largest = max(high, -low) / math.sqrt(returns.count * max(1 - gamma**2, 0.01) + 1)
            whole_range = (self.highest - self.lowest) * self.relabelled
            self.divisor = max(reward_divisor(returns, self.config), with_largest, whole_range)
        scaled = (rewards / self.divisor).astype(np.float32)
        if spoilt.any():  # worse than getting the lowest finite reward for ever
            low = self.lowest / self.divisor
            high = self.highest / self.divisor
            scaled[spoilt] = low / max(1 - gamma, 1e-3) - 2 * (high - low or 1)
        return scaled

    def __call__(self, steps: Any, on_time: np.ndarray, returns: Moments, gamma: float, memory: float) -> Moments:
        """Scales the rewards of a rollout's `steps`, and gives the moments of their discounted returns.

        `on_time` marks the endings that come at one step whatever the policy does.
        """
        rewards = np.where(steps.spoilt, 0, steps.rewards)
        columns = np.empty((*rewards.shape, len(returns.mean)))
        if len(returns.mean) > 1:
            # Taking c from every value takes (1 - discount) * c from each reward, and changes no advantage. An ending
            # that no action can move is spared its larger share, which a critic without a clock could not foresee.
            columns[..., :2] = rewards[..., None]
            columns[..., 2] = 1 - gamma * (~steps.terminated | on_time)
            known = returns if returns.count else returns.of(columns[steps.valid])
            self.centres = columns[..., 2] * mean_value(known)
            rewards = rewards - self.centres
        kept = gamma * ~steps.starts
        for t in range(len(rewards)):
            columns[t, :, 0] = self.discounted = self.discounted * kept[t] + rewards[t]
        steps.rewards = self.scale(rewards, steps.spoilt, returns, gamma)
        moments = returns.of(columns[steps.valid], memory)
        return replace(moments, var=moments.var + (self.highest - self.lowest) ** 2) if self.relabelled else moments


def count_sizes(counts: np.ndarray, rewards: np.ndarray) -> None:
    """Counts rewards by their distance from the usual one, in a bin for each power of two.

    The highest few count as the next lower one, since a rare gain is a goal to be seized and needs no caution.
    """
    if len(rewards):
        usual, high = np.sort(rewards)[[len(rewards) // 2, len(rewards) * 9 // 10]]
        distances = usual - np.minimum(rewards, high)
        bins = np.minimum(np.maximum(np.frexp(distances)[1] + SIZE_BINS // 2, 1), SIZE_BINS - 1)
        counts += np.bincount(bins * (distances != 0), minlength=SIZE_BINS)


def rare_size(counts: np.ndarray) -> float:
    """How many times the common rewards a rare, huge loss is, or 0 if there is none."""
    at_least = counts[::-1].cumsum()[::-1]
    common = np.count_nonzero(at_least * RARITY > at_least[0]) - 1
    largest = np.count_nonzero(at_least) - 1
    size = 2.0 ** (largest - common)
    return size if common > 0 and size >= RARITY else 0.0
