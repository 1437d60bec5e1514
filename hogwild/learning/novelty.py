"""A count-based bonus (Strehl and Littman, 2008), which leads a policy on until it finds a sparse reward."""

import numpy as np

CELLS = 2**20


class Novelty:
    """Each worker counts for itself, by a hash of the observation. The counts are not saved."""

    def __init__(self, size: int, weight: float) -> None:
        self.weight, self.counts = weight, np.zeros(CELLS, np.float32)
        self.multipliers = np.random.default_rng(0).integers(CELLS, size=size).astype(float)

    def bonus(self, observations: np.ndarray) -> np.ndarray:
        """For encoded observations [T, B, D]. It is centred, so that it pays nothing for merely going on."""
        cells = (np.nan_to_num(observations @ self.multipliers) % CELLS).astype(int) % CELLS
        np.add.at(self.counts, cells, 1)
        bonus = self.weight / np.sqrt(self.counts[cells])
        return bonus - bonus.mean()
