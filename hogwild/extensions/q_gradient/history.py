"""The steps that one worker has played, from which it draws single ones."""

from typing import NamedTuple

import numpy as np


class Rows(NamedTuple):
    """Each array begins with [T, B], or in a sample with [N]."""

    inputs: np.ndarray
    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    starts: np.ndarray
    terminated: np.ndarray
    valid: np.ndarray


class History:
    """A ring of rollouts, with room for about `most_bytes`. It is never saved."""

    def __init__(self, rows: Rows, most_bytes: float) -> None:
        self.length = len(rows.valid) * max(int(most_bytes / sum(part.nbytes for part in rows)), 2)
        self.rows = Rows(*(np.zeros((self.length, *part.shape[1:]), part.dtype) for part in rows))
        self.written = 0
        self.random = np.random.default_rng(np.random.randint(2**31))

    def add(self, rows: Rows) -> None:
        places = (self.written + np.arange(len(rows.valid))) % self.length
        for array, part in zip(self.rows, rows, strict=True):
            array[places] = part
        self.written += len(places)

    def sample(self, count: int, steps: int, gamma: float) -> tuple[Rows, np.ndarray, np.ndarray, Rows]:
        """Some steps, the discounted sums of up to `steps` rewards from each, and the discount of the rows after those.

        Where a time limit ends an episode, its last row stands in for the one that would follow.
        """
        rows = self.rows
        first = self.random.integers(max(self.written - self.length, 0), self.written - steps, count)
        slots = self.random.integers(rows.valid.shape[1], size=count)
        times = (first + np.arange(steps + 1)[:, None]) % self.length
        same_episode = np.logical_and.accumulate(~rows.starts[times[1:], slots])
        counted = np.vstack([np.ones(count, bool), same_episode[:-1]])
        sums = gamma ** np.arange(steps) @ (rows.rewards[times[:-1], slots] * counted)
        last = (first + same_episode.sum(0)) % self.length
        discounts = gamma ** counted.sum(0) * ~(rows.terminated[times[:-1], slots] & counted).any(0)
        drawn, following = (Rows(*(array[time, slots] for array in rows)) for time in (times[0], last))
        return drawn, sums, discounts, following
