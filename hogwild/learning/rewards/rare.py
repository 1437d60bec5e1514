"""Lets a rare, huge reward count for its true size.

Advantages and gradients are scaled by their size in the last hundred updates or so. A reward that comes less often is
then forgotten in between, and the small ones win though they add up to less. So where a run has seen such a reward,
its steps keep one scale.
"""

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
