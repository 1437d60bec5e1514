"""Summary statistics of scores."""

from collections.abc import Sequence

import numpy as np


def interquartile_mean(scores: Sequence[float]) -> float:
    """The mean after dropping the lowest and the highest floor(n / 4) scores."""
    cut = len(scores) // 4
    return float(np.sort(scores)[cut : len(scores) - cut].mean())
