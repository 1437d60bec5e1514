"""Lets a rare, huge reward count for its true size.

Advantages and gradients are scaled by their size in the last hundred updates or so. A reward that comes less often is
then forgotten in between, and the small ones win though they add up to less. So where a run has seen such a reward,
its steps keep one scale.
"""

import math

import numpy as np

from hogwild.config.schema import Config

# Rewards are counted by their distance from the usual one, in a bin for each power of two.
BINS = 128
# Rare means fewer than one step in this many, and huge this many times the largest of the others.
RARITY = 500


def heeds_rare_rewards(config: Config) -> bool:
    """A replay buffer remembers them by itself, and a floor is there to discount them."""
    return config.env.normalize_reward and not config.algorithm.replay and config.shaping.reward_floor is None


def count_sizes(counts: np.ndarray, rewards: np.ndarray, losses_only: bool) -> None:
    """Adds finite rewards to `counts`, whose first bin is for the usual one itself."""
    if len(rewards):
        distances = np.partition(rewards, len(rewards) // 2)[len(rewards) // 2] - rewards
        distances = distances.clip(min=0) if losses_only else distances
        bins = (np.frexp(distances)[1] + BINS // 2).clip(1, BINS - 1) * (distances != 0)
        counts += np.bincount(bins, minlength=BINS)


def rare_size(counts: np.ndarray) -> float:
    """How many times the common rewards a rare, huge one is, or 0 if there is none."""
    at_least = counts[::-1].cumsum()[::-1]
    common, largest = np.count_nonzero(at_least * RARITY > at_least[0]) - 1, np.count_nonzero(at_least) - 1
    return size if common > 0 and (size := 2.0 ** (largest - common)) >= RARITY else 0.0


class SteadyRate:
    """Shrinks the learning rate by as much as the optimizer's scale has fallen below its peak, as AMSGrad would."""

    def __init__(self, decay: float) -> None:
        self.decay, self.scale, self.peak, self.updates = decay, 0.0, 0.0, 0

    def __call__(self, norm: float) -> float:
        """Given the gradient's norm, returns the share of the rate to use."""
        self.updates += 1
        self.scale = self.decay * self.scale + norm**2
        # The first updates are upset by the rewards' new unit, so a peak is forgotten at the pace of the run itself.
        self.peak = max(self.peak * (1 - 1 / self.updates) ** 2, self.scale)
        return math.sqrt(self.scale / (self.peak or 1))
