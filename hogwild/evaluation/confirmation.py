"""Decides which snapshots are worth testing for a solve, and tests them on fresh episodes."""

import contextlib
import math

from hogwild.evaluation.best_model import BestModel
from hogwild.evaluation.evaluating import Evaluating
from hogwild.evaluation.goals import MOST_TIMES, Goal, Lead, Threshold, level_of_attempt
from hogwild.evaluation.lending import helper_count, play_together
from hogwild.evaluation.play import Episode, score
from hogwild.nets.normalizer import FENCE
from hogwild.shared.messages import Notice
from hogwild.shared.state import Phase
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import NO_OUTLIERS
from hogwild.utils import format_cut, format_score

# While training could still give a clearer pass, a test may take this many times a goal's least episodes.
HOPEFUL_TIMES = 1.8


class Confirmation:
    def __init__(self, evaluator: Evaluating, best: BestModel) -> None:
        self.evaluator = evaluator
        self.best = best
        self.arena = evaluator.arena
        self.cells = evaluator.shared.cells
        self.config = evaluator.arena.config
        self.marginal_since = math.inf
        """The step at which a snapshot first seemed to pass."""
        self.solving_episodes: list[Episode] = []

    @property
    def level(self) -> float:
        """That of the next test."""
        return level_of_attempt(self.cells.attempts + 1)

    def goals(self, sample: list[Episode], patient: bool) -> list[Goal]:
        """Unless the test is `patient`, it supposes that any snapshot may still play as badly as the worst one did."""
        evaluator = self.evaluator
        settings = self.config.eval
        outliers = evaluator.return_outliers
        least = settings.solved_episodes
        if settings.solved_reward is None:
            return [Lead(least, outliers), *evaluator.requirements]
        reward = settings.solved_reward
        if self.best.score and self.best.solved:  # only a better model replaces it
            reward = max(reward, math.nextafter(self.best.score.mean, math.inf))
        if not patient:
            return [Threshold(reward, least, outliers, evaluator.worst), *evaluator.requirements]
        # The threshold may be the highest score possible, and then it must do to reach that in every episode. A loss
        # is then a mere mistake, unless it is far larger than the lead on random play.
        played = score(sample)
        random = evaluator.random_play
        if random and not played.std and outliers.loss(played.mean) <= FENCE * (played.mean - random.mean):
            outliers = NO_OUTLIERS
        return [Threshold(reward, MOST_TIMES * least, outliers, math.inf), *evaluator.requirements]

    def _needed(self, episodes: list[Episode], like: list[Episode], level: float) -> float:
        """The episodes that would meet every goal, by whichever test is the quicker."""
        both = (self.goals(like, patient) for patient in (False, True))
        return min(max(goal.episodes_needed(episodes, level, like) for goal in goals) for goals in both)

    def _most_episodes(self, snapshot: Checkpoint, sample: list[Episode], last: bool) -> float:
        """A marginal snapshot is costly to confirm, and a better one usually follows. So it is passed over at first."""
        settled = last or snapshot.counters.steps >= self.config.eval.patience * self.marginal_since
        least = max(goal.least_episodes for goal in self.goals(sample, patient=False))
        return least * (MOST_TIMES if settled else HOPEFUL_TIMES)

    def solves(self, snapshot: Checkpoint, look: list[Episode], last: bool) -> bool:
        """An attempt that fails makes the next ones harder, so a few more episodes than the look's must agree first."""
        screen = list(look)
        count = self.config.eval.screen_episodes
        while self.within_reach(snapshot, screen, last):
            if len(screen) >= count:
                return self.confirm(snapshot, screen, last)
            self.evaluator.play_fresh(snapshot, count - len(screen), screen)
        return False

    def within_reach(self, snapshot: Checkpoint, episodes: list[Episode], last: bool) -> bool:
        needed = self._needed([], episodes, self.level)
        if needed == math.inf or self.cells.phase >= Phase.OUT_OF_TIME or self._was_cut(episodes):
            return False
        self.marginal_since = min(self.marginal_since, snapshot.counters.steps)
        return needed <= self._most_episodes(snapshot, episodes, last)

    def _was_cut(self, episodes: list[Episode]) -> bool:
        """What an episode would have earned after our own cut is unknown, so such a score solves nothing."""
        if self.config.cut_was_asked_for or not any(episode.cut for episode in episodes):
            return False
        text = (
            f"Greedy episodes were cut at {self.config.greedy_limit:,} frames, so their score cannot solve the task. "
            "Raise eval.max_episode_frames, or make a length part of the task with collector.max_frames_per_traj."
        )
        self.evaluator.send(Notice(text, warning=True, once=True))
        return True

    def confirm(self, snapshot: Checkpoint, screen: list[Episode], last: bool) -> bool:
        """The `screen` chose this snapshot, so it flatters it, and only fresh episodes count."""
        evaluator = self.evaluator
        level = self.level
        most = self._most_episodes(snapshot, screen, last)
        self.cells.attempts += 1
        evaluator.send(Notice(f"Confirming the snapshot from step {snapshot.counters.steps:,} on fresh episodes."))
        helpers = helper_count(self.arena)
        least = self.config.eval.solved_episodes
        episodes: list[Episode] = []
        needed = max(self._needed([], screen, level), least)
        fair = True
        while fair and len(episodes) < needed <= most:
            # A round may not be much longer than what has been played, since a verdict comes only at its end.
            count = int(min(max(needed - len(episodes), least / 10), max(len(episodes), 2 * least)))
            seeds = evaluator.fresh_seeds(count)
            owed = len(episodes) + count
            if helpers is None:
                played = self.arena.play(snapshot, seeds, with_baseline=True)
            else:
                played = play_together(self.arena, snapshot, seeds, helpers)
            with contextlib.closing(played):  # type: ignore[type-var]
                for episode in played:
                    episodes.append(evaluator.logged(snapshot, episode))
                    if len(episodes) < owed and self._is_lost(episodes, screen, level, most):
                        fair = False
                        break
            needed = self._needed(episodes, episodes, level)

        if most > HOPEFUL_TIMES * max(goal.least_episodes for goal in self.goals(screen, patient=False)):
            self.marginal_since = math.inf

        result = evaluator.score(episodes, level)
        result.solved = fair and needed <= len(episodes) and not self._was_cut(episodes)
        if result.solved:
            self.solving_episodes = episodes
            self.best.replace(snapshot, result, [])
            return True
        count_words = f"{result.episodes} episodes{format_cut(result.capped)} of {evaluator.task}"
        evaluator.send(Notice(f"Not confirmed: {format_score(result.mean)} after {count_words}."))
        if fair and self.best.model and self.best.model.policies is snapshot.policies:
            self.best.save(snapshot, result)  # best.dat must not keep a score that these episodes have belied
        return False

    def _is_lost(self, episodes: list[Episode], screen: list[Episode], level: float, most: float) -> bool:
        """Whether it would miss even if the rest were like its screen. Short episodes, often the worst, end first."""
        if self.cells.phase >= Phase.OUT_OF_TIME or self._was_cut(episodes[-1:]):
            return True
        due = episodes[-1].reward < min(item.reward for item in screen) or len(episodes) % 10 == 0
        return due and not self.config.facts.batched and self._needed(episodes, screen, level) > most
