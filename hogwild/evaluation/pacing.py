"""When the evaluator takes its next look, so that it leaves the cores and the simulator to training."""

import math
import time

from hogwild.evaluation.runner import EpisodeRunner
from hogwild.utils import usable_cores

LEAST_REST_SECONDS, STEERING_REST_SECONDS, STALE = 0.5, 0.1, 2
# A run is promising once it has come this far from its worst score towards the threshold.
PROMISING = 0.8
PROMISING_BOOST = 4


class Pacing:
    def __init__(self, runner: EpisodeRunner) -> None:
        self.runner, self.shared, self.config = runner, runner.shared, runner.job.config
        self.share = min(self.config.eval.cpu_share * usable_cores(), 1.0)
        self.judged_steps, self.latest_mean, self.cost = -1, -math.inf, 0.0
        """Of the last look. Its cost is in seconds."""
        self.rank_after = 0.0

    def is_due(self, rested: float, threshold: float | None) -> bool:
        """`threshold` is one that is still to be reached."""
        settings, frames = self.config.eval, self.shared.frames
        if self.shared.budget_spent:  # the last weights get the fuller, final evaluation
            return False
        if settings.interval_frames:
            return self.shared.held
        if frames <= max(self.judged_steps, self.config.env.warmup_steps):
            return False
        share = self.share * (PROMISING_BOOST if threshold is not None and self._promising(threshold) else 1)
        least = STEERING_REST_SECONDS if self.config.limit_count else LEAST_REST_SECONDS
        within_time = rested >= max(self.cost * (1 / share - 1), least)
        if not settings.step_share:
            return within_time
        within_steps = self.shared.cells.eval_frames.sum() - self.runner.random_frames <= settings.step_share * frames
        # However dear a look is, the last one must not get so old that it says nothing of the run.
        stale = frames >= STALE * self.judged_steps > 0
        return stale or (within_steps and (within_time or self.runner.slow))

    def _promising(self, threshold: float) -> bool:
        recent, worst = self.shared.recent_return, min(self.runner.worst, threshold)
        return max(self.latest_mean, -math.inf if recent is None else recent) >= worst + PROMISING * (threshold - worst)

    @property
    def may_rank(self) -> bool:
        """Early on, each snapshot beats the last. Ranking them all would cost more than looking does."""
        return bool(self.config.eval.interval_frames) or time.monotonic() >= self.rank_after

    def ranked_since(self, began: float, promising: bool = False) -> None:
        now = time.monotonic()
        self.rank_after = now + (now - began) / (self.share * (PROMISING_BOOST if promising else 1))
