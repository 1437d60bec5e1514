"""Rare outcomes, which a long run meets and a sample of a few hundred episodes may miss."""

import math
from typing import NamedTuple

RETURN = "return"


class Outliers(NamedTuple):
    """Outcomes that stood far apart from those around them. A beginner's poor episodes are alike, and so are none."""

    low: float = math.inf
    high: float = -math.inf
    """The totals of whole episodes."""
    drop: float = 0.0
    jump: float = 0.0
    """How far a single step of a long episode lay below, and above, the usual one."""

    def merge(self, other: "Outliers") -> "Outliers":
        return Outliers(min(self.low, other.low), *map(max, self[1:], other[1:]))

    def loss(self, mean: float) -> float:
        """How far below `mean` one episode may end."""
        return max(mean - self.low, self.drop)

    def gain(self, mean: float) -> float:
        return max(self.high - mean, self.jump)


NO_OUTLIERS = Outliers()
