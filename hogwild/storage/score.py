"""A model's score as its file holds it, the interval of one score, and the one comparison of two."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hogwild.utils import SPOILT_SCORE

RETURN = "return"
# Standard errors by which one score must lead for more episodes to be pointless.
CLEAR_LEAD = 3.0
# No comparison rests on fewer episodes than the first, or takes more than the last. With fewer than the second, a
# score's own spread may hide its rare failures.
LEAST_EPISODES = 4
SOUND_EPISODES = 20
MOST_EPISODES = 2000
# An outlier adds this much of its size / n to the error. A 95% interval then allows for 3 of them in a sample of n
# that holds none, as the binomial bound does.
OUTLIER_WEIGHT = 1.5


class Outliers(NamedTuple):
    """Outcomes that stood far apart from those around them. A beginner's poor episodes are alike, and so are none."""

    low: float = math.inf
    high: float = -math.inf
    """The totals of whole episodes."""
    drop: float = 0.0
    jump: float = 0.0
    """How far a single step of a long episode lay below, and above, the usual one."""

    def merge(self, other: "Outliers") -> "Outliers":
        return Outliers(min(self.low, other.low), *map(max, self[1:], other[1:]))

    def loss(self, mean: float) -> float:
        """How far below `mean` one episode may end."""
        return max(mean - self.low, self.drop)

    def gain(self, mean: float) -> float:
        return max(self.high - mean, self.jump)


NO_OUTLIERS = Outliers()


@dataclass
class Evaluation:
    """Greedy scores of exactly the weights and statistics that they are stored with."""

    mean: float
    std: float
    episodes: int
    solved: bool = False
    spoilt: int = 0
    """The episodes with a reward that was not finite. With any, the mean is SPOILT_SCORE."""
    capped: int = 0
    """The episodes that were cut at a length limit of ours, before the environment ended them."""
    lead: list[float] = field(default_factory=list)
    """The mean, the deviation and the episodes of its lead on the baseline, seed by seed."""
    requirements: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each limit, a report that has its `shortfall` and whether it is `confirmed`."""
    failures: int = 0
    failed_mean: float = 0.0
    """The episodes that ended in a declared failure, and their mean return."""
    punished: int = 0
    """Those that ended by themselves, with a negative reward. This only ever chooses words."""
    length: float = 0.0
    """The episodes' mean."""
    rewards: dict[tuple[int, bytes], float] = field(default_factory=dict, compare=False, repr=False)
    """Each return by its episode's seed and start, to pair it with another policy's. These are not saved."""

    @classmethod
    def of(cls, rewards: list[float]) -> "Evaluation":
        sound = [reward for reward in rewards if reward > SPOILT_SCORE]
        spread = float(np.std(sound, ddof=1)) if len(set(sound)) > 1 else 0.0
        if spoilt := len(rewards) - len(sound):
            return cls(SPOILT_SCORE, spread, len(rewards), False, spoilt)
        return cls(float(np.mean(rewards) if spread else rewards[0]), spread, len(rewards))

    @property
    def sound_mean(self) -> float:
        """Of the episodes that did not fail. There must be some."""
        return (self.mean * self.episodes - self.failed_mean * self.failures) / (self.episodes - self.failures)

    @property
    def gains_by_failing(self) -> bool:
        """Whether its failures cost less than its other episodes, or there are no others."""
        return self.failed_mean < 0 and (self.failures == self.episodes or self.failed_mean > self.sound_mean)

    @property
    def shortfall(self) -> float:
        """0 if these episodes met all requirements."""
        return sum(report["shortfall"] for report in self.requirements.values())

    @property
    def confirmed(self) -> bool:
        return all(report["confirmed"] for report in self.requirements.values())


