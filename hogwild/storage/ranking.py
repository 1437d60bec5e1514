"""Which of two scores is the better, given that each has an error."""

import math

from hogwild.storage.checkpoint import Evaluation

# Standard errors by which one score must lead for more episodes to be pointless.
CLEAR_LEAD = 3.0
# With fewer episodes than this, a score's own spread may hide its rare failures.
SOUND_EPISODES = 20


def by_limits(first: Evaluation, second: Evaluation) -> int:
    """1 if the first keeps its limits better, or has shown more surely that it does; -1 for the second; else 0."""
    ours, theirs = ((-item.shortfall, item.limits_confirmed) for item in (first, second))
    return (ours > theirs) - (ours < theirs)


def lead(first: Evaluation, second: Evaluation) -> float:
    """How many standard errors the first is ahead. Limits come before rewards, and finite rewards before others."""
    if order := by_limits(first, second):
        return order * math.inf
    if first.spoilt or second.spoilt:
        gap = second.spoilt / second.episodes - first.spoilt / first.episodes
        if first.spoilt and second.spoilt and abs(gap) < 0.25:
            gap = (first.finite_mean or 0) - (second.finite_mean or 0)
        return math.copysign(math.inf, gap)
    widest = max(first.std, second.std)
    variance = sum((s.std if s.episodes >= SOUND_EPISODES else widest) ** 2 / s.episodes for s in (first, second))
    gap = first.mean - second.mean
    return gap / math.sqrt(variance) if variance else math.copysign(math.inf, gap)


def settled(first: Evaluation, second: Evaluation) -> bool:
    return abs(lead(first, second)) >= CLEAR_LEAD


def displaces(new: Evaluation, old: Evaluation) -> bool:
    """Whether the evidence is enough to replace a model. Only an exact tie goes to the new one."""
    if new.episodes < min(old.episodes, SOUND_EPISODES) and not (new.spoilt or old.spoilt or by_limits(new, old)):
        # A few episodes must stay ahead even if the next one is a failure.
        failure = old.mean - max(abs(old.mean), CLEAR_LEAD * old.std)
        if (new.mean * new.episodes + failure) / (new.episodes + 1) < old.mean:
            return False
    return lead(new, old) >= 1
