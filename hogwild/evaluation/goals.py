"""One test decides "solved", "better than your rule" and "within its limits".

Each goal turns an episode into a margin, whose true mean must be positive. The evidence is the wealth of a bettor who
stakes on that in every episode. If the goal is in truth missed, that wealth ever grows 1 / level-fold with a chance of
at most `level`, however often it is looked at (Ville's inequality; see Waudby-Smith and Ramdas, arXiv 2010.09686).
"""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild.evaluation.play import Episode, baselines, leads, score
from hogwild.storage.score import NO_OUTLIERS, Evaluation, Outliers

LEVEL = 0.05
# A test may take this many times a goal's least episodes.
MOST_TIMES = 4
# The bettor's wealth is split evenly over these shares, which the worst possible episode would lose. Most are bold,
# since a clear pass is the usual case.
STAKES = np.minimum(np.arange(0.08, 1.6, 0.2), 0.99)


class Verdict(enum.Enum):
    MET = enum.auto()
    UNDECIDED = enum.auto()
    MISSED = enum.auto()


def level_of_attempt(number: int) -> float:
    """A run may test many snapshots. The levels of its attempts 1, 2, 3, ... add up to LEVEL."""
    return LEVEL / (number * (number + 1))


def log_wealths(margins: np.ndarray, worst: float) -> np.ndarray:
    """[stakes, episodes]: the logarithm of what each episode multiplies the wealth by."""
    return np.log1p(np.outer(STAKES, margins) / -worst)


def shows(wealths: np.ndarray, level: float) -> np.ndarray:
    """Whether these logarithms [..., stakes] are evidence enough."""
    return np.logaddexp.reduce(wealths, -1) >= math.log(len(STAKES) / level)


def episodes_to_show(margins: np.ndarray, expected: np.ndarray, worst: float, level: float) -> float:
    """How many that takes in all, if those after these `margins` are like the `expected` ones."""
    more = np.append(0, np.geomspace(1, 1e7, 1500).round())
    wealths = log_wealths(margins, worst).sum(1) + np.outer(more, log_wealths(expected, worst).mean(1))
    return len(margins) + float(more[shows(wealths, level)].min(initial=math.inf))


class Goal:
    name: str
    least_episodes = 1
    outliers: Outliers = NO_OUTLIERS
    """The rare outcomes that the run has seen, which a sample may miss."""

    def margins(self, episodes: Sequence[Episode]) -> np.ndarray:
        raise NotImplementedError

    def worst_margin(self, episodes: Sequence[Episode]) -> float:
        """The lowest that is known to be possible, whether or not these episodes show it."""
        raise NotImplementedError

    def rules_out(self, episodes: Sequence[Episode]) -> bool:
        """Whether something other than the margins makes these episodes miss it."""
        return False

    def report(self, episodes: Sequence[Episode], level: float) -> dict[str, Any]:
        """For a requirement: its `shortfall`, which is 0 if these episodes met it, and whether it is `confirmed`."""
        raise NotImplementedError

    def episodes_needed(self, episodes: Sequence[Episode], level: float, like: Sequence[Episode] = ()) -> float:
        """How many it takes in all to show that it is met, if the next ones are `like` those, or else like these."""
        like = like or episodes
        margins = self.margins(episodes)
        expected = self.margins(like)
        if self.rules_out([*episodes, *like]):
            return math.inf
        worst = min(self.worst_margin(like), margins.min(initial=0), expected.min())
        return max(episodes_to_show(margins, expected, worst, level) if worst else len(episodes), self.least_episodes)

    def is_missed(self, episodes: Sequence[Episode]) -> bool:
        """Whether more episodes are unlikely to show that it is met."""
        return self.episodes_needed(episodes, LEVEL) == math.inf

    def judge(self, episodes: Sequence[Episode], level: float = LEVEL) -> Verdict:
        if self.episodes_needed(episodes, level) <= len(episodes):
            return Verdict.MET
        return Verdict.MISSED if self.is_missed(episodes) else Verdict.UNDECIDED


@dataclass
class Threshold(Goal):
    """The mean return is at least `reward`."""

    reward: float
    least_episodes: int = 1
    outliers: Outliers = NO_OUTLIERS
    lowest: float = math.inf
    """A return that is taken to be possible beside the outliers."""

    def margins(self, episodes: Sequence[Episode]) -> np.ndarray:
        return np.array([episode.reward - self.reward for episode in episodes])

    def worst_margin(self, episodes: Sequence[Episode]) -> float:
        mean = float(np.mean([episode.reward for episode in episodes]))
        return min(mean - self.outliers.loss(mean), self.lowest) - self.reward

    def rules_out(self, episodes: Sequence[Episode]) -> bool:
        played = score(episodes)
        return bool(played.spoilt or played.gains_by_failing)


@dataclass
class Lead(Goal):
    """The mean return is above the baseline's on the same seeds."""

    least_episodes: int = 1
    outliers: Outliers = NO_OUTLIERS

    def _scores(self, episodes: Sequence[Episode]) -> tuple[Evaluation, Evaluation]:
        return score(episodes), score(baselines(episodes))

    def margins(self, episodes: Sequence[Episode]) -> np.ndarray:
        return np.array(leads(episodes))

    def worst_margin(self, episodes: Sequence[Episode]) -> float:
        ours, theirs = self._scores(episodes)
        return ours.mean - theirs.mean - max(self.outliers.loss(ours.mean), self.outliers.gain(theirs.mean))

    def rules_out(self, episodes: Sequence[Episode]) -> bool:
        ours, theirs = self._scores(episodes)
        # An episode that a limit of ours cut has no final return, so stopping early cannot be known to beat it.
        unfinished = any(item.punished and item.baseline and item.baseline.cut for item in episodes)
        return bool(ours.mean <= theirs.mean or theirs.spoilt or unfinished or fails_more(ours, theirs))


def fails_more(first: Evaluation, second: Evaluation) -> bool:
    """Over equally many episodes: by more than chance, or at all if the second never fails."""
    return first.failures > second.failures + 2 * math.sqrt(second.failures)
