"""What each step is charged for each limit in training, free of units."""

from collections.abc import Sequence

import numpy as np

from hogwild.envs.limits import Limit

# For a step at its limit, the most for one beyond it, and for a change of action that is at its bound.
BREACH_COST, MOST_COST, CHANGE_COST = 0.2, 2.0, 0.02
MEMORY_STEPS = 50_000


class StepCosts:
    """Breaches are too rare to learn from, so the cost already rises a little inside a limit."""

    def __init__(self, limits: Sequence[Limit]) -> None:
        self.limits, self.count = limits, 0
        self.summed = np.array([limit.kind == "sum" for limit in limits], bool)
        self.means, self.variances = [0.0] * len(limits), [0.0] * len(limits)
        """Of recent steps: how far they were beyond a limit, or what they added to a sum."""

    def _deviation(self, index: int, values: np.ndarray, share: float) -> float:
        if len(known := values[values == values]):
            shift = float(known.sum()) / len(known) - self.means[index]
            self.means[index] += share * shift
            centred = known - self.means[index]
            self.variances[index] += share * (float(centred @ centred) / len(known) - self.variances[index])
        return max(self.variances[index] ** 0.5, 1e-30)

    def _near(self, index: int, excess: np.ndarray, share: float) -> np.ndarray:
        deviation = self._deviation(index, excess, share)
        # The usual step must stay free, or a policy would gain by ending its episode.
        zone = min(deviation, -self.means[index] / 2)
        inside = np.square((1 + excess / zone).clip(0, 1)) if zone > 0 else excess > 0
        return BREACH_COST * (inside + 2 * np.maximum(excess, 0) / deviation)

    def __call__(self, readings: np.ndarray) -> np.ndarray:
        """Both are [steps, limits]."""
        costs, self.count = np.empty_like(readings), min(self.count + len(readings), max(MEMORY_STEPS, len(readings)))
        for index, (limit, values) in enumerate(zip(self.limits, readings.T, strict=True)):
            if limit.kind == "step":
                costs[:, index] = self._near(index, limit.sign * (values - limit.bound), len(readings) / self.count)
            elif limit.kind == "sum":
                spread = max(self._deviation(index, values, len(readings) / self.count), abs(self.means[index]) / 4)
                costs[:, index] = values * (limit.sign * BREACH_COST / spread)
            else:
                costs[:, index] = values * (CHANGE_COST / limit.scale)
        # A rare, large part of a sum counts in full.
        return np.where(self.summed & np.isfinite(costs), costs, np.fmin(costs, MOST_COST))  # a NaN costs the most
