"""Decides which snapshots are worth confirming as solved, and confirms them on fresh episodes."""

import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hogwild.envs.limit_scores import LEVEL, episodes_to_confirm, level_of_attempt
from hogwild.envs.outliers import NO_OUTLIERS, Outliers
from hogwild.envs.task_id import TaskId
from hogwild.evaluation import solve_rule
from hogwild.evaluation.episodes import Episode, score
from hogwild.evaluation.runner import EpisodeRunner
from hogwild.evaluation.solve_rule import Verdict
from hogwild.shared.messages import Notice
from hogwild.shared.state import Phase
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.comparison import compare, fails_more
from hogwild.storage.score import Evaluation
from hogwild.utils import format_cut, format_score

# A snapshot that only just passes the screen is costly to confirm, and a better one usually follows. So such
# snapshots are passed over until the run is `eval.patience` times as long as when the first was seen.
# Until then a screen must lead by this many margins, and a confirmation is dropped if it falls below that many.
CLEAR_MARGINS, LOST_MARGINS = 1.4, 0.6
# A run may try many snapshots, so a lead on the baseline needs more than the usual two standard errors.
LEAD_ERRORS = 3.2
# A close call gets up to this many times the least number of episodes.
MOST_TIMES = 4
# A loss is a mere mistake unless it is this many times the lead on random play.
MISTAKE_TIMES = 10


class Confirmed(NamedTuple):
    episodes: list[Episode]
    evaluation: Evaluation
    complete: bool
    """Whether the last round was played to its end. If not, its short episodes are too many for a fair sample."""


