"""The evidence that a limit holds.

It is looked at again after every few episodes, which an ordinary test does not allow. So it is measured as the wealth
of a bettor who stakes on the limit. If the limit is in truth broken, that ever grows 1 / level-fold with a chance of at
most `level` (Ville's inequality; see Waudby-Smith and Ramdas, arXiv 2010.09686).
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild.config.schema import Config, LimitsConfig
from hogwild.envs.limits import Limit, limits_of
from hogwild.envs.outliers import NO_OUTLIERS, Outliers

LEVEL = 0.05
# The bettor's wealth is split evenly over these: the true rate of breaches as a share of that allowed, and for a
# limit on a mean, the share of its wealth that the worst episode would lose.
BREACH_RATIOS, STAKES = (np.arange(100) + 0.5) / 100, np.array([0.9, 0.6, 0.3, 0.15, 0.07, 0.03])


def level_of_attempt(number: int) -> float:
    """A run may test many models. The levels of its attempts 1, 2, 3, ... add up to LEVEL."""
    return LEVEL / (number * (number + 1))


def _wins(log_wealths: np.ndarray, level: float) -> bool:
    return bool(np.logaddexp.reduce(log_wealths) >= math.log(len(log_wealths) / level))


def shows_share(share: float, kept: int, episodes: int, level: float) -> bool:
    """Whether more than this share of all episodes keep the limit."""
    for_each_kept = np.log((1 - BREACH_RATIOS * (1 - share)) / share)
    return _wins(kept * for_each_kept + (episodes - kept) * np.log(BREACH_RATIOS), level)


@functools.cache
def least_episodes(share: float | None, level: float = LEVEL) -> int:
    """A mean needs as many as the usual share, so that any outcome of one episode in a hundred will be among them."""
    count = 1
    while not shows_share(share or LimitsConfig.share, count, count, level):
        count += max(count // 500, 1)
    return count


def episodes_to_confirm(config: Config, level: float = LEVEL) -> int:
    """The fewest that can show all limits to hold."""
    return max((least_episodes(limit.share, level) for limit in limits_of(config)), default=0)


@dataclass
class LimitScore:
    """How some episodes kept one limit. An excess is how far an episode's value lay beyond the bound."""

    share: float | None
    scale: float
    episodes: int
    kept: int
    worst_excess: float
    excess_sum: float
    excess_squares: float
    rare_excess: float = 0.0
    """The worst that training's outliers show to be possible."""
    level: float = LEVEL

    @classmethod
    def of(
        cls, limit: Limit, values: Sequence[float], outliers: Outliers = NO_OUTLIERS, level: float = LEVEL
    ) -> "LimitScore":
        excess, mean = limit.sign * (np.array(values) - limit.bound), float(np.mean(values))
        sums = float(excess.max()), float(excess.sum()), float(excess @ excess)
        rare = float(excess.mean()) + (outliers.gain(mean) if limit.sign > 0 else outliers.loss(mean))
        return cls(limit.share, limit.scale, len(excess), int((excess <= 0).sum()), *sums, rare, level)

    def merge(self, other: "LimitScore") -> "LimitScore":
        pair = vars(self), vars(other)
        fields: dict[str, Any] = {name: max(item[name] for item in pair) for name in ("worst_excess", "rare_excess")}
        for name in ("episodes", "kept", "excess_sum", "excess_squares"):
            fields[name] = sum(item[name] for item in pair)
        return dataclasses.replace(self, **fields)

    @property
    def mean_excess(self) -> float:
        return self.excess_sum / self.episodes

    @property
    def deviation(self) -> float:
        return math.sqrt(max(self.excess_squares - self.excess_sum * self.mean_excess, 0) / max(self.episodes - 1, 1))

    @property
    def least_share(self) -> float:
        """The largest share of all episodes that these show to keep it."""
        shown, too_large = 0.0, 1.0
        for _ in range(30):
            share = (shown + too_large) / 2
            holds = shows_share(share, self.kept, self.episodes, self.level)
            shown, too_large = (share, too_large) if holds else (shown, share)
        return shown

    @property
    def shortfall(self) -> float:
        """0 if these episodes kept it, and otherwise larger the worse they did."""
        size = max(self.mean_excess / self.scale, 0)
        if self.share is None:
            return size
        return 0 if (missing := self.share - self.kept / self.episodes) <= 1e-12 else missing + size

    @property
    def hopeless(self) -> bool:
        """Whether more episodes are unlikely to confirm it. One early breach may be bad luck."""
        if self.share is None:
            return self.mean_excess > self.deviation / math.sqrt(self.episodes)
        return self.episodes - self.kept > max((1 - self.share) * self.episodes, 1)

    @property
    def confirmed(self) -> bool:
        """Whether chance is too unlikely a reason for its having been kept."""
        if self.episodes < least_episodes(self.share, self.level):
            return False
        if self.share is not None:
            return shows_share(self.share, self.kept, self.episodes, self.level)
        if (worst := max(self.worst_excess, self.rare_excess)) <= 0:
            return True
        unit = max(worst, math.sqrt(self.excess_squares / self.episodes))
        # Each episode multiplies the wealth by 1 - s x, and log(1 - s x) >= -s x + (s + log(1 - s)) x^2 for x <= 1.
        total, squares = self.excess_sum / unit, self.excess_squares / unit**2
        return _wins(-STAKES * total + (STAKES + np.log1p(-STAKES)) * squares, self.level)
