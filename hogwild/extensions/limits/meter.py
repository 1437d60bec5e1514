"""Reads the limits' numbers on every frame, and works out what training charges for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hogwild.envs.batch import UNWATCHED, BatchEnv, Step
from hogwild.envs.spaces import LARGEST_VALUE
from hogwild.envs.wrappers import Wrapper
from hogwild.extensions.limits.limit import Limit, check_keys

# For a step at its limit, the most for one beyond it, and for a change of action that is at its bound.
BREACH_COST = 0.2
MOST_COST = 2.0
CHANGE_COST = 0.02
MEMORY_STEPS = 50_000


class Meter(Wrapper):
    """Each step's extras get the "last_readings" of its copy. With several agents, the worst counts."""

    def __init__(self, envs: BatchEnv, limits: Sequence[Limit]) -> None:
        super().__init__(envs)
        self.limits = limits
        self.signs = np.array([limit.sign for limit in limits])
        self.peaks, self.sums = np.zeros((2, envs.copies, len(limits)))
        self.previous, self.travel = np.zeros((2, envs.copies, envs.blank_actions().size // envs.copies))
        self.action_count = sum(codec.size for _, codec in envs.codecs)
        # A run has tried its environment out before, so a key that is missing later counts as a breach.
        self.checks_keys = envs.watch is UNWATCHED

    def _read(self, limit: Limit) -> np.ndarray:
        values = self.read(limit.key).reshape(self.copies, -1)
        return limit.sign * np.fmax.reduce(limit.sign * values, 1)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        beginning = self.lengths == 0
        step = self.envs.step(actions, active)
        if self.checks_keys:
            check_keys(self.limits, self.infos()[: len(self.agents)])
            self.checks_keys = False
        self.peaks[beginning] = -np.inf
        self.sums[beginning] = 0
        self.travel[beginning] = 0

        now = (actions * step.acted[:, None]).reshape(self.copies, -1)
        moved = step.acted.reshape(self.copies, -1).any(1)
        changes = (
            np.abs(now - self.previous) * step.acted.repeat(actions.shape[1]).reshape(now.shape) * ~beginning[:, None]
        )
        self.previous[moved] = now[moved]
        self.travel += changes
        columns = [self._read(limit) if limit.key else changes.sum(1) / self.action_count for limit in self.limits]
        readings = np.where(moved, columns, 0).T
        self.peaks[moved] = np.maximum(self.peaks, self.signs * readings)[moved]  # a NaN stays
        self.sums += readings
        step.extras["last_readings"] = readings.repeat(len(self.agents), 0)
        return step

    def measures(self, copy: int) -> dict[str, Any]:
        """What is not a number reads as the worst that a file can hold."""
        found = self.envs.measures(copy)
        change = self.travel[copy].max() / max(self.lengths[copy] - 1, 1)
        for limit, peak, total in zip(self.limits, self.peaks[copy], self.sums[copy], strict=True):
            value = float({"step": limit.sign * peak, "sum": total, "smooth": change}[limit.kind])
            found[limit.text] = value if abs(value) <= LARGEST_VALUE else limit.sign * LARGEST_VALUE
        return found


class StepCosts:
    """Breaches are too rare to learn from, so the cost already rises a little inside a limit."""

    def __init__(self, limits: Sequence[Limit]) -> None:
        self.limits = limits
        self.count = 0
        self.summed = np.array([limit.kind == "sum" for limit in limits], bool)
        self.means = [0.0] * len(limits)
        self.variances = [0.0] * len(limits)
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
        costs = np.empty_like(readings)
        self.count = min(self.count + len(readings), max(MEMORY_STEPS, len(readings)))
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


class Charged(Meter):
    """For training. Each step's extras get its "costs", and its share of each sum."""

    def __init__(self, envs: BatchEnv, limits: Sequence[Limit]) -> None:
        super().__init__(envs, limits)
        self.step_costs = StepCosts(limits)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        step = super().step(actions, active)
        readings = step.extras.pop("last_readings")
        step.extras["costs"] = costs = np.zeros_like(readings)
        if step.acted.any():
            costs[step.acted] = self.step_costs(readings[step.acted])
        for limit, values in zip(self.limits, readings.T, strict=True):
            if limit.kind == "sum":
                step.extras[limit.text] = values
        return step
