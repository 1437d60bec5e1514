"""A count-based bonus (Strehl and Littman, 2008), which leads a policy on until it finds a sparse reward."""

import numpy as np

from hogwild.algorithms.algorithm import Controls
from hogwild.algorithms.collector import Steps
from hogwild.extension import Extension

CELLS = 1_048_576
# Values that are not whole numbers are counted in bins, this many to a standard deviation.
BINS = 3


class Novelty(Extension):
    """Each worker counts for itself, by a hash of the observation. The counts are not saved."""

    counts: np.ndarray | None = None

    def adjust(self, controls: Controls) -> None:
        self.weight = self.settings.novelty * (1 - controls.progress) ** 3

    def change_scaled_rewards(self, steps: Steps) -> None:
        """The bonus is centred, so that it pays nothing for merely going on."""
        if not (steps.statistics and steps.statistics["returns"].count):  # before which the bins have no scale
            return
        if self.counts is None:
            self.counts = np.zeros(CELLS, np.float32)
        reached = np.array(steps.next_observations)
        codec = steps.algorithm.policy.observations
        if not all(np.issubdtype(part.leaf.dtype, np.integer) for part in codec.parts):
            # They are not squashed, since the far values are the very ones that are new.
            reached = np.floor(BINS * (reached - steps.normalizer.mean) * steps.normalizer.scale)
        multipliers = np.random.default_rng(0).integers(CELLS, size=codec.size).astype(float)
        cells = (np.nan_to_num(reached @ multipliers) % CELLS).astype(int) % CELLS
        np.add.at(self.counts, cells, 1)
        bonus = self.weight / np.sqrt(self.counts[cells])
        steps.rewards = steps.rewards + bonus - bonus.mean()
