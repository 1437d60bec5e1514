"""Summary statistics of scores."""

import math
from collections.abc import Sequence
from typing import Any

from hogwild.utils import SPOILT_SCORE

RESAMPLES = 10_000


def _trimmed_mean(scores: Any, axis: int = -1) -> Any:
    from scipy import stats  # which takes half a second to import

    return stats.trim_mean(scores, 0.25, axis)


def interquartile_mean(scores: Sequence[float]) -> float:
    """The mean after dropping the lowest and the highest floor(n / 4) scores."""
    return float(_trimmed_mean(scores))


def bootstrap_interval(scores: Sequence[float]) -> tuple[float, float]:
    """A 95% percentile interval for the interquartile mean. Its seed is fixed, so a report repeats."""
    from scipy import stats

    if len(scores) == 1:
        return scores[0], scores[0]
    low, high = stats.bootstrap(
        [scores], _trimmed_mean, n_resamples=RESAMPLES, method="percentile", rng=0
    ).confidence_interval
    return float(low), float(high)


def mean_interval(scores: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean. Scores that are all equal say nothing of it, and nor does minus infinity."""
    if not vary(scores):
        return None
    mean = math.fsum(scores) / len(scores)
    error = math.sqrt(math.fsum((score - mean) ** 2 for score in scores) / (len(scores) - 1) / len(scores))
    margin = error * _student(len(scores) - 1)
    return mean - margin, mean + margin


def _student(freedom: float) -> float:
    from scipy import special  # far quicker to import than stats

    return float(special.stdtrit(freedom, 0.975))


def vary(scores: Sequence[float]) -> bool:
    """Whether finite scores differ by more than rounding."""
    return len(scores) > 1 and min(scores) > SPOILT_SCORE and not math.isclose(min(scores), max(scores), rel_tol=1e-12)


def difference_interval(first: Sequence[float], second: Sequence[float]) -> tuple[float, float] | None:
    """Welch's 95% interval for the difference of two means, where the scores are not paired."""
    from scipy import stats

    if min(len(first), len(second)) < 2 or not (vary(first) or vary(second)):
        return None
    low, high = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    return float(low), float(high)
