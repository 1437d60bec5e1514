"""Keeps best.dat, and plays more episodes wherever a score is too close to call."""

import dataclasses
import math
import time
from collections.abc import Callable

from hogwild.errors import UsageError
from hogwild.evaluation import race
from hogwild.evaluation.episodes import score
from hogwild.evaluation.final_score import episodes_wanted
from hogwild.evaluation.runner import EpisodeRunner
from hogwild.shared.messages import Notice
from hogwild.shared.state import Phase
from hogwild.storage import checkpoint, publishing, ranking
from hogwild.storage.checkpoint import Checkpoint, Evaluation

# What comparing with the published model may cost: a share of the run's time, within these seconds.
REMATCH_SHARE, REMATCH_SECONDS = 0.05, (3.0, 60.0)
BATCH_EPISODES, BATCH_ROUNDS = 128, 4


def _error(*scores: Evaluation) -> float:
    """The standard error of their difference."""
    return math.hypot(*(item.std / math.sqrt(item.episodes) for item in scores))


def _sharpest(new: Evaluation, old: Evaluation) -> tuple[Evaluation, Evaluation]:
    """Their leads on the baseline, where those vary less than the scores."""
    if (
        new.lead
        and old.lead
        and not ranking.by_limits(new, old)
        and _error(new.as_lead, old.as_lead) < _error(new, old)
    ):
        return new.as_lead, old.as_lead
    return new, old


def _ahead(new: Evaluation, old: Evaluation) -> bool:
    new, old = _sharpest(new, old)
    decided = new.spoilt or old.spoilt or ranking.by_limits(new, old)
    return ranking.lead(new, old) > 0 if decided else new.cautious_mean >= old.cautious_mean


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
        self.raced_until = float(self.shared.frames)
        """The training frames whose share for races is spent."""
        # If an environment keeps killing this process, the races at the end must not be tried for ever.
        self.may_race = not (self.job.life and self.shared.phase != Phase.TRAINING)

    @property
    def score(self) -> Evaluation | None:
        return self.model.evaluation if self.model else None

    def save(self, snapshot: Checkpoint, evaluation: Evaluation) -> None:
        try:
            checkpoint.save(model := dataclasses.replace(snapshot, evaluation=evaluation), self.job.best_path)
            self.model = model
        except OSError as error:
            if evaluation.solved:
                raise
            self.send(Notice(f"Could not save {self.job.best_path}: {error.strerror}.", warning=True))

    def beaten_by(self, evaluation: Evaluation) -> bool:
        return self.score is None or (not self.score.solved and _ahead(evaluation, self.score))

    def may_be_beaten_by(self, evaluation: Evaluation) -> bool:
        """If more episodes were to confirm the limits that it has kept so far."""
        if evaluation.limits_undecided:
            return self.beaten_by(dataclasses.replace(evaluation, limits={}))
        return self.beaten_by(evaluation)

    def too_close_to(self, evaluation: Evaluation) -> bool:
        return self.score is not None and not (self.score.solved or ranking.settled(*_sharpest(evaluation, self.score)))

    def _play(self, model: Checkpoint, count: int) -> Evaluation:
        return score(list(self.runner.play(model, count)))

    def race(self, snapshot: Checkpoint, evaluation: Evaluation, screened: bool, last: bool) -> None:
        """The best so far was chosen for its score, and so was probably lucky. It has to earn that score again."""
        assert self.model and self.score
        steps, runner = snapshot.counters.steps, self.runner
        left = race.final_allowance(steps) if last else race.RUNNING_SHARE * (steps - self.raced_until)
        if runner.slow and (share := self.job.config.eval.step_share):
            left = min(left, share * steps)

        scores, best = [evaluation, self.score], self.model
        # A batch plays many episodes in the time of a few.
        least = (
            max(min(runner.eval_envs.most_open, BATCH_EPISODES), race.LEAST_EPISODES)
            if runner.batched
            else race.LEAST_EPISODES
        )
        left = max(left, BATCH_ROUNDS * least * runner.episode_frames) if last and runner.batched else left

        def play_both(count: int) -> list[float]:
            nonlocal left
            with runner.without_baseline():
                ours, theirs = list(runner.play(snapshot, count)), list(runner.play_again(best, count))
            scores[:] = scores[0].merge(score(ours)), scores[1].merge(score(theirs))
            left -= (frames := sum(episode.length for episode in ours + theirs))
            self.raced_until += frames / race.RUNNING_SHARE
            rewards = {episode.seed: episode.reward for episode in theirs}
            decided = scores[0].spoilt or scores[1].spoilt or ranking.by_limits(*scores)
            return [] if decided else [episode.reward - rewards[episode.seed] for episode in ours]

        def affordable() -> float:
            in_time = self.shared.seconds_left / max(runner.episode_seconds, 1e-9) - 1.5 * episodes_wanted(runner)
            return min(self.may_race * left / runner.episode_frames, in_time / 2)

        leads = None
        try:
            leads = race.paired_race(play_both, affordable, least)
        finally:
            runner.eval_envs.tallies = {}
            new, old = scores
            enough = screened or new.episodes >= min(old.episodes, self.job.config.eval.screen_episodes)
            wins = enough and _ahead(new, old)
            if leads and not (new.spoilt or old.spoilt or ranking.by_limits(new, old)):
                wins = leads.mean >= 0 if _error(leads) < _error(*_sharpest(new, old)) else wins
            if wins:
                self.save(snapshot, new)
            elif old != self.score:
                self.save(self.model, old)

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

        if (count := int(min(affordable() / 2, ranking.SOUND_EPISODES))) < race.LEAST_EPISODES:
            return
        with self.runner.unlogged(), self.runner.without_baseline():
            scores = [self._play(model, count) for model in (ours, rival)]
            try:
                race.race([ours, rival], scores, self._play, affordable)
            finally:
                self.send(publishing.Rematch((ours.evaluation, rival.evaluation), (scores[0], scores[1])))
