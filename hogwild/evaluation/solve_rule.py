"""The statistics of the solve protocol: when greedy scores are enough to say "solved", and when to give up."""

import enum
import math
from collections.abc import Sequence

import numpy as np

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


def judge(rewards: Sequence[float], threshold: float, worst: float, last_round: bool) -> Verdict:
    """Judge a complete set of episodes. `worst` is the lowest score that the run has seen."""
    lead = float(np.mean(rewards)) - threshold
    if lead < 0:
        return Verdict.FAILED
    if lead >= margin(rewards, worst, len(rewards)):
        return Verdict.SOLVED
    if not last_round:
        return Verdict.UNSURE
    # The threshold may be the highest score possible, so after this many episodes their own spread decides.
    return Verdict.SOLVED if lead >= float(np.std(rewards)) / math.sqrt(len(rewards)) else Verdict.FAILED


def hopeless(rewards: Sequence[float], threshold: float, episodes: int, typical_best: float) -> bool:
    """Whether the mean would miss the threshold even if all remaining episodes scored `typical_best`."""
    return sum(rewards) + (episodes - len(rewards)) * max(typical_best, *rewards) < episodes * threshold
