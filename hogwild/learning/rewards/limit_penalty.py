"""Charges rewards for the limits' costs, at weights that the evaluator steers (the Lagrangian method)."""

import math

import numpy as np

from hogwild.envs.batches.costs import CHANGE_COST, MOST_COST
from hogwild.learning.rollout import Rollout
from hogwild.learning.rollout_writer import RolloutWriter


def penalised(rewards: np.ndarray, costs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For rewards of standard size. Weights that add up to over 1 shrink the reward, so that values stay bounded."""
    return ((rewards - costs @ weights) / max(weights.sum(), 1)).astype(np.float32)


class NoiseCost:
    """What `--smooth` charges for exploration noise alone. It is refunded, or the policy would stop exploring."""

    def __init__(self, writer: RolloutWriter, bound: float) -> None:
        self.writer, self.codec, self.price = writer, writer.policy.actions, CHANGE_COST / bound
        self.previous = np.zeros((1, len(writer.ended), self.codec.continuous))

    def _values(self, actions: np.ndarray) -> np.ndarray:
        """The continuous ones, in the environment's units."""
        decoded = zip(self.codec.parts, self.codec.decode_parts(actions), strict=True)
        return np.hstack([values.reshape(len(actions), -1) for part, values in decoded if part.radius is not None])

    def __call__(self, rollout: Rollout) -> np.ndarray:
        """[steps, slots], for the rollout that the writer has just written."""
        taken = np.concatenate([actions for _, actions, _ in self.writer.steps])
        outputs = self.writer.engine.tensor(rollout.outputs.reshape(len(taken), -1))
        greedy = self.writer.policy.actor.choose(outputs, None)
        noise = np.subtract(self._values(taken), self._values(greedy), dtype=float).reshape(*rollout.valid.shape, -1)
        change, self.previous = np.abs(np.diff(noise, axis=0, prepend=self.previous)), noise[-1:]
        return np.minimum(self.price * change.sum(2) / self.codec.size, MOST_COST) * (rollout.valid & ~rollout.starts)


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
