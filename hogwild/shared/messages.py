"""What child processes report to the supervisor."""

from dataclasses import dataclass, field
from typing import Any

from hogwild.storage.score import Evaluation

SQUARED_REWARD = "squared_reward"
"""Tallied only so that the spread of the training returns can be recorded."""


@dataclass
class Tally:
    """Sums and counts of metrics, so that means over any interval come out right."""

    sums: dict[str, tuple[float, int]]


@dataclass
class Evaluated:
    """A snapshot was played."""

    evaluation: Evaluation
    metrics: dict[str, float]


@dataclass
class FinalScore:
    """The best model's score on episodes that did not choose it. A later one includes the episodes of the earlier."""

    mean_reward: float
    std_reward: float
    interval: tuple[float, float] | None
    episodes: int
    capped_episodes: int
    steps: int
    """Those that the model had been trained for."""
    baseline: dict[str, Any] | None = None
    requirements: dict[str, dict[str, Any]] = field(default_factory=dict)
    failures: int = 0
    gains_by_failing: bool = False


@dataclass
class Notice:
    text: str
    warning: bool = False
    once: bool = False
    """A warning that a replacement would only repeat."""
