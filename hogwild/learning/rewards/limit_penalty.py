"""Charges rewards for the limits' costs, at weights that the evaluator steers (the Lagrangian method)."""

import math

import numpy as np


def penalised(rewards: np.ndarray, costs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For rewards of standard size. Weights that add up to over 1 shrink the reward, so that values stay bounded."""
    return ((rewards - costs @ weights) / max(weights.sum(), 1)).astype(np.float32)


class CostUnit:
    """Rewards are divided by their spread, which grows as a policy gets worse.

    Costs would then count for more, and make it worse still. So their unit follows that spread up only slowly.
    """

    RISE = 0.3

    def __init__(self) -> None:
        self.unit, self.rollouts = math.inf, 0

    def share(self, divisor: float) -> float:
        """Multiplies the costs, given what rewards are now divided by. Call it once for each rollout."""
        self.rollouts += 1
        self.unit = min(self.unit, divisor)
        self.unit += (divisor - self.unit) * self.RISE / self.rollouts
        return self.unit / divisor
