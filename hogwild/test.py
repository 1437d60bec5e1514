"""The evaluator process: tests frozen snapshots, keeps the best, and confirms a solve."""

import contextlib
import math
import time
from collections.abc import Callable

import numpy as np

from hogwild.envs.task_id import TaskId
from hogwild.evaluation import solve_rule
from hogwild.evaluation.averaging import Averager
from hogwild.evaluation.best_model import BestModel
from hogwild.evaluation.episodes import Episode, info_means, score
from hogwild.evaluation.final_score import episodes_wanted, final_scores
from hogwild.evaluation.runner import EpisodeRunner
from hogwild.evaluation.solve_rule import Verdict
from hogwild.shared.job import Job
from hogwild.shared.messages import Evaluated, Notice
from hogwild.shared.state import Phase, SharedState, Stopped
from hogwild.storage import ranking
from hogwild.storage.checkpoint import Checkpoint, Evaluation
from hogwild.utils import Stream, format_cut, format_score, make_gpu_repeatable, seed_globals, usable_cores

LEAST_REST_SECONDS, STALE = 0.5, 2
# A run is promising once it has come this far from its worst score towards the threshold.
PROMISING = 0.8
PROMISING_BOOST = 4
# A look that beats the best by this share of the same distance is ranked at once, or an interrupted run would keep a
# far worse model than it had seen.
LEAP = 0.5
# A snapshot that only just passes the screen is costly to confirm, and a better one usually follows. So such
# snapshots are passed over until the run is `eval.patience` times as long as when the first was seen.
# Until then a screen must lead by this many margins, and a confirmation is dropped if it falls below that many.
CLEAR_MARGINS, LOST_MARGINS = 1.4, 0.6


