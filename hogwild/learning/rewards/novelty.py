"""A count-based bonus (Strehl and Littman, 2008), which leads a policy on until it finds a sparse reward."""

import numpy as np

from hogwild.envs.spaces import ObservationCodec
from hogwild.nets.normalizer import Normalizer

CELLS = 2**20
# Values that are not whole numbers are counted in bins, this many to a standard deviation.
BINS = 3


class Novelty:
    """Each worker counts for itself, by a hash of the observation. The counts are not saved."""

    def __init__(self, observations: ObservationCodec) -> None:
        self.whole, self.counts = observations.whole, np.zeros(CELLS, np.float32)
        self.multipliers = np.random.default_rng(0).integers(CELLS, size=observations.size).astype(float)

    def bonus(self, observations: np.ndarray, normalizer: Normalizer, weight: float) -> np.ndarray:
        """For encoded observations [T, B, D]. It is centred, so that it pays nothing for merely going on."""
        if not self.whole:
            # Not squashed, since the far values are the very ones that are new.
            observations = np.floor(BINS * (observations - normalizer.mean) * normalizer.scale)
        cells = (np.nan_to_num(observations @ self.multipliers) % CELLS).astype(int) % CELLS
        np.add.at(self.counts, cells, 1)
        bonus = weight / np.sqrt(self.counts[cells])
        return bonus - bonus.mean()
