"""The statistics of the solve protocol: when greedy scores are enough to say "solved", and when to give up."""

import enum
import math
from collections.abc import Sequence

import numpy as np

from hogwild.envs.outliers import NO_OUTLIERS, Outliers
from hogwild.storage.comparison import mean_of
from hogwild.storage.score import Evaluation

# The rounds of a confirmation, as shares of eval.solved_episodes. It ends at the first clear verdict.
ROUNDS = (1, 0.25, 0.25, 0.5, 1, 1)


class Verdict(enum.Enum):
    SOLVED = enum.auto()
    UNSURE = enum.auto()
    FAILED = enum.auto()


def margin(rewards: Sequence[float], worst: float, episodes: int) -> float:
    """Two standard errors of a mean over `episodes`, as if one more of them had scored `worst`.

    A sample without a single fall says little about rare falls, and its own spread would hide them.
    """
    unseen = max(float(np.mean(rewards)) - worst, 0.0)
    return 2 * math.sqrt(float(np.var(rewards)) / episodes + (unseen / episodes) ** 2)


def judge(
    rewards: Sequence[float], threshold: float, worst: float, last_round: bool, outliers: Outliers = NO_OUTLIERS
) -> Verdict:
    """Judge a complete set of episodes. `worst` is the lowest greedy score that the run has seen."""
    mean = mean_of(Evaluation.of(list(rewards)), outliers)
    if mean.value < threshold:
        return Verdict.FAILED
    # The interval that the run closes with must agree with the word.
    clear = min(mean.interval or [mean.value]) >= threshold
    if clear and (last_round or mean.value - threshold >= margin(rewards, worst, len(rewards))):
        return Verdict.SOLVED
    return Verdict.FAILED if last_round else Verdict.UNSURE


def hopeless(rewards: Sequence[float], threshold: float, episodes: int, typical_best: float) -> bool:
    """Whether the mean would miss the threshold even if all remaining episodes scored `typical_best`."""
    return sum(rewards) + (episodes - len(rewards)) * max(typical_best, *rewards) < episodes * threshold
