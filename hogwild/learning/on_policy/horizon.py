"""Puts the horizon on trial: how far ahead rewards count, which `agent.gamma` and the lambdas set."""

from collections import deque

import numpy as np

from hogwild.learning.rollout import Rollout

STRETCH = 10.0
LATEST_EPISODES, TRIAL_EPISODES = 4, 30
# A difference is real if it is this many times the deviation between episodes.
DEVIATIONS = 5
# Later rewards lag if they have gained less than this share of what the early ones have.
LAGGING = 0.25


def stretched(discount: float, stretch: float) -> float:
    return discount if stretch == 1 else 1 - (1 - discount) / stretch


class HorizonTrial:
    """A policy that learns to earn within its horizon, and nothing beyond it, is trading the future away.

    The horizon is then stretched, and goes back for good unless the later rewards catch up.
    """

    def __init__(self, gamma: float, stretch: float = 1) -> None:
        self.steps, self.stretch = round(1 / max(1 - gamma, 1e-9)), stretch
        self.watching = stretch == 1
        self.age, self.sums = 0, [0.0, 0.0]
        self.first: tuple[float, float] | None = None
        """Of the first episode: the mean reward within the horizon, and beyond it."""
        self.latest: deque[tuple[float, float]] = deque(maxlen=LATEST_EPISODES)
        self.episodes_left = TRIAL_EPISODES

    def observe(self, raw: Rollout) -> None:
        """Follows the first slot, whose episodes are never cut."""
        if not self.watching:
            return
        columns = (array[:, 0].tolist() for array in (raw.rewards, raw.valid, raw.terminated, raw.truncated))
        for reward, valid, terminated, truncated in zip(*columns, strict=True):
            self.sums[self.age >= self.steps] += reward * valid
            self.age += valid
            if truncated and self.age >= 2 * self.steps and np.isfinite(self.sums).all():
                self._judge(self.sums[0] / self.steps, self.sums[1] / (self.age - self.steps))
            if terminated or truncated:
                self.age, self.sums = 0, [0.0, 0.0]

    def _judge(self, early: float, late: float) -> None:
        self.first = self.first or (early, late)
        self.latest.append((early, late))
        if len(self.latest) < LATEST_EPISODES:
            return
        latest = np.array(self.latest)
        early_gain, late_gain = latest.mean(0) - self.first
        lags = late_gain < LAGGING * early_gain
        if self.stretch == 1:
            real = min(early_gain, latest[:, 0].mean() - latest[:, 1].mean()) > DEVIATIONS * latest.std(0).max()
            self.stretch = STRETCH if lags and real else 1
            return
        self.episodes_left -= 1
        if not self.episodes_left:
            self.stretch, self.watching = 1 if lags else STRETCH, False
