"""Summary statistics of scores."""

from collections.abc import Sequence
from typing import Any

from hogwild.storage.score import Evaluation, mean_of


def mean_interval(scores: Sequence[float]) -> tuple[float, float] | None:
    """The 95% interval for the mean. Scores that are all equal say nothing of it."""
    estimate = mean_of(Evaluation.of(list(scores))) if scores else None
    return estimate.interval if estimate and estimate.error else None


def interquartile_mean(scores: Any, axis: int = -1) -> Any:
    """The mean after dropping the lowest and the highest floor(n / 4) scores."""
    from scipy import stats  # which takes half a second to import

    return stats.trim_mean(scores, 0.25, axis)


def bootstrap_interval(scores: Sequence[float]) -> tuple[float, float]:
    """A 95% percentile interval for the interquartile mean. Its seed is fixed, so a report repeats."""
    from scipy import stats

    return stats.bootstrap([scores], interquartile_mean, method="percentile", rng=0).confidence_interval
