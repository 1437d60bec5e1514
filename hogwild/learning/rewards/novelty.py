"""A count-based bonus (Strehl and Littman, 2008), which leads a policy on until it finds a sparse reward."""

from collections import deque

import numpy as np

from hogwild.envs.spaces import ObservationCodec
from hogwild.learning.rollout import RECENT_EPISODES
from hogwild.nets.normalizer import Normalizer

CELLS = 2**20
# Values that are not whole numbers are counted in bins, this many to a standard deviation.
BINS = 3
# A reward is a find if it is above the usual one by this many times what the lowest is below it.
NEWS = 5


class Novelty:
    """Each worker counts for itself, by a hash of the observation. The counts are not saved."""

    def __init__(self, observations: ObservationCodec, weight: float, on_trial: bool = False) -> None:
        self.whole, self.on_trial = observations.whole, on_trial
        self.timeouts = deque([True] * RECENT_EPISODES, RECENT_EPISODES)
        self.lowest = self.usual = np.inf
        self.weight, self.counts = weight, np.zeros(CELLS, np.float32)
        self.multipliers = np.random.default_rng(0).integers(CELLS, size=observations.size).astype(float)

    def observe(self, timeouts: list[bool]) -> None:
        """On trial, the bonus fades as episodes reach an end of their own. The reward then leads, and it distracts."""
        self.timeouts.extend(timeouts if self.on_trial else ())

    def notice(self, rewards: np.ndarray) -> None:
        """A reward [T, B] that stands far above the usual ones leads as well as an ending does."""
        if self.on_trial and np.isfinite(rewards).all():
            self.lowest, self.usual = min(self.lowest, rewards.min()), min(self.usual, float(np.median(rewards)))
            finds = rewards.max(0) > self.usual + NEWS * (self.usual - self.lowest)
            self.timeouts.extend([False] * int(finds.sum()))

    def bonus(self, observations: np.ndarray, normalizer: Normalizer) -> np.ndarray:
        """For encoded observations [T, B, D]. It is centred, so that it pays nothing for merely going on."""
        if not self.whole:
            observations = np.floor(BINS * normalizer(observations))
        cells = (np.nan_to_num(observations @ self.multipliers) % CELLS).astype(int) % CELLS
        np.add.at(self.counts, cells, 1)
        bonus = self.weight * (sum(self.timeouts) / RECENT_EPISODES) / np.sqrt(self.counts[cells])
        return bonus - bonus.mean()
