"""A model's score, as its file holds it."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hogwild.envs.limit_scores import LimitScore
from hogwild.utils import SPOILT_SCORE


@dataclass
class Evaluation:
    """Greedy scores of exactly the weights and statistics that they are stored with."""

    mean: float
    std: float
    episodes: int
    solved: bool = False
    spoilt: int = 0
    """The episodes with a reward that was not finite. With any, the mean is SPOILT_SCORE."""
    finite_mean: float | None = None
    """With spoilt episodes, the mean that leaves such rewards out. It only ranks one such score against another."""
    capped: int = 0
    """The episodes that were cut at a length limit of ours, before the environment ended them."""
    lead: list[float] = field(default_factory=list)
    """The mean, the deviation and the episodes of its lead on the baseline, seed by seed."""
    limits: dict[str, LimitScore] = field(default_factory=dict)
    failures: int = 0
    failed_mean: float = 0.0
    """The episodes that ended in failure, and their mean return."""
    punished: int = 0
    """Those that ended with a punishment. That is a failure only if it is known to have come early."""
    length: float = 0.0
    """The episodes' mean."""
    rewards: dict[tuple[int, bytes], float] = field(default_factory=dict, compare=False, repr=False)
    """Each return by its episode's seed and start, to pair it with another policy's. These are not saved."""

    def __post_init__(self) -> None:
        self.limits = {key: LimitScore(**item) if isinstance(item, dict) else item for key, item in self.limits.items()}

    @property
    def figures(self) -> list[float]:
        return [self.mean, self.std, self.episodes]

    @property
    def as_lead(self) -> "Evaluation":
        """The score less the baseline's, which takes away the luck that both had."""
        return Evaluation(self.lead[0], self.lead[1], int(self.lead[2]))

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
        """0 if these episodes kept all limits."""
        return sum(item.shortfall for item in self.limits.values())

    @property
    def limits_undecided(self) -> bool:
        return not (self.limits_confirmed or any(item.hopeless for item in self.limits.values()))

    @property
    def limits_confirmed(self) -> bool:
        return all(item.confirmed for item in self.limits.values())

    @classmethod
    def of(cls, rewards: list[float], solved: bool = False, finite_rewards: list[float] | None = None) -> "Evaluation":
        sound = [reward for reward in rewards if reward > SPOILT_SCORE]
        spread = float(np.std(sound, ddof=1)) if len(set(sound)) > 1 else 0.0
        if spoilt := len(rewards) - len(sound):
            finite_mean = float(np.mean(finite_rewards or sound or [0]))
            return cls(SPOILT_SCORE, spread, len(rewards), False, spoilt, finite_mean)
        return cls(float(np.mean(rewards) if spread else rewards[0]), spread, len(rewards), solved)

    def merge(self, other: "Evaluation") -> "Evaluation":
        """The score over both sets of episodes."""
        count, pair = self.episodes + other.episodes, (self, other)
        means = [item.mean if item.finite_mean is None else item.finite_mean for item in pair]
        mean = means[0] + (means[1] - means[0]) * other.episodes / count
        squares = sum(
            (s.episodes - 1) * s.std**2 + s.episodes * (m - mean) ** 2 for s, m in zip(pair, means, strict=True)
        )
        both = Evaluation(mean, math.sqrt(squares / (count - 1)), count, capped=self.capped + other.capped)
        both.limits = {key: item.merge(other.limits[key]) for key, item in self.limits.items() if key in other.limits}
        if spoilt := self.spoilt + other.spoilt:
            return dataclasses.replace(both, mean=SPOILT_SCORE, spoilt=spoilt, finite_mean=mean)
        both.lead = self.as_lead.merge(other.as_lead).figures if self.lead and other.lead else self.lead or other.lead
        both.failures, both.rewards = self.failures + other.failures, self.rewards | other.rewards
        both.punished = self.punished + other.punished
        both.failed_mean = sum(item.failed_mean * item.failures for item in pair) / max(both.failures, 1)
        both.length = sum(item.length * item.episodes for item in pair) / count
        return both

    def to_data(self) -> dict[str, Any]:
        data = dataclasses.asdict(dataclasses.replace(self, rewards={}))
        return {key: value for key, value in data.items() if key != "rewards"}