class Evaluator:
    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        self.job, self.shared, self.send, self.config = job, shared, send, job.config.eval
        self.runner, self.averager = EpisodeRunner(job, shared, send), Averager(shared)
        seeking = self.config.stop_when_solved or self.config.check_solved
        self.threshold = self.config.solved_reward if seeking else None
        self.share = min(self.config.cpu_share * usable_cores(), 1.0)
        self.best_model = BestModel(self.runner, send)
        shared["confirmed"][:] = 0
        self.latest_mean = -math.inf
        self.judged_steps = -1
        self.rank_after = 0.0
        self.marginal_since = math.inf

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
            self.shared.schedule_next_hold()
            if snapshot.counters.steps != self.judged_steps:
                cost = self._evaluate(snapshot, last)
                self.judged_steps = snapshot.counters.steps
                self.shared["closing_seconds"][0] = self._closing_seconds()
            if not measured and self.shared.phase < Phase.OUT_OF_TIME and not (self.best and self.best.solved):
                self.send(self.runner.measure_random_play())
                measured = True
            if last:
                break
        if self.best_model.model and self.best_model.may_race:
            for final in final_scores(self.runner, self.best_model.model):
                self.send(final)
        if self.judged_steps >= 0:
            self.best_model.rematch()

    def _closing_seconds(self) -> float:
        """What the last evaluation and the final score will take."""
        return (self.config.screen_episodes + episodes_wanted(self.runner)) * self.runner.episode_seconds

    def _rest(self, cost: float) -> None:
        """Wait for the next scheduled snapshot, or long enough to keep within the CPU share."""
        began = time.monotonic()
        while self.shared.phase == Phase.TRAINING:
            if self.averager.error:
                raise self.averager.error
            if self.config.interval_frames:
                due = self.shared.held
            else:
                share = self.share * (PROMISING_BOOST if self._promising() else 1)
                rested = time.monotonic() - began >= max(cost * (1 / share - 1), LEAST_REST_SECONDS)
                if share := self.config.step_share or 0:
                    spent = self.shared["eval_frames"].sum() - self.runner.random_frames
                    rested = spent <= share * self.shared.frames and (rested or self.runner.slow)
                # However dear a look is, the last one must not get so old that it says nothing of the run.
                rested |= self.shared.frames >= STALE * self.judged_steps > 0 and bool(self.config.step_share)
                due = rested and self.shared.frames > max(self.judged_steps, self.job.config.env.warmup_steps)
            # The last weights get the fuller, final evaluation.
            if due and not self.shared.budget_spent:
                return
            time.sleep(0.005 if self.config.interval_frames else 0.05)
        self.runner.heartbeat.check()

    def _promising(self) -> bool:
        if self.threshold is None or (self.best and self.best.solved):
            return False
        recent = self.shared.recent_return
        reached = max(self.latest_mean, -math.inf if recent is None else recent)
        worst = min(self.runner.worst, self.threshold)
        return reached >= worst + PROMISING * (self.threshold - worst)

    def _evaluate(self, snapshot: Checkpoint, last: bool) -> float:
        """Look, then screen, then confirm, going on only while it is worth it. Returns the seconds to rest for."""
        began, first_seed = time.monotonic(), self.runner.next_seed
        episodes: list[Episode] = []
        try:
            self._play_on(snapshot, episodes, self.config.episodes, last)
            cost = time.monotonic() - began
            self.runner.check_seed()
            bar, look = self._bar(), score(episodes)
            contender = self._worth_confirming(snapshot, episodes, bar, last)
            # Early on, each snapshot beats the last. Ranking them all would cost more than looking does.
            may_rank = last or self.config.interval_frames or began >= self.rank_after or self._leaps(episodes)
            ranked = self.best is None and not (last or contender)
            if not ranked and (contender or (may_rank and self.best_model.beaten_by(look))):
                count = max(self.config.screen_episodes, self.config.episodes)
                if self.best and not (contender or last):
                    count = min(count, 2 * self.best.episodes)
                # Half of the time that is left belongs to the final score.
                in_time = self.shared.seconds_left / max(self.runner.episode_seconds, 1e-9) / 2
                self._play_on(snapshot, episodes, int(min(count, len(episodes) + in_time)), last)
                ranked, self.rank_after = True, time.monotonic() + (time.monotonic() - began - cost) / self.share
        except Stopped:
            self._keep_what_ended(snapshot, episodes, first_seed)
            self.runner.heartbeat.check()
            return 0.0
        evaluation = score(episodes)
        self.latest_mean = evaluation.mean
        if may_rank and not contender and self.best_model.too_close_to(evaluation):
            report = self._report(snapshot, episodes, evaluation)
            try:
                self.best_model.race(snapshot, evaluation, ranked, last)
            finally:
                self._send(report)
        else:
            self._conclude(snapshot, episodes, evaluation, ranked and self.best_model.beaten_by(evaluation))
        if contender and self._worth_confirming(snapshot, episodes, bar, last):
            self._confirm(snapshot, bar, episodes, last)
        self.shared["healthy_frames"][self.job.index] = sum(env.frames for env in self.runner.eval_envs.envs)
        return cost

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
            evaluation, best = score(fair), self.best
            self._conclude(
                snapshot, fair, evaluation, not best or (not best.solved and ranking.displaces(evaluation, best))
            )

    def _bar(self) -> float:
        """The mean that makes a snapshot worth confirming."""
        if self.threshold is None:
            return math.inf
        if not (self.best and self.best.solved):
            return self.threshold
        rested = (
            self.config.interval_frames or self.shared.phase != Phase.TRAINING or time.monotonic() >= self.rank_after
        )
        return math.nextafter(max(self.threshold, self.best.mean), math.inf) if rested else math.inf

    def _leaps(self, episodes: list[Episode]) -> bool:
        if self.best is None or self.config.solved_reward is None:
            return False
        distance = abs(self.config.solved_reward - self.runner.worst)
        return score(episodes).cautious_mean - self.best.mean > LEAP * distance

    def _worth_confirming(self, snapshot: Checkpoint, episodes: list[Episode], bar: float, last: bool) -> bool:
        rewards = [episode.reward for episode in episodes]
        lead = float(np.mean(rewards)) - bar
        if lead < 0 or self.shared.phase == Phase.OUT_OF_TIME or self._cut_unasked(episodes):
            return False
        self.marginal_since = min(self.marginal_since, snapshot.counters.steps)
        clear = lead >= CLEAR_MARGINS * solve_rule.margin(rewards, self.runner.worst, self.config.solved_episodes)
        return clear or self._settling(snapshot, last)

    def _cut_unasked(self, episodes: list[Episode]) -> bool:
        """What an episode would have earned after our own cut is unknown, so such a score solves nothing."""
        config = self.job.config
        if config.cut_was_asked_for or not any(episode.hit_limit for episode in episodes):
            return False
        text = (
            f"Greedy episodes were cut at {config.greedy_limit:,} frames, so their score cannot solve the task. "
            "Raise eval.max_episode_frames, or make a length part of the task with collector.max_frames_per_traj."
        )
        self.send(Notice(text, warning=True, once=True))
        return True

    def _settling(self, snapshot: Checkpoint, last: bool) -> bool:
        """Whether a marginal snapshot is as good as it will get."""
        return last or snapshot.counters.steps >= self.config.patience * self.marginal_since

    def _confirm(self, snapshot: Checkpoint, bar: float, screen: list[Episode], last: bool) -> None:
        """The screen's episodes chose this snapshot, so they flatter it. Only fresh ones count here."""
        assert self.threshold is not None
        began, count = time.monotonic(), self.config.solved_episodes
        self.shared["healthy_frames"][self.job.index] = 0
        self.send(Notice(f"Confirming the snapshot from step {snapshot.counters.steps:,} on {count} fresh episodes."))
        episodes: list[Episode] = []
        rewards: list[float] = []
        typical_best = max(episode.reward for episode in screen)

        # Once training is only waiting for this answer, its cores are better spent on it.
        self.runner.check_seed()
        helpers = self.runner.helpers()
        outcome, owed, settling = Verdict.UNSURE, 0, self._settling(snapshot, last)
        # While training waits, the episodes under way must make the grade: those not yet begun are no excuse.
        ahead = count if settling or helpers is None else self.runner.eval_envs.most_open * (helpers + 1)
        for number, share in enumerate(solve_rule.ROUNDS, 1):
            owed += math.ceil(share * count)
            self.shared["confirmed"][:] = len(rewards), owed
            with contextlib.closing(self.runner.play(snapshot, owed - len(rewards), helpers)) as played:
                for episode in played:
                    episodes.append(episode)
                    rewards.append(episode.reward)
                    self.shared["confirmed"][0] = len(rewards)
                    # The margin that these episodes will have, if the rest go well.
                    hoped = rewards + [typical_best] * (owed - len(rewards))
                    needed = bar + (0 if settling else LOST_MARGINS * solve_rule.margin(hoped, self.runner.worst, owed))
                    lost = solve_rule.hopeless(rewards, needed, min(owed, len(rewards) + ahead), typical_best)
                    lost = lost or self._cut_unasked([episode])
                    if lost or self.shared.phase == Phase.OUT_OF_TIME:
                        break
            outcome = Verdict.FAILED
            if len(rewards) == owed and not lost:
                outcome = solve_rule.judge(rewards, self.threshold, self.runner.worst, number == len(solve_rule.ROUNDS))
            if outcome != Verdict.UNSURE:
                break
        self.rank_after = time.monotonic() + (time.monotonic() - began) / (self.share * PROMISING_BOOST)
        self.shared["confirmed"][:] = 0
        evaluation = score(episodes, solved=outcome == Verdict.SOLVED)
        if settling:
            self.marginal_since = math.inf
        if not evaluation.solved:
            count_words = f"{len(rewards)} episodes{format_cut(evaluation.capped)} of {TaskId.of(self.job.config)}"
            self.send(Notice(f"Not confirmed: {format_score(evaluation.mean)} after {count_words}."))
        screened_as_best = self.best_steps == snapshot.counters.steps
        # An abandoned round is no fair sample, since its short episodes ended first.
        if len(rewards) == owed:
            self._conclude(snapshot, episodes, evaluation, evaluation.solved or screened_as_best)
        elif screened_as_best:  # but best.dat must not keep a score that later episodes have belied
            self._conclude(snapshot, screen + episodes, score(screen + episodes), True)

    def _conclude(self, snapshot: Checkpoint, episodes: list[Episode], evaluation: Evaluation, is_best: bool) -> None:
        if is_best:
            self.best_model.save(snapshot, evaluation)
        self._send(self._report(snapshot, episodes, evaluation))

    def _send(self, report: Evaluated) -> None:
        if self.best:
            report.metrics["eval/best_reward"] = self.best.mean
        self.send(report)

    def _report(self, snapshot: Checkpoint, episodes: list[Episode], evaluation: Evaluation) -> Evaluated:
        metrics = {
            "eval/reward_sum": evaluation.mean,
            "eval/reward_std": evaluation.std,
            "eval/episode_length": float(np.mean([episode.length for episode in episodes])),
            "eval/episodes": evaluation.episodes,
            "eval/solved": int(evaluation.solved),
            "eval/snapshot_steps": snapshot.counters.steps,
            "eval/snapshot_seconds": round(snapshot.counters.seconds, 3),
        }
        metrics |= {"eval/capped_episodes": evaluation.capped} if evaluation.capped else {}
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
    if job.config.algorithm.repeatable:
        make_gpu_repeatable(job.device)
    evaluator = Evaluator(job, shared, send)
    with contextlib.closing(evaluator.runner.eval_envs), contextlib.suppress(Stopped):
        evaluator.run()
