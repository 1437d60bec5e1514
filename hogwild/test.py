"""The evaluator process: it syncs with the shared weights, plays them, compares them with the best, and saves."""

import contextlib
import math
import time
from collections.abc import Callable

from hogwild.evaluation.averaging import Averager
from hogwild.evaluation.best_model import BestModel
from hogwild.evaluation.episodes import Episode
from hogwild.evaluation.final_score import episodes_for_limits, episodes_wanted, final_scores
from hogwild.evaluation.pacing import Pacing
from hogwild.evaluation.report import report
from hogwild.evaluation.runner import EpisodeRunner
from hogwild.evaluation.screening import Candidate
from hogwild.evaluation.solving import LeadSearch, SolveSearch
from hogwild.shared.job import Job
from hogwild.shared.messages import Evaluated
from hogwild.shared.state import Phase, SharedState, Stopped
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.comparison import displaces, mean_of
from hogwild.storage.score import Evaluation
from hogwild.trials.from_evaluation import Look, Teacher
from hogwild.utils import Stream, make_gpu_repeatable, seed_globals

# A look that beats the best by this share of the way from the worst score to the threshold is ranked at once, or an
# interrupted run would keep a far worse model than it had seen.
LEAP = 0.5
RANDOM_SETS = 16


def test(job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
    seed_globals(job.seed(Stream.GLOBALS))
    make_gpu_repeatable(job.device)
    evaluator = Evaluator(job, shared, send)
    with contextlib.closing(evaluator.runner.eval_envs), contextlib.suppress(Stopped):
        evaluator.run()


class Evaluator:
    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        job = job.for_scoring()
        self.job, self.shared, self.send, self.config = job, shared, send, job.config.eval
        self.runner, self.averager = EpisodeRunner(job, shared, send), Averager(shared)
        self.pacing, self.best = Pacing(self.runner), BestModel(self.runner, send)
        seeks_lead = self.config.stop_when_solved and self.config.solved_reward is None
        self.search = (LeadSearch if seeks_lead else SolveSearch)(self.runner, send)
        self.trials = shared.evaluation_trials.take_over()
        teacher = job.config.imitation.teacher
        # Training then waits for each look's effect, so that a seeded run repeats.
        self.steers = bool(job.config.limit_count or (teacher and teacher == job.config.baseline))
        self.steers |= self.runner.eval_envs.turn.applies
        self.confirmation: list[Episode] = []
        """The episodes that solved the task."""

    @property
    def solved(self) -> bool:
        return bool(self.best.score and self.best.score.solved)

    def run(self) -> None:
        self.averager.start()
        self.runner.prepare()
        last, knows_random_play = False, self.job.life > 0
        while not (last or (self.solved and self.config.stop_when_solved)):
            self.runner.eval_envs.give_back()
            candidate = self.sync()
            if candidate.snapshot.counters.steps != self.pacing.judged_steps:
                self.judge(candidate)
            if not (knows_random_play or self.solved or self.shared.phase >= Phase.OUT_OF_TIME):
                self._measure_random_play()
                knows_random_play = True
            if self.steers:
                self.shared.schedule_next_hold()
            last = candidate.last
        self._close()

    def sync(self) -> Candidate:
        """Waits until a look is due, and then freezes a copy of the weights and the observation statistics."""
        began, threshold = time.monotonic(), None if self.solved else self.search.threshold
        while self.shared.phase == Phase.TRAINING and not self.pacing.is_due(time.monotonic() - began, threshold):
            if self.averager.error:
                raise self.averager.error
            time.sleep(0.005 if self.config.interval_frames else 0.05)
        if last := self.shared.phase != Phase.TRAINING:
            self.runner.heartbeat.check()
        snapshot = self.shared.snapshot(self.averager.averages)
        self.runner.outliers = snapshot.outliers
        if not self.steers:
            self.shared.schedule_next_hold()
        return Candidate(self.runner, snapshot, last)

    def judge(self, candidate: Candidate) -> None:
        """Look, then screen, then confirm, going on only while it is worth it."""
        snapshot, episodes, bar = candidate.snapshot, candidate.episodes, self._bar()
        try:
            may_rank, ranked, contender = self.play(candidate, bar)
        except Stopped:
            self._keep_what_ended(candidate)
            self.runner.heartbeat.check()
        else:
            self.compare(candidate, ranked, may_race=may_rank and not contender)
            if contender and self.search.worth_confirming(snapshot, episodes, bar, candidate.last):
                self._confirm(candidate, bar)
            self.best.catch_up(len(episodes))
            self.shared.cells.healthy_frames[self.job.index] = self.runner.eval_envs.frames
        self.pacing.judged_steps = snapshot.counters.steps
        closing = max(self.config.screen_episodes, episodes_for_limits(self.runner) // 2) + episodes_wanted(self.runner)
        self.shared.cells.closing_seconds = closing * self.runner.episode_seconds

    def play(self, candidate: Candidate, bar: float) -> tuple[bool, bool, bool]:
        """Returns whether there is time to rank it, whether it has the episodes for that, and whether it may solve."""
        began, may_rank, last = time.monotonic(), candidate.last or self.pacing.may_rank, candidate.last
        candidate.look()
        self.pacing.cost = time.monotonic() - began
        self.runner.check_seed()
        look = candidate.score()
        contender = self.search.worth_confirming(candidate.snapshot, candidate.episodes, bar, last)
        may_rank = may_rank or self._leaps(look)
        if self.best.score is None and not (last or contender):
            return may_rank, True, contender
        # A race does not confirm limits, so with those the last weights are screened even if they look worse.
        if ranked := contender or (may_rank and (self.best.may_be_beaten_by(look) or (last and look.limits_undecided))):
            candidate.screen(self.best, may_solve=contender)
            self.pacing.ranked_since(began + self.pacing.cost)
        return may_rank, ranked, contender

    def compare(self, candidate: Candidate, ranked: bool, may_race: bool) -> None:
        """With the best so far. Where the two are too close to tell, they race on the same seeds."""
        score = candidate.score()
        self._steer(score)
        self.pacing.latest_mean = score.mean
        if not (may_race and self.best.too_close_to(score)):
            self.save(candidate.snapshot, candidate.episodes, score, ranked and self.best.beaten_by(score))
            return
        look = report(self.runner, candidate.snapshot, candidate.episodes, score)
        try:
            self.best.race(candidate.snapshot, score, ranked, candidate.last)
        finally:
            self._log(look)

    def save(self, snapshot: Checkpoint, episodes: list[Episode], score: Evaluation, is_best: bool) -> None:
        if is_best:
            self.best.save(snapshot, score)
        self._log(report(self.runner, snapshot, episodes, score))

    def _log(self, look: Evaluated) -> None:
        if self.best.score:
            look.metrics |= {"eval/best_reward": self.best.score.mean, "eval/best_steps": self.best.steps}
        self.send(look)

    def _steer(self, score: Evaluation | None) -> None:
        scores = score, self.runner.baseline_score, self.runner.random_play
        for trial in self.trials:
            trial.observe(Look(self.job.config, self.shared.frames, self.shared.progress, *scores))
        if self.trials:
            self.shared.evaluation_trials.post(self.trials)

    def _measure_random_play(self) -> None:
        """A teacher that is only a little ahead of it may have been lucky, so both then play on."""
        for _ in range(RANDOM_SETS):
            tally = self.runner.measure_random_play()
            self._steer(None)
            in_doubt = any(isinstance(trial, Teacher) and trial.may_be_lucky for trial in self.trials)
            if not in_doubt or self.shared.phase != Phase.TRAINING:
                break
        self.send(tally)

    def _keep_what_ended(self, candidate: Candidate) -> None:
        candidate.keep_fair_sample()
        if candidate.episodes:
            score, best = candidate.score(), self.best.score
            is_best = not best or (not best.solved and displaces(score, best, self.runner.return_outliers))
            self.save(candidate.snapshot, candidate.episodes, score, is_best)

    def _bar(self) -> float:
        """The mean that makes a snapshot worth confirming."""
        if (threshold := self.search.threshold) is None:
            return math.inf
        if not (self.best.score and self.solved):
            return threshold
        rested = self.pacing.may_rank or self.shared.phase != Phase.TRAINING
        return math.nextafter(max(threshold, self.best.score.mean), math.inf) if rested else math.inf

    def _leaps(self, look: Evaluation) -> bool:
        if self.best.score is None or self.config.solved_reward is None:
            return False
        distance, mean = abs(self.config.solved_reward - self.runner.worst), mean_of(look)
        return mean.value - mean.error - self.best.score.mean > LEAP * distance

    def _confirm(self, candidate: Candidate, bar: float) -> None:
        began, snapshot, screen = time.monotonic(), candidate.snapshot, candidate.episodes
        self.shared.cells.healthy_frames[self.job.index] = 0
        episodes, score, complete = self.search.confirm(snapshot, bar, screen, candidate.last)
        self.pacing.ranked_since(began, promising=True)
        screened_as_best = self.best.steps == snapshot.counters.steps
        if score.solved:
            self.confirmation = episodes
        if complete:
            self.save(snapshot, episodes, score, score.solved or screened_as_best)
        elif screened_as_best:  # but best.dat must not keep a score that later episodes have belied
            self.save(snapshot, screen + episodes, self.runner.score(screen + episodes), True)

    def _close(self) -> None:
        """The closing score comes from fresh episodes, which had no part in choosing the model."""
        self.best.note_outliers()
        if self.best.model and self.best.may_race:
            for final in final_scores(self.runner, self.best.model, self.confirmation, self.search.limit_level):
                self.send(final)
        if self.pacing.judged_steps >= 0:
            self.best.rematch()
