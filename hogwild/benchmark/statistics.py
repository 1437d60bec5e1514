"""Compares variants over several tasks, by the measures of Agarwal et al. (2021).

A variant's scores are an array for each task, with one score for each seed.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import stats

from hogwild.evaluation.scores import interquartile_mean

Scores = Sequence[Any]
LEVEL = 0.05
RESAMPLES = 9999


def pooled_iqm(*scores: Any, axis: int = -1) -> Any:
    return interquartile_mean(np.concatenate(scores, axis), axis)


def wins(ours: Any, theirs: Any, axis: int = -1) -> Any:
    """The chance that one of our runs beats one of theirs. A tie counts half."""
    return (
        stats.mannwhitneyu(ours, theirs, axis=axis, method="asymptotic").statistic
        / ours.shape[axis]
        / theirs.shape[axis]
    )


def improvement(*scores: Any, axis: int = -1) -> Any:
    """That chance, in the mean over tasks. It takes our scores, and then theirs."""
    tasks = len(scores) // 2
    return np.mean([wins(*pair, axis) for pair in zip(scores[:tasks], scores[tasks:], strict=True)], 0)


def interval(statistic: Callable[..., Any], scores: Scores) -> list[float] | None:
    """A 95% percentile bootstrap, which draws seeds within each task. One seed says nothing of it."""
    if min(map(len, scores)) < 2:
        return None
    return [*map(float, stats.bootstrap(scores, statistic, method="percentile", rng=0).confidence_interval)]


def luck(ours: Scores, theirs: Scores) -> tuple[float, float]:
    """The chance that two equal variants would be as far apart as these, and as far apart as any could be.

    A bootstrap is too sure of itself with few seeds. This permutation test shuffles runs within tasks, and is not.
    """
    random = np.random.default_rng(0)
    tests = (stats.permutation_test(pair, wins, rng=random) for pair in zip(ours, theirs, strict=True))
    shuffled = np.mean([random.choice(test.null_distribution, RESAMPLES) for test in tests], 0)
    gaps = abs(improvement(*ours, *theirs) - 0.5), 0.5
    found, least = ((1 + np.sum(abs(shuffled - 0.5) >= gap - 1e-9)) / (1 + RESAMPLES) for gap in gaps)
    return float(found), float(least)


def verdict(ours: Scores, theirs: Scores, comparisons: int) -> tuple[str, float]:
    """In words, and as a p-value. The more `comparisons` a study makes, the clearer each must be."""
    p_value, least = luck(ours, theirs) if min(map(len, [*ours, *theirs])) > 1 else (1.0, 1.0)
    if p_value * comparisons <= LEVEL:
        return "better" if improvement(*ours, *theirs) > 0.5 else "worse", p_value
    return "too few seeds to tell" if least * comparisons > LEVEL else "no clear difference", p_value


def against(ours: Scores, theirs: Scores, comparisons: int) -> dict[str, Any]:
    both = [*ours, *theirs]
    found = {
        "probability_of_improvement": float(improvement(*both)),
        "improvement_interval": interval(improvement, both),
    }
    return found | dict(zip(("verdict", "p_value"), verdict(ours, theirs, comparisons), strict=True))


def profile(scores: Scores, levels: np.ndarray) -> np.ndarray:
    """For each level, the share of runs that score more. Each task counts alike."""
    return np.mean([(own[:, None] > levels).mean(0) for own in scores], 0)
