"""Tells a failure, such as a crash or a tripped drive, from an episode's other ways to end."""

import math

import numpy as np

FAILURE = "is_failure"
"""The key in `info` by which an environment says so itself."""
# A reward is a punishment if it is negative, this many deviations below the mean one, and this many times that mean.
DEVIATIONS, TIMES = 3, 2
# What earlier steps still weigh after each look at new ones.
MEMORY = 0.98
# A length is the task's own once so many episodes have ended there, and this share of all.
LEAST_FULL_EPISODES, LEAST_FULL_SHARE = 3, 0.02


class FailureDetector:
    """A failure is an ending that comes early, and that the reward punishes."""

    def __init__(self) -> None:
        self.count = self.total = self.squares = 0.0
        self.episodes = self.longest = self.full_episodes = self.punished_full_episodes = 0

    def observe_steps(self, count: int, total: float, squares: float) -> None:
        """The rewards of steps that ended no episode."""
        if count and math.isfinite(squares):
            self.count, self.total = MEMORY * self.count + count, MEMORY * self.total + total
            self.squares = MEMORY * self.squares + squares

    @property
    def punishment(self) -> float:
        """Any reward below this is one."""
        if not self.count:
            return -math.inf
        mean = self.total / self.count
        deviation = math.sqrt(max(self.squares / self.count - mean**2, 0))
        return min(mean - DEVIATIONS * deviation, TIMES * mean, 0)

    def judge(self, lengths: np.ndarray, last_rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Which of these episodes, which have just ended, were failures."""
        punished = terminated & (last_rewards < self.punishment) & np.isfinite(last_rewards)
        if lengths.max() > self.longest:
            self.longest, self.full_episodes, self.punished_full_episodes = int(lengths.max()), 0, 0
        full = lengths == self.longest
        self.episodes += len(lengths)
        self.full_episodes += int(full.sum())
        self.punished_full_episodes += int((punished & full).sum())
        # Where going on to the very end is charged too, the charge is a bill that the task always sends.
        enough = max(LEAST_FULL_EPISODES, LEAST_FULL_SHARE * self.episodes, self.full_episodes / 2)
        return punished & ~full & (self.punished_full_episodes < enough)
