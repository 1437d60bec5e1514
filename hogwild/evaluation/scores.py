"""Summary statistics of scores."""

from collections.abc import Sequence
from typing import Any

from hogwild.storage.score import Evaluation, mean_of


def mean_interval(scores: Sequence[float]) -> tuple[float, float] | None:
    """The 95% interval for the mean. Scores that are all equal say nothing of it."""
    estimate = mean_of(Evaluation.of(list(scores))) if scores else None
    return estimate.interval if estimate and estimate.error else None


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
    low, high = stats.bootstrap([scores], _trimmed_mean, method="percentile", rng=0).confidence_interval
    return float(low), float(high)