class Estimate(NamedTuple):
    """Of a mean, or of the difference between two."""

    value: float
    error: float = 0.0
    """The standard error."""
    episodes: int = 0
    may_lose: float = 0.0
    may_gain: float = 0.0
    """How far one more episode would move it, down or up, if that were an outlier."""

    def _error(self, outlier: float) -> float:
        return math.hypot(self.error, OUTLIER_WEIGHT * outlier)

    @property
    def errors(self) -> float:
        """How many standard errors it lies from 0. An exact tie counts as a lead."""
        error = self._error(self.may_lose if self.value >= 0 else self.may_gain)
        return self.value / error if error else math.copysign(math.inf, self.value)

    @property
    def settled(self) -> bool:
        return abs(self.errors) >= CLEAR_LEAD

    @property
    def may_be_positive(self) -> bool:
        """Whether it is, or one outlier of a size that the episodes do not show would make it so."""
        return self.value + max(self.may_gain - self.error, 0) >= 0

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval, widened for outliers."""
        from scipy import special  # far quicker to import than stats

        if self.episodes < 2 or not math.isfinite(self.value):
            return None
        width = float(special.stdtrit(self.episodes - 1, 0.975))
        return self.value - width * self._error(self.may_lose), self.value + width * self._error(self.may_gain)


def mean_of(score: Evaluation, outliers: Outliers = NO_OUTLIERS) -> Estimate:
    if score.spoilt:
        return Estimate(-math.inf)
    count = score.episodes
    unseen = outliers.loss(score.mean) / count, outliers.gain(score.mean) / count
    return Estimate(score.mean, score.std / math.sqrt(count), count, *unseen)


def difference(first: Evaluation, second: Evaluation, outliers: Outliers = NO_OUTLIERS) -> Estimate:
    """Of the mean returns. Episodes on the same seeds share their luck, which is then taken out."""
    leads = [reward - second.rewards[key] for key, reward in first.rewards.items() if key in second.rewards]
    if len(leads) == first.episodes == second.episodes:
        lead = mean_of(Evaluation.of(leads))
    else:
        widest = max(first.std, second.std)
        variances = [
            (item.std if item.episodes >= SOUND_EPISODES else widest) ** 2 / item.episodes for item in (first, second)
        ]
        lead = Estimate(first.mean - second.mean, math.sqrt(sum(variances)), min(first.episodes, second.episodes))
    ours = mean_of(first, outliers)
    theirs = mean_of(second, outliers)
    return lead._replace(may_lose=ours.may_lose + theirs.may_gain, may_gain=ours.may_gain + theirs.may_lose)


def _failure_charge(score: Evaluation, other: Evaluation) -> float:
    """What to add to its mean, so that ending the costs by a declared failure gains nothing."""
    if sound := [item.sound_mean for item in (score, other) if item.failures < item.episodes]:
        failure = 2 * min(sound)  # as if it had paid a whole episode's costs twice
        return min(failure - score.failed_mean, 0) * score.failures / score.episodes * (score.failed_mean < 0)
    return min(score.mean, 0) * max(other.length / score.length - 1, 0)


def compare(first: Evaluation, second: Evaluation, outliers: Outliers = NO_OUTLIERS, hopeful: bool = False) -> Estimate:
    """How far the first is ahead. Requirements come before all else, and then finite rewards.

    `hopeful` supposes that more episodes would confirm the requirements that each has met so far.
    """
    ours, theirs = ((-score.shortfall, hopeful or score.confirmed) for score in (first, second))
    if ours != theirs:
        return Estimate(math.inf if ours > theirs else -math.inf)
    if first.spoilt or second.spoilt:
        gap = second.spoilt / second.episodes - first.spoilt / first.episodes
        return Estimate(math.copysign(math.inf, gap))
    lead = difference(first, second, outliers)
    return lead._replace(value=lead.value + _failure_charge(first, second) - _failure_charge(second, first))


def displaces(new: Evaluation, old: Evaluation, outliers: Outliers = NO_OUTLIERS) -> bool:
    """Whether the evidence is enough to replace a model. Only an exact tie goes to the new one."""
    lead = compare(new, old, outliers)
    if old.episodes < SOUND_EPISODES <= new.episodes:  # the old score may be luck
        return lead.errors > -CLEAR_LEAD
    # A few episodes must stay ahead even if the next one is a disaster.
    few = new.episodes < min(old.episodes, SOUND_EPISODES)
    disaster = max(abs(old.mean), CLEAR_LEAD * old.std)
    return lead.errors >= 1 and not (few and lead.value * new.episodes < disaster)
