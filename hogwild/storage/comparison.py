"""The one comparison of two policies' scores, and the interval of one score."""

import dataclasses
import math
from typing import NamedTuple

from hogwild.envs.outliers import NO_OUTLIERS, Outliers
from hogwild.storage.score import Evaluation

# Standard errors by which one score must lead for more episodes to be pointless.
CLEAR_LEAD = 3.0
# With fewer episodes than this, a score's own spread may hide its rare failures.
SOUND_EPISODES = 20
# An outlier adds this much of its size / n to the error. A 95% interval then allows for 3 of them in a sample of n
# that holds none, as the binomial bound does.
OUTLIER_WEIGHT = 1.5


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


def _unpaired(first: Evaluation, second: Evaluation) -> Estimate:
    widest = max(first.std, second.std)
    variance = sum((s.std if s.episodes >= SOUND_EPISODES else widest) ** 2 / s.episodes for s in (first, second))
    return Estimate(first.mean - second.mean, math.sqrt(variance), min(first.episodes, second.episodes))


def _allowing_for(outliers: Outliers, difference: Estimate, first: Evaluation, second: Evaluation) -> Estimate:
    ours, theirs = mean_of(first, outliers), mean_of(second, outliers)
    return difference._replace(may_lose=ours.may_lose + theirs.may_gain, may_gain=ours.may_gain + theirs.may_lose)


def difference(first: Evaluation, second: Evaluation, outliers: Outliers = NO_OUTLIERS) -> Estimate:
    """Of the mean returns. Episodes on the same seeds share their luck, so it is taken out where that helps."""
    estimates = []
    if leads := [reward - second.rewards[key] for key, reward in first.rewards.items() if key in second.rewards]:
        paired = mean_of(Evaluation.of(leads))
        if len(leads) == first.episodes == second.episodes:
            return _allowing_for(outliers, paired, first, second)
        estimates += [paired] * (len(leads) > 3)
    if first.lead and second.lead:
        estimates.append(_unpaired(first.as_lead, second.as_lead))
    sharpest = min(_unpaired(first, second), *estimates or [Estimate(0, math.inf)], key=lambda item: item.error)
    return _allowing_for(outliers, sharpest, first, second)


def _beside(score: Evaluation, other: Evaluation) -> Evaluation:
    """Endings that seemed to be the task's own are failures, once another policy is seen to outlast them."""
    outlasted = score.punished == score.episodes and other.punished < other.episodes and other.length > score.length
    return dataclasses.replace(score, failures=score.episodes, failed_mean=score.mean) if outlasted else score


def _failure_charges(first: Evaluation, second: Evaluation) -> list[float]:
    """What to add to each mean, so that ending the costs by failing gains nothing."""
    pair = _beside(first, second), _beside(second, first)
    if sound := [score.sound_mean for score in pair if score.failures < score.episodes]:
        failure = 2 * min(sound)  # as if it had paid a whole episode's costs twice
        return [min(failure - s.failed_mean, 0) * s.failures / s.episodes * (s.failed_mean < 0) for s in pair]
    longest = max(score.length for score in pair)
    return [min(score.mean, 0) * (longest / score.length - 1) for score in pair]


def compare(first: Evaluation, second: Evaluation, outliers: Outliers = NO_OUTLIERS) -> Estimate:
    """How far the first is ahead. Limits come before all else, and then finite rewards, so those lead by infinity."""
    ours, theirs = ((-score.shortfall, score.limits_confirmed) for score in (first, second))
    if ours != theirs:
        return Estimate(math.inf if ours > theirs else -math.inf)
    if first.spoilt or second.spoilt:
        gap = second.spoilt / second.episodes - first.spoilt / first.episodes
        if first.spoilt and second.spoilt and abs(gap) < 0.25:
            gap = (first.finite_mean or 0) - (second.finite_mean or 0)
        return Estimate(math.copysign(math.inf, gap))
    lead, (our_charge, their_charge) = difference(first, second, outliers), _failure_charges(first, second)
    return lead._replace(value=lead.value + our_charge - their_charge)


def fails_more(first: Evaluation, second: Evaluation) -> bool:
    """Over equally many episodes: by more than chance, or at all if the second never fails."""
    return first.failures > second.failures + 2 * math.sqrt(second.failures)


def displaces(new: Evaluation, old: Evaluation, outliers: Outliers = NO_OUTLIERS) -> bool:
    """Whether the evidence is enough to replace a model. Only an exact tie goes to the new one."""
    lead = compare(new, old, outliers)
    # A few episodes must stay ahead even if the next one is a disaster.
    few, disaster = new.episodes < min(old.episodes, SOUND_EPISODES), max(abs(old.mean), CLEAR_LEAD * old.std)
    return lead.errors >= 1 and not (few and lead.value * new.episodes < disaster)