class SolveSearch:
    def __init__(self, runner: EpisodeRunner, send: Callable[[object], None]) -> None:
        self.runner, self.shared, self.send, self.config = runner, runner.shared, send, runner.job.config
        seeking = self.config.eval.stop_when_solved or self.config.eval.check_solved
        self.threshold = self.config.eval.solved_reward if seeking else None
        self.marginal_since = math.inf
        self.shared.cells.confirmed[:] = 0

    def worth_confirming(self, snapshot: Checkpoint, episodes: list[Episode], bar: float, last: bool) -> bool:
        rewards = [episode.reward for episode in episodes]
        lead = float(np.mean(rewards)) - bar
        if lead < 0 or not self._eligible(episodes):
            return False
        self.marginal_since = min(self.marginal_since, snapshot.counters.steps)
        margin = solve_rule.margin(rewards, self.runner.worst, self.config.eval.solved_episodes)
        return lead >= CLEAR_MARGINS * margin or self._settling(snapshot, last)

    def _eligible(self, episodes: list[Episode]) -> bool:
        played, late = score(episodes), self.shared.phase == Phase.OUT_OF_TIME
        return not (late or played.shortfall or played.gains_by_failing or self._cut_unasked(episodes))

    @property
    def limit_level(self) -> float:
        """For the next test of a model's limits whose result will be reported."""
        seeking = self.config.eval.stop_when_solved or self.config.eval.check_solved
        return level_of_attempt(self.shared.cells.limit_attempts + 1) if seeking else LEVEL

    def _outliers(self, rewards: list[float]) -> Outliers:
        """The threshold may be the highest score possible, and then it must do to reach that in every episode."""
        outliers, random = self.runner.return_outliers, self.runner.random_play
        perfect = random and min(rewards) == max(rewards)
        small = random and outliers.loss(rewards[0]) <= MISTAKE_TIMES * (rewards[0] - random.mean)
        return NO_OUTLIERS if perfect and small else outliers

    def _conclude(self, snapshot: Checkpoint, episodes: list[Episode], passed: bool, complete: bool) -> Confirmed:
        """A model that has `passed` on its rewards must still show that it keeps its limits."""
        runner, level = self.runner, self.limit_level
        passed = passed and not score(episodes).gains_by_failing
        needed = episodes_to_confirm(self.config, level) * passed
        self.shared.cells.limit_attempts += bool(needed)
        while (played := runner.score(episodes, level=level)).limits_undecided and len(episodes) < MOST_TIMES * needed:
            with runner.without_baseline():
                episodes += runner.play(snapshot, max(needed - len(episodes), len(episodes) // 2, 1))
        if passed and not played.limits_confirmed:
            self.send(Notice(f"Not confirmed: {len(episodes)} episodes do not show that it keeps its limits."))
        reaches = self.threshold is None or played.mean >= self.threshold
        played.solved = passed and played.limits_confirmed and reaches and not played.spoilt
        return Confirmed(episodes, played, complete)

    def _cut_unasked(self, episodes: list[Episode]) -> bool:
        """What an episode would have earned after our own cut is unknown, so such a score solves nothing."""
        if self.config.cut_was_asked_for or not any(episode.hit_limit for episode in episodes):
            return False
        text = (
            f"Greedy episodes were cut at {self.config.greedy_limit:,} frames, so their score cannot solve the task. "
            "Raise eval.max_episode_frames, or make a length part of the task with collector.max_frames_per_traj."
        )
        self.send(Notice(text, warning=True, once=True))
        return True

    def _settling(self, snapshot: Checkpoint, last: bool) -> bool:
        """Whether a marginal snapshot is as good as it will get."""
        return last or snapshot.counters.steps >= self.config.eval.patience * self.marginal_since

    def confirm(self, snapshot: Checkpoint, bar: float, screen: list[Episode], last: bool) -> Confirmed:
        """The screen's episodes chose this snapshot, so they flatter it. Only fresh ones count here."""
        assert self.threshold is not None
        runner, count, settling = self.runner, self.config.eval.solved_episodes, self._settling(snapshot, last)
        self.send(Notice(f"Confirming the snapshot from step {snapshot.counters.steps:,} on {count} fresh episodes."))
        runner.check_seed()
        helpers, typical_best = runner.helpers(), max(episode.reward for episode in screen)
        # While training waits, the episodes under way must make the grade: those not yet begun are no excuse.
        ahead = count if settling or helpers is None else runner.eval_envs.most_open * (helpers + 1)
        episodes: list[Episode] = []
        rewards: list[float] = []

        def is_lost(owed: int) -> bool:
            hoped = rewards + [typical_best] * (owed - len(rewards))
            needed = bar if settling else bar + LOST_MARGINS * solve_rule.margin(hoped, runner.worst, owed)
            horizon = min(owed, len(rewards) + ahead)
            return solve_rule.hopeless(rewards, needed, horizon, typical_best) or self._cut_unasked(episodes[-1:])

        def play_round(owed: int, last_round: bool) -> Verdict:
            assert self.threshold is not None
            self.shared.cells.confirmed[:] = len(rewards), owed
            with contextlib.closing(runner.play(snapshot, owed - len(rewards), helpers)) as played:
                for episode in played:
                    episodes.append(episode)
                    rewards.append(episode.reward)
                    self.shared.cells.confirmed[0] = len(rewards)
                    out_of_time = self.shared.phase == Phase.OUT_OF_TIME and len(rewards) < owed
                    if out_of_time or is_lost(owed):
                        return Verdict.FAILED
            outliers = self._outliers(rewards) if last_round else runner.return_outliers
            return solve_rule.judge(rewards, self.threshold, runner.worst, last_round, outliers)

        owed = 0
        for number, share in enumerate(solve_rule.ROUNDS, 1):
            owed += math.ceil(share * count)
            if (verdict := play_round(owed, last_round=number == len(solve_rule.ROUNDS))) != Verdict.UNSURE:
                break
        self.shared.cells.confirmed[:] = 0
        if settling:
            self.marginal_since = math.inf
        if verdict != Verdict.SOLVED:
            result = score(episodes)
            count_words = f"{result.episodes} episodes{format_cut(result.capped)} of {TaskId.of(self.config)}"
            self.send(Notice(f"Not confirmed: {format_score(result.mean)} after {count_words}."))
        return self._conclude(snapshot, episodes, passed=verdict == Verdict.SOLVED, complete=len(episodes) == owed)


class LeadSearch(SolveSearch):
    """Where there is no threshold, the goal is to beat the baseline."""

    def _leads(self, episodes: list[Episode], errors: float, planned: int = 0) -> bool:
        """With `planned`, outliers count only for as much as they would in that many episodes."""
        if not (theirs := [episode.baseline for episode in episodes if episode.baseline]):
            return False
        ours = [episode for episode in episodes if episode.baseline]
        first, second = (dataclasses.replace(score(side), limits={}) for side in (ours, theirs))
        lead = compare(first, second, self.runner.return_outliers)
        lead = lead._replace(may_lose=lead.may_lose * len(ours) / (planned or len(ours)))
        return lead.value > 0 and lead.errors > errors and not (first.spoilt or fails_more(first, second))

    def worth_confirming(self, snapshot: Checkpoint, episodes: list[Episode], bar: float, last: bool) -> bool:
        most = MOST_TIMES * self.config.eval.solved_episodes
        return self._leads(episodes, 0 if last else 1, most) and self._eligible(episodes)

    def confirm(self, snapshot: Checkpoint, bar: float, screen: list[Episode], last: bool) -> Confirmed:
        count = self.config.eval.solved_episodes
        self.send(
            Notice(f"Confirming the lead of the snapshot from step {snapshot.counters.steps:,} on fresh episodes.")
        )
        episodes = list(self.runner.play(snapshot, count))
        while (
            len(episodes) < MOST_TIMES * count
            and self._leads(episodes, 1, MOST_TIMES * count)
            and not self._leads(episodes, LEAD_ERRORS)
        ):
            episodes += self.runner.play(snapshot, count)
        if not (leads := self._leads(episodes, LEAD_ERRORS)):
            self.send(Notice(f"Not confirmed: {len(episodes)} episodes show no clear lead on the baseline."))
        return self._conclude(snapshot, episodes, passed=leads and not self._cut_unasked(episodes), complete=True)
