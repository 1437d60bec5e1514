"""What child processes report to the supervisor."""

from dataclasses import dataclass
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

    score: Evaluation
    interval: tuple[float, float] | None
    steps: int
    """Those that the model had been trained for."""
    baseline: dict[str, Any] | None = None

    def summary(self) -> dict[str, Any]:
        """As summary.json has it."""
        score = self.score
        return {
            "mean_reward": score.mean,
            "std_reward": score.std,
            "interval": self.interval and list(self.interval),
            "episodes": score.episodes,
            "capped_episodes": score.capped,
            "steps": self.steps,
            "failures": score.failures,
        }


@dataclass
class Notice:
    text: str
    warning: bool = False
    once: bool = False
    """A warning that a replacement would only repeat."""
