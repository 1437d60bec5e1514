"""Keeps best.dat, and plays more episodes wherever a score is too close to call."""

import dataclasses
import time
from collections.abc import Callable

from hogwild.errors import UsageError
from hogwild.evaluation import race
from hogwild.evaluation.final_score import episodes_wanted
from hogwild.evaluation.runner import EpisodeRunner
from hogwild.learning.imitation.schedule import Standing, stage_at
from hogwild.shared.messages import Notice
from hogwild.shared.state import Phase
from hogwild.storage import checkpoint, publishing
from hogwild.storage.checkpoint import Checkpoint, Evaluation
from hogwild.storage.comparison import SOUND_EPISODES, Estimate, compare

# What comparing with the published model may cost: a share of the run's time, within these seconds.
REMATCH_SHARE, REMATCH_SECONDS = 0.05, (3.0, 60.0)
BATCH_EPISODES, BATCH_ROUNDS = 128, 4


class BestModel:
    """best.dat is the record, so a replacement or a resumed run goes on from it."""

    def __init__(self, runner: EpisodeRunner, send: Callable[[object], None]) -> None:
        self.runner, self.job, self.shared, self.send = runner, runner.job, runner.shared, send
        try:
            self.model: Checkpoint | None = checkpoint.load(self.job.best_path)
        except UsageError:
            self.model = None
        if self.model and self.score and self.model.config.baseline != self.job.config.baseline:
            self.score.lead = []
        self.highest = self.score
        """The score of the last model that won outright."""
        self.raced_until = float(self.shared.frames)
        """The training frames whose share for races is spent."""
        # If an environment keeps killing this process, the races at the end must not be tried for ever.
        self.may_race = not (self.job.life and self.shared.phase != Phase.TRAINING)

    @property
    def score(self) -> Evaluation | None:
        return self.model.evaluation if self.model else None

    @property
    def steps(self) -> int:
        return self.model.counters.steps if self.model else -1

    def save(self, snapshot: Checkpoint, evaluation: Evaluation) -> None:
        model = dataclasses.replace(snapshot, evaluation=evaluation, outliers=self.runner.outliers)
        try:
            checkpoint.save(model, self.job.best_path)
        except OSError as error:
            if evaluation.solved:
                raise
            return self.send(Notice(f"Could not save {self.job.best_path}: {error.strerror}.", warning=True))
        rescored = self.model and snapshot.policies is self.model.policies and self.highest is self.score
        if rescored or self._half_taught or not self.highest or self._lead(evaluation, self.highest).value >= 0:
            self.highest = evaluation
        self.model = model

    def note_outliers(self) -> None:
        """Whoever scores the file later must know of those that training met after it was saved."""
        if self.model and self.score and self.model.outliers != self.runner.outliers:
            self.save(self.model, self.score)

    def _lead(self, new: Evaluation, old: Evaluation) -> Estimate:
        return compare(new, old, self.runner.return_outliers)

    def _ahead(self, new: Evaluation, old: Evaluation) -> bool:
        """Where one rare outcome would turn the result, the later model wins: training has met far more episodes.

        That must hold against the highest score too, or the best could slide down step by step.
        """
        rivals = [old] if self.highest is self.score or not self.highest else [old, self.highest]
        return self._lead(new, old).value >= 0 or all(self._lead(new, rival).may_be_positive for rival in rivals)

    @property
    def _half_taught(self) -> bool:
        """Such a clone matches its teacher in usual episodes, and fails in rare ones that a score seldom shows."""
        model, config = self.model, self.job.config
        return bool(model and config.imitates and stage_at(config, self.steps, model.spent, Standing.LEVEL).cloned < 1)

    def beaten_by(self, evaluation: Evaluation) -> bool:
        if self.score and self._half_taught and not (self.score.solved or self._lead(evaluation, self.score).settled):
            return True
        return self.score is None or (not self.score.solved and self._ahead(evaluation, self.score))

    def may_be_beaten_by(self, evaluation: Evaluation) -> bool:
        """If more episodes were to confirm the limits that it has kept so far."""
        if evaluation.limits_undecided:
            return self.beaten_by(dataclasses.replace(evaluation, limits={}))
        return self.beaten_by(evaluation)

    def too_close_to(self, evaluation: Evaluation) -> bool:
        if self.score is None or self.score.solved or self._half_taught:
            return False
        return not self._lead(evaluation, self.score).settled

    def catch_up(self, episodes: int) -> None:
        """A slow simulator has no time for races, so one lucky episode would otherwise stay the best for ever."""
        if not (self.model and self.score) or self.score.solved or self.shared.phase != Phase.TRAINING:
            return
        if (missing := min(episodes, race.LEAST_EPISODES) - self.score.episodes) > 0:
            with self.runner.without_baseline():
                played = self.runner.score(list(self.runner.play(self.model, missing)))
            self.runner.eval_envs.tallies = {}
            self.save(self.model, self.score.merge(played))

    def race(self, snapshot: Checkpoint, evaluation: Evaluation, screened: bool, last: bool) -> None:
        """The best so far was chosen for its score, and so was probably lucky. It has to earn that score again."""
        assert self.model and self.score
        steps, runner = snapshot.counters.steps, self.runner
        allowance = race.final_allowance(steps) if last else race.RUNNING_SHARE * (steps - self.raced_until)
        if runner.slow and (share := self.job.config.eval.step_share):
            allowance = min(allowance, share * steps)
        least = race.LEAST_EPISODES
        if runner.batched:  # which plays many episodes in the time of a few
            least = max(min(runner.eval_envs.most_open, BATCH_EPISODES), least)
            allowance = max(allowance, BATCH_ROUNDS * least * runner.episode_frames * last)
        contest = race.Race(runner, [snapshot, self.model], [evaluation, self.score])

        def affordable() -> float:
            in_time = self.shared.seconds_left / max(runner.episode_seconds, 1e-9) - 1.5 * episodes_wanted(runner)
            return min(self.may_race * (allowance - contest.frames) / runner.episode_frames, in_time / 2)

        try:
            contest.run(runner.return_outliers, affordable, least)
        finally:
            self.raced_until += contest.frames / race.RUNNING_SHARE
            runner.eval_envs.tallies, (new, old) = {}, contest.scores
            if old != self.score:
                self.save(self.model, old)
            enough = screened or new.episodes >= min(old.episodes, self.job.config.eval.screen_episodes)
            if enough and self._ahead(new, old):
                self.save(snapshot, new)

    def rematch(self) -> None:
        """Where the stored scores cannot say whether to publish this model, play it against the published one."""
        ours, path = self.model, self.job.publish_path
        if not (self.may_race and ours and path and (rival := publishing.close_rival(ours, path))):
            return
        assert ours.evaluation and rival.evaluation
        least, most = REMATCH_SECONDS
        deadline = time.monotonic() + min(max(REMATCH_SHARE * self.shared.seconds, least), most)

        def affordable() -> float:
            return (deadline - time.monotonic()) / max(self.runner.episode_seconds, 1e-9)

        if (count := int(min(affordable() / 2, SOUND_EPISODES))) < race.LEAST_EPISODES:
            return
        with self.runner.unlogged():
            (contest := race.Race(self.runner, [ours, rival], [])).play(count)
            try:
                contest.run(publishing.both_outliers(ours, rival), affordable)
            finally:
                new, old = contest.scores
                self.send(publishing.Rematch((ours.evaluation, rival.evaluation), (new, old)))
