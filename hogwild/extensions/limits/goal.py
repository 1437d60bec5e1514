"""A limit as a goal."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hogwild.evaluation.goals import LEVEL, Goal, Verdict, episodes_to_show, log_wealths, shows
from hogwild.evaluation.play import Episode
from hogwild.evaluation.summary import WORST
from hogwild.extensions.limits import Settings
from hogwild.extensions.limits.limit import Limit


def least_episodes(share: float) -> int:
    """If all of them keep the limit."""
    return int(episodes_to_show(np.zeros(0), np.array([1 - share]), -share, LEVEL))


def least_share(kept: np.ndarray, level: float) -> float:
    """The largest share of all episodes that these show to keep a limit."""
    shown = 0.0
    too_large = 1.0
    for _ in range(20):
        share = (shown + too_large) / 2
        shown, too_large = (
            (share, too_large) if shows(log_wealths(kept - share, -share).sum(1), level) else (shown, share)
        )
    return shown


class KeptLimit(Goal):
    """A limit on every step must hold in a share of the episodes. Any other must hold in their mean."""

    def __init__(self, limit: Limit) -> None:
        self.limit = limit
        self.name = limit.text
        # A mean needs as many as the usual share, so that any outcome of one episode in a hundred will be among them.
        self.least_episodes = least_episodes(limit.share or Settings().share)

    def values(self, episodes: Sequence[Episode]) -> np.ndarray:
        return np.array([episode.measures[self.name] for episode in episodes], float)

    def excesses(self, episodes: Sequence[Episode]) -> np.ndarray:
        """How far each episode's value lay beyond the bound."""
        return self.limit.sign * (self.values(episodes) - self.limit.bound)

    def margins(self, episodes: Sequence[Episode]) -> np.ndarray:
        excesses = self.excesses(episodes)
        return -excesses if self.limit.share is None else (excesses <= 0) - self.limit.share

    def worst_margin(self, episodes: Sequence[Episode]) -> float:
        if self.limit.share:
            return -self.limit.share
        mean = float(self.values(episodes).mean())
        return float(self.margins(episodes).mean()) - (
            self.outliers.gain if self.limit.sign > 0 else self.outliers.loss
        )(mean)

    def is_missed(self, episodes: Sequence[Episode]) -> bool:
        """Whether more episodes are unlikely to confirm it. One early breach may be bad luck."""
        excesses = self.excesses(episodes)
        if self.limit.share is None:
            return bool(excesses.mean() > excesses.std() / math.sqrt(len(episodes)))
        return bool((excesses > 0).sum() > max((1 - self.limit.share) * len(episodes), 1))

    def report(self, episodes: Sequence[Episode], level: float) -> dict[str, Any]:
        limit = self.limit
        values = self.values(episodes)
        excesses = self.excesses(episodes)
        share = float((excesses <= 0).mean())
        size = max(float(excesses.mean()) / limit.scale, 0)
        missing = 0 if limit.share is None else limit.share - share
        shortfall = size if limit.share is None else (missing + size) * (missing > 1e-12)
        worst = np.argsort(-excesses, kind="stable")[:WORST].tolist()
        return {
            "share": share,
            "least_share": least_share(excesses <= 0, level),
            "needed_share": limit.share,
            "bound": limit.bound,
            "worst": float(values[worst[0]]),
            "mean": float(values.mean()),
            "episodes": len(episodes),
            "kept": not shortfall,
            "confirmed": not shortfall and self.judge(episodes, level) == Verdict.MET,
            "shortfall": shortfall,
            "worst_seeds": [episodes[index].seed for index in worst],
        }
