"""Summary statistics of scores."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 10_000


def _trimmed_means(samples: np.ndarray) -> np.ndarray:
    count = samples.shape[-1]
    return np.sort(samples)[..., count // 4 : count - count // 4].mean(-1)


def interquartile_mean(scores: Sequence[float]) -> float:
    """The mean after dropping the lowest and the highest floor(n / 4) scores."""
    return float(_trimmed_means(np.array(scores)))


def bootstrap_interval(scores: Sequence[float]) -> tuple[float, float]:
    """A 95% percentile interval for the interquartile mean. Its seed is fixed, so a report repeats."""
    resamples = np.random.default_rng(0).choice(scores, (RESAMPLES, len(scores)))
    low, high = np.percentile(_trimmed_means(resamples), [2.5, 97.5])
    return float(low), float(high)
