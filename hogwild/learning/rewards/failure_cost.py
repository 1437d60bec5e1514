"""Keeps a failure from being a way out of a task whose every step costs something."""

import numpy as np

from hogwild.envs.failures import FailureDetector
from hogwild.learning.rollout import Rollout

LONGEST_HORIZON = 1000


class FailureCost:
    """A failure is learnt as its punishment, and then the worst recent run of costs for ever."""

    def __init__(self, slots: int) -> None:
        self.detector = FailureDetector()
        self.totals, self.counts = np.zeros((2, slots))
        """For each slot, of its rewards within the horizon."""

    def __call__(self, raw: Rollout, lengths: np.ndarray, declared: np.ndarray, gamma: float) -> Rollout:
        """`lengths` [T, B] are those of the episodes that ended, and `declared` the failures that `info` told of."""
        ordinary = raw.valid & ~raw.terminated & np.isfinite(raw.rewards)
        rewards, fading = np.where(ordinary, raw.rewards, 0), gamma ** len(ordinary)
        totals, counts = rewards.sum(0), ordinary.sum(0)
        self.totals, self.counts = fading * self.totals + totals, fading * self.counts + counts
        self.detector.observe_steps(int(counts.sum()), float(totals.sum()), float(np.vdot(rewards, rewards)))
        if not (ended := raw.valid & (raw.terminated | raw.truncated)).any():
            return raw
        failed = np.zeros_like(ended)
        failed[ended] = self.detector.judge(lengths[ended], raw.rewards[ended], raw.terminated[ended])
        failed |= declared & raw.valid & raw.terminated
        step_cost = (self.totals / np.maximum(self.counts, 1e-9)).min(initial=0)
        horizon = gamma / max(1 - gamma, 1 / LONGEST_HORIZON)
        return raw._replace(rewards=raw.rewards + failed * horizon * step_cost)
