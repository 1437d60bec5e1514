"""The evaluator process: tests frozen snapshots, keeps the best, and confirms a solve."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable

import numpy as np

from hogwild import checkpoint, verdict
from hogwild.checkpoint import Checkpoint, Evaluation
from hogwild.errors import UsageError
from hogwild.exam import MAX_GAMES
from hogwild.examiner import Examiner
from hogwild.job import Evaluated, Job, Notice
from hogwild.player_util import Episode
from hogwild.shared_state import Phase, SharedState, Stopped
from hogwild.upkeep import Upkeep
from hogwild.utils import Stream, seed_globals, usable_cores
from hogwild.verdict import Verdict

LEAST_REST_SECONDS = 0.5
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
        self.examiner, self.upkeep = Examiner(job, shared), Upkeep(shared)
        seeking = self.config.stop_when_solved or self.config.check_solved
        self.threshold = self.config.solved_reward if seeking else None
        self.share = min(self.config.cpu_share * usable_cores(), 1.0)
        self.best = self._saved_best()
        self.latest_mean = -math.inf
        self.judged_steps = self.best_steps = -1
        self.rank_after = 0.0
        self.marginal_since = math.inf

    def _saved_best(self) -> Evaluation | None:
        """best.dat is the record, so a replacement or a resumed run goes on from it."""
        try:
            return checkpoint.load(self.job.best_path).evaluation
        except UsageError:
            return None

    def run(self) -> None:
        self.upkeep.start()
        cost = 0.0
        while not (self.config.stop_when_solved and self.best and self.best.solved):
            self._rest(cost)
            last = self.shared.phase != Phase.TRAINING
            snapshot = self.shared.snapshot(self.upkeep.averages)
            self.shared.schedule_next_hold()
            if snapshot.counters.steps != self.judged_steps:
                cost = self._evaluate(snapshot, last)
                self.judged_steps = snapshot.counters.steps
            if last:
                return

    def _rest(self, cost: float) -> None:
        """Wait for the next scheduled snapshot, or long enough to keep within the CPU share."""
        began = time.monotonic()
        while self.shared.phase == Phase.TRAINING:
            if self.upkeep.error:
                raise self.upkeep.error
            if self.config.interval_frames:
                due = self.shared.held
            else:
                share = self.share * (PROMISING_BOOST if self._promising() else 1)
                rested = time.monotonic() - began >= max(cost * (1 / share - 1), LEAST_REST_SECONDS)
                due = rested and self.shared.frames > max(self.judged_steps, self.job.config.env.warmup_steps)
            # The last weights get the fuller, final evaluation.
            if due and not self.shared.budget_spent:
                return
            time.sleep(0.005 if self.config.interval_frames else 0.05)
        self.examiner.pulse.check()

    def _promising(self) -> bool:
        if self.threshold is None or (self.best and self.best.solved):
            return False
        recent = self.shared.recent_return
        score = max(self.latest_mean, -math.inf if recent is None else recent)
        worst = min(self.examiner.worst, self.threshold)
        return score >= worst + PROMISING * (self.threshold - worst)

    def _evaluate(self, snapshot: Checkpoint, last: bool) -> float:
        """Look, then screen, then confirm, going on only while it is worth it. Returns the seconds to rest for."""
        began = time.monotonic()
        episodes = list(self.examiner.play(snapshot, self.config.episodes))
        cost = time.monotonic() - began
        bar = self._bar()
        contender = self._worth_confirming(snapshot, episodes, bar, last)
        # Early on, each snapshot beats the last. Ranking them all would cost more than looking does.
        may_rank = last or self.config.interval_frames or began >= self.rank_after or self._leaps(episodes)
        ranked = self.best is None and not (last or contender)
        if not ranked and (contender or (may_rank and self._beats_best(_score(episodes)))):
            count = max(self.config.screen_episodes, self.config.episodes)
            if self.best and not (contender or last):
                count = min(count, 2 * self.best.episodes)
            episodes += self.examiner.play(snapshot, max(count - len(episodes), 0))
            ranked, self.rank_after = True, time.monotonic() + (time.monotonic() - began - cost) / self.share
        evaluation = _score(episodes)
        self.latest_mean = evaluation.mean
        self._conclude(snapshot, episodes, evaluation, ranked and self._beats_best(evaluation))
        if contender and self._worth_confirming(snapshot, episodes, bar, last):
            self._confirm(snapshot, bar, episodes, last)
        self.shared["progress"][self.job.index] = sum(game.frames for game in self.examiner.court.games)
        return cost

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

    def _beats_best(self, evaluation: Evaluation) -> bool:
        return self.best is None or (not self.best.solved and evaluation.cautious_mean >= self.best.cautious_mean)

    def _leaps(self, episodes: list[Episode]) -> bool:
        if self.best is None or self.config.solved_reward is None:
            return False
        distance = abs(self.config.solved_reward - self.examiner.worst)
        return _score(episodes).cautious_mean - self.best.mean > LEAP * distance

    def _worth_confirming(self, snapshot: Checkpoint, episodes: list[Episode], bar: float, last: bool) -> bool:
        rewards = [episode.reward for episode in episodes]
        lead = float(np.mean(rewards)) - bar
        if lead < 0 or self.shared.phase == Phase.OUT_OF_TIME:
            return False
        self.marginal_since = min(self.marginal_since, snapshot.counters.steps)
        clear = lead >= CLEAR_MARGINS * verdict.margin(rewards, self.examiner.worst, self.config.solved_episodes)
        return clear or self._settling(snapshot, last)

    def _settling(self, snapshot: Checkpoint, last: bool) -> bool:
        """Whether a marginal snapshot is as good as it will get."""
        return last or snapshot.counters.steps >= self.config.patience * self.marginal_since

    def _confirm(self, snapshot: Checkpoint, bar: float, screen: list[Episode], last: bool) -> None:
        """The screen's episodes chose this snapshot, so they flatter it. Only fresh ones count here."""
        assert self.threshold is not None
        began, count = time.monotonic(), self.config.solved_episodes
        self.shared["progress"][self.job.index] = 0
        self.send(Notice(f"Confirming the snapshot from step {snapshot.counters.steps:,} on {count} fresh episodes."))
        episodes: list[Episode] = []
        rewards: list[float] = []
        typical_best = max(episode.reward for episode in screen)

        # Once training is only waiting for this answer, its cores are better spent on it.
        lend = self.config.stop_when_solved and not self.job.config.synchronous
        nearby = 0 if self.job.config.cluster.address else self.job.config.ranks
        helpers = min(nearby, usable_cores() - 1) if lend else None
        outcome, owed, settling = Verdict.UNSURE, 0, self._settling(snapshot, last)
        # While training waits, the episodes under way must make the grade: those not yet begun are no excuse.
        ahead = count if settling or helpers is None else MAX_GAMES * (helpers + 1)
        for number, share in enumerate(verdict.ROUNDS, 1):
            owed += math.ceil(share * count)
            with contextlib.closing(self.examiner.play(snapshot, owed - len(rewards), helpers)) as played:
                for episode in played:
                    episodes.append(episode)
                    rewards.append(episode.reward)
                    # The margin that these episodes will have, if the rest go well.
                    hoped = rewards + [typical_best] * (owed - len(rewards))
                    needed = bar + (0 if settling else LOST_MARGINS * verdict.margin(hoped, self.examiner.worst, owed))
                    lost = verdict.hopeless(rewards, needed, min(owed, len(rewards) + ahead), typical_best)
                    if lost or self.shared.phase == Phase.OUT_OF_TIME:
                        break
            outcome = Verdict.FAILED
            if len(rewards) == owed and not lost:
                outcome = verdict.judge(rewards, self.threshold, self.examiner.worst, number == len(verdict.ROUNDS))
            if outcome != Verdict.UNSURE:
                break
        self.rank_after = time.monotonic() + (time.monotonic() - began) / (self.share * PROMISING_BOOST)
        evaluation = Evaluation.of(rewards, solved=outcome == Verdict.SOLVED)
        if settling:
            self.marginal_since = math.inf
        if not evaluation.solved:
            self.send(Notice(f"Not confirmed: {evaluation.mean:.1f} after {evaluation.episodes} episodes."))
        screened_as_best = self.best_steps == snapshot.counters.steps
        # An abandoned round is no fair sample, since its short episodes ended first.
        if len(rewards) == owed:
            self._conclude(snapshot, episodes, evaluation, evaluation.solved or screened_as_best)
        elif screened_as_best:  # but best.dat must not keep a score that later episodes have belied
            self._conclude(snapshot, screen + episodes, _score(screen + episodes), True)

    def _conclude(self, snapshot: Checkpoint, episodes: list[Episode], evaluation: Evaluation, is_best: bool) -> None:
        if is_best:
            try:
                checkpoint.save(dataclasses.replace(snapshot, evaluation=evaluation), self.job.best_path)
                self.best, self.best_steps = evaluation, snapshot.counters.steps
            except OSError as error:
                if evaluation.solved:
                    raise
                self.send(Notice(f"Could not save {self.job.best_path}: {error.strerror}.", warning=True))
        metrics = {
            "eval/reward_sum": evaluation.mean,
            "eval/reward_std": evaluation.std,
            "eval/episode_length": float(np.mean([episode.length for episode in episodes])),
            "eval/episodes": evaluation.episodes,
            "eval/solved": int(evaluation.solved),
            "eval/snapshot_steps": snapshot.counters.steps,
            "eval/snapshot_seconds": round(snapshot.counters.seconds, 3),
        }
        for name, spec in self.job.specs.items() if len(self.job.specs) > 1 else ():
            own = [reward for item in episodes for agent, reward in item.agent_rewards.items() if agent in spec.agents]
            if own:
                metrics[f"eval/{name}/reward_sum"] = float(np.mean(own))
        tallies, self.examiner.court.tallies = self.examiner.court.tallies.values(), {}
        actions = [dimension for tally in tallies for dimension in tally.dimensions()]
        self.send(Evaluated(snapshot.counters.steps, evaluation, metrics, actions))


def _score(episodes: list[Episode]) -> Evaluation:
    return Evaluation.of([episode.reward for episode in episodes])


def test(job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
    seed_globals(job.seed(Stream.GLOBALS))
    evaluator = Evaluator(job, shared, send)
    with contextlib.closing(evaluator.examiner.court), contextlib.suppress(Stopped):
        evaluator.run()
