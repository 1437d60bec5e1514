"""The evaluator process: tests frozen snapshots, keeps the best, and confirms a solve."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable

import numpy as np

from hogwild.evaluation.averaging import Averager
from hogwild.evaluation.best_model import BestModel
from hogwild.evaluation.episodes import Episode, info_means
from hogwild.evaluation.final_score import episodes_for_limits, episodes_wanted, final_scores
from hogwild.evaluation.runner import EpisodeRunner
from hogwild.evaluation.solving import LeadSearch, SolveSearch
from hogwild.evaluation.steering import Steering
from hogwild.shared.job import Job
from hogwild.shared.messages import Evaluated
from hogwild.shared.state import Phase, SharedState, Stopped
from hogwild.storage.checkpoint import Checkpoint, Evaluation
from hogwild.storage.comparison import displaces, mean_of
from hogwild.utils import Stream, make_gpu_repeatable, seed_globals, usable_cores

LEAST_REST_SECONDS, STEERING_REST_SECONDS, STALE = 0.5, 0.1, 2
# A run is promising once it has come this far from its worst score towards the threshold.
PROMISING = 0.8
PROMISING_BOOST = 4
# A look that beats the best by this share of the same distance is ranked at once, or an interrupted run would keep a
# far worse model than it had seen.
LEAP = 0.5


class Evaluator:
    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        job = job.for_scoring()
        self.job, self.shared, self.send, self.config = job, shared, send, job.config.eval
        self.runner, self.averager = EpisodeRunner(job, shared, send), Averager(shared)
        seeks_lead = self.config.stop_when_solved and self.config.solved_reward is None
        self.search, self.steering = (
            (LeadSearch if seeks_lead else SolveSearch)(self.runner, send),
            Steering(self.runner),
        )
        self.share = min(self.config.cpu_share * usable_cores(), 1.0)
        self.best_model = BestModel(self.runner, send)
        self.latest_mean = -math.inf
        self.judged_steps = -1
        self.rank_after = 0.0
        self.confirmation: list[Episode] = []
        """The episodes that solved the task."""

    @property
    def best(self) -> Evaluation | None:
        return self.best_model.score

    @property
    def best_steps(self) -> int:
        return self.best_model.model.counters.steps if self.best_model.model else -1

    def run(self) -> None:
        self.averager.start()
        self.runner.prepare()
        cost, measured = 0.0, self.job.life > 0
        while not (self.config.stop_when_solved and self.best and self.best.solved):
            self._rest(cost)
            last = self.shared.phase != Phase.TRAINING
            snapshot = self.shared.snapshot(self.averager.averages)
            self.runner.outliers = snapshot.outliers
            if not self.steering.active:  # or else training waits to be steered, so that a seeded run repeats
                self.shared.schedule_next_hold()
            if snapshot.counters.steps != self.judged_steps:
                cost = self._evaluate(snapshot, last)
                self.judged_steps = snapshot.counters.steps
                self.shared.cells.closing_seconds = self._closing_seconds()
            if not measured and self.shared.phase < Phase.OUT_OF_TIME and not (self.best and self.best.solved):
                self.send(self.runner.measure_random_play())
                self.steering.judge_teacher()
                measured = True
            if self.steering.active:
                self.shared.schedule_next_hold()
            if last:
                break
        self.best_model.note_outliers()
        if self.best_model.model and self.best_model.may_race:
            for final in final_scores(self.runner, self.best_model.model, self.confirmation, self.search.limit_level):
                self.send(final)
        if self.judged_steps >= 0:
            self.best_model.rematch()

    def _closing_seconds(self) -> float:
        """What the last evaluation and the final score will take."""
        screen = max(self.config.screen_episodes, episodes_for_limits(self.runner) // 2)
        return (screen + episodes_wanted(self.runner)) * self.runner.episode_seconds

    def _rest(self, cost: float) -> None:
        """Wait for the next scheduled snapshot, or long enough to keep within the CPU share."""
        began = time.monotonic()
        while self.shared.phase == Phase.TRAINING:
            if self.averager.error:
                raise self.averager.error
            due = self.shared.held if self.config.interval_frames else self._rested(time.monotonic() - began, cost)
            # The last weights get the fuller, final evaluation.
            if due and not self.shared.budget_spent:
                return
            time.sleep(0.005 if self.config.interval_frames else 0.05)
        self.runner.heartbeat.check()

    def _rested(self, seconds: float, cost: float) -> bool:
        frames = self.shared.frames
        if frames <= max(self.judged_steps, self.job.config.env.warmup_steps):
            return False
        share = self.share * (PROMISING_BOOST if self._promising() else 1)
        least = STEERING_REST_SECONDS if self.job.config.limit_count else LEAST_REST_SECONDS
        within_time = seconds >= max(cost * (1 / share - 1), least)
        if not self.config.step_share:
            return within_time
        within_steps = (
            self.shared.cells.eval_frames.sum() - self.runner.random_frames <= self.config.step_share * frames
        )
        # However dear a look is, the last one must not get so old that it says nothing of the run.
        stale = frames >= STALE * self.judged_steps > 0
        return stale or (within_steps and (within_time or self.runner.slow))

    def _promising(self) -> bool:
        if self.search.threshold is None or (self.best and self.best.solved):
            return False
        recent = self.shared.recent_return
        reached = max(self.latest_mean, -math.inf if recent is None else recent)
        worst = min(self.runner.worst, self.search.threshold)
        return reached >= worst + PROMISING * (self.search.threshold - worst)

    def _evaluate(self, snapshot: Checkpoint, last: bool) -> float:
        """Look, then screen, then confirm, going on only while it is worth it. Returns the seconds to rest for."""
        began, first_seed = time.monotonic(), self.runner.next_seed
        episodes: list[Episode] = []
        try:
            self._play_on(snapshot, episodes, self.config.episodes, last)
            cost = time.monotonic() - began
            self.runner.check_seed()
            bar, look = self._bar(), self.runner.score(episodes)
            contender = self.search.worth_confirming(snapshot, episodes, bar, last)
            # Early on, each snapshot beats the last. Ranking them all would cost more than looking does.
            may_rank = last or self.config.interval_frames or began >= self.rank_after or self._leaps(episodes)
            ranked = self.best is None and not (last or contender)
            if not ranked and (contender or (may_rank and self._worth_screening(look, last))):
                self._play_on(snapshot, episodes, self._screen_size(len(episodes), in_full=contender or last), last)
                self._test_limits(snapshot, episodes, last)
                ranked, self.rank_after = True, time.monotonic() + (time.monotonic() - began - cost) / self.share
        except Stopped:
            self._keep_what_ended(snapshot, episodes, first_seed)
            self.runner.heartbeat.check()
            return 0.0
        evaluation = self.runner.score(episodes)
        self.steering.observe(evaluation)
        self.latest_mean = evaluation.mean
        if may_rank and not contender and self.best_model.too_close_to(evaluation):
            report = self._report(snapshot, episodes, evaluation)
            try:
                self.best_model.race(snapshot, evaluation, ranked, last)
            finally:
                self._send(report)
        else:
            self._conclude(snapshot, episodes, evaluation, ranked and self.best_model.beaten_by(evaluation))
        if contender and self.search.worth_confirming(snapshot, episodes, bar, last):
            self._confirm(snapshot, bar, episodes, last)
        self.shared.cells.healthy_frames[self.job.index] = self.runner.eval_envs.frames
        return cost

    def _worth_screening(self, look: Evaluation, last: bool) -> bool:
        """A race does not confirm limits, so with those the last weights are screened even if they look worse."""
        return self.best_model.may_be_beaten_by(look) or (last and look.limits_undecided)

    def _test_limits(self, snapshot: Checkpoint, episodes: list[Episode], last: bool) -> None:
        """A rare breach takes many episodes to rule out. They are played only for what may become the best model."""
        while (kept := self.runner.score(episodes)).limits_undecided:
            in_time = self.shared.seconds_left / max(self.runner.episode_seconds, 1e-9) / 2
            most = episodes_for_limits(self.runner) / (1 if last else 2)  # meanwhile, nothing steers the training
            count = int(min(1.5 * len(episodes) + 20, most, len(episodes) + in_time))
            hopeful = dataclasses.replace(kept, limits={})
            if count <= len(episodes) or not (
                self.best_model.beaten_by(hopeful) or (last and self.best_model.too_close_to(hopeful))
            ):
                return
            with self.runner.without_baseline():
                self._play_on(snapshot, episodes, count, last)

    def _screen_size(self, played: int, in_full: bool) -> int:
        count = max(self.config.screen_episodes, self.config.episodes)
        if self.best and not in_full:
            count = min(count, 2 * self.best.episodes)
        # Half of the time that is left belongs to the final score.
        in_time = self.shared.seconds_left / max(self.runner.episode_seconds, 1e-9) / 2
        return int(min(count, played + in_time))

    def _play_on(self, snapshot: Checkpoint, episodes: list[Episode], count: int, last: bool) -> None:
        with contextlib.closing(self.runner.play(snapshot, max(count - len(episodes), 0))) as played:
            for episode in played:
                episodes.append(episode)
                if self.shared.phase == Phase.OUT_OF_TIME and not last and self.shared.frames > snapshot.counters.steps:
                    raise Stopped  # the time that is left belongs to the last weights

    def _keep_what_ended(self, snapshot: Checkpoint, episodes: list[Episode], first_seed: int) -> None:
        """Short episodes end first, so of an unfinished set only an unbroken run of seeds is a fair sample."""
        ordered = sorted(episodes, key=lambda episode: episode.seed)
        if fair := [episode for seed, episode in enumerate(ordered, first_seed) if episode.seed == seed]:
            evaluation, best = self.runner.score(fair), self.best
            self._conclude(
                snapshot,
                fair,
                evaluation,
                not best or (not best.solved and displaces(evaluation, best, self.runner.return_outliers)),
            )

    def _bar(self) -> float:
        """The mean that makes a snapshot worth confirming."""
        if self.search.threshold is None:
            return math.inf
        if not (self.best and self.best.solved):
            return self.search.threshold
        rested = (
            self.config.interval_frames or self.shared.phase != Phase.TRAINING or time.monotonic() >= self.rank_after
        )
        return math.nextafter(max(self.search.threshold, self.best.mean), math.inf) if rested else math.inf

    def _leaps(self, episodes: list[Episode]) -> bool:
        if self.best is None or self.config.solved_reward is None:
            return False
        distance = abs(self.config.solved_reward - self.runner.worst)
        look = mean_of(self.runner.score(episodes))
        return look.value - look.error - self.best.mean > LEAP * distance

    def _confirm(self, snapshot: Checkpoint, bar: float, screen: list[Episode], last: bool) -> None:
        began = time.monotonic()
        self.shared.cells.healthy_frames[self.job.index] = 0
        episodes, evaluation, complete = self.search.confirm(snapshot, bar, screen, last)
        self.rank_after = time.monotonic() + (time.monotonic() - began) / (self.share * PROMISING_BOOST)
        screened_as_best = self.best_steps == snapshot.counters.steps
        if evaluation.solved:
            self.confirmation = episodes
        if complete:
            self._conclude(snapshot, episodes, evaluation, evaluation.solved or screened_as_best)
        elif screened_as_best:  # but best.dat must not keep a score that later episodes have belied
            self._conclude(snapshot, screen + episodes, self.runner.score(screen + episodes), True)

    def _conclude(self, snapshot: Checkpoint, episodes: list[Episode], evaluation: Evaluation, is_best: bool) -> None:
        if is_best:
            self.best_model.save(snapshot, evaluation)
        self._send(self._report(snapshot, episodes, evaluation))

    def _send(self, report: Evaluated) -> None:
        if self.best:
            report.metrics |= {"eval/best_reward": self.best.mean, "eval/best_steps": self.best_steps}
        self.send(report)

    def _report(self, snapshot: Checkpoint, episodes: list[Episode], evaluation: Evaluation) -> Evaluated:
        metrics = {
            "eval/reward_sum": evaluation.mean,
            "eval/reward_std": evaluation.std,
            "eval/episode_length": float(np.mean([episode.length for episode in episodes])),
            "eval/episodes": evaluation.episodes,
            "eval/failure_share": evaluation.failures / evaluation.episodes,
            "eval/solved": int(evaluation.solved),
            "eval/snapshot_steps": snapshot.counters.steps,
            "eval/snapshot_seconds": round(snapshot.counters.seconds, 3),
        }
        metrics |= {"eval/capped_episodes": evaluation.capped} if evaluation.capped else {}
        if baseline := self.runner.baseline_score:
            metrics |= {"baseline/reward_mean": baseline.mean} | (
                {"eval/lead": evaluation.lead[0]} if evaluation.lead else {}
            )
        for name, kept in evaluation.limits.items():
            metrics |= {
                f"eval/limit/{name}": kept.kept / kept.episodes,
                f"train/weight/{name}": snapshot.limit_weights[name],
            }
        metrics |= {f"eval/info/{key}": mean for key, mean in info_means(episodes).items()}
        for name, spec in self.job.specs.items() if len(self.job.specs) > 1 else ():
            own = [reward for item in episodes for agent, reward in item.agent_rewards.items() if agent in spec.agents]
            if own:
                metrics[f"eval/{name}/reward_sum"] = float(np.mean(own))
        tallies, self.runner.eval_envs.tallies = self.runner.eval_envs.tallies.values(), {}
        actions = [dimension for tally in tallies for dimension in tally.dimensions()]
        return Evaluated(snapshot.counters.steps, evaluation, metrics, actions)


def test(job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
    seed_globals(job.seed(Stream.GLOBALS))
    make_gpu_repeatable(job.device)
    evaluator = Evaluator(job, shared, send)
    with contextlib.closing(evaluator.runner.eval_envs), contextlib.suppress(Stopped):
        evaluator.run()
