"""The evaluator process: tests frozen snapshots, keeps the best, and confirms a solve."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable

import numpy as np

from hogwild import checkpoint, publishing, race, ranking, verdict
from hogwild.checkpoint import Checkpoint, Evaluation
from hogwild.errors import UsageError
from hogwild.examiner import Examiner
from hogwild.job import Evaluated, Job, Notice
from hogwild.player_util import Episode, score
from hogwild.shared_state import Phase, SharedState, Stopped
from hogwild.task_id import TaskId
from hogwild.upkeep import Upkeep
from hogwild.utils import Stream, format_score, seed_globals, usable_cores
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
# What comparing with the published model may cost: a share of the run's time, within these seconds.
REMATCH_SHARE, REMATCH_SECONDS = 0.05, (3.0, 60.0)


class Evaluator:
    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        self.job, self.shared, self.send, self.config = job, shared, send, job.config.eval
        self.examiner, self.upkeep = Examiner(job, shared, send), Upkeep(shared)
        seeking = self.config.stop_when_solved or self.config.check_solved
        self.threshold = self.config.solved_reward if seeking else None
        self.share = min(self.config.cpu_share * usable_cores(), 1.0)
        self.best_model = self._saved_best()
        self.raced_until = float(shared.frames)
        """The training frames whose share for races is spent."""
        # If an environment keeps killing this process, the extras at the end must not be tried for ever.
        self.extras = not (job.life and shared.phase != Phase.TRAINING)
        shared["confirmed"][:] = 0
        self.latest_mean = -math.inf
        self.judged_steps = self.best_steps = -1
        self.rank_after = 0.0
        self.marginal_since = math.inf

    @property
    def best(self) -> Evaluation | None:
        return self.best_model.evaluation if self.best_model else None

    def _saved_best(self) -> Checkpoint | None:
        """best.dat is the record, so a replacement or a resumed run goes on from it."""
        try:
            return checkpoint.load(self.job.best_path)
        except UsageError:
            return None

    def run(self) -> None:
        self.upkeep.start()
        self.examiner.prepare()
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
                break
        if self.extras and self.judged_steps >= 0:
            self._rematch()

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
        reached = max(self.latest_mean, -math.inf if recent is None else recent)
        worst = min(self.examiner.worst, self.threshold)
        return reached >= worst + PROMISING * (self.threshold - worst)

    def _evaluate(self, snapshot: Checkpoint, last: bool) -> float:
        """Look, then screen, then confirm, going on only while it is worth it. Returns the seconds to rest for."""
        began, first_seed = time.monotonic(), self.examiner.next_seed
        episodes: list[Episode] = []
        try:
            self._play_on(snapshot, episodes, self.config.episodes, last)
            cost = time.monotonic() - began
            self.examiner.check_seed()
            bar, look = self._bar(), score(episodes)
            contender = self._worth_confirming(snapshot, episodes, bar, last)
            # Early on, each snapshot beats the last. Ranking them all would cost more than looking does.
            may_rank = last or self.config.interval_frames or began >= self.rank_after or self._leaps(episodes)
            ranked = self.best is None and not (last or contender)
            if not ranked and (contender or (may_rank and self._beats_best(look))):
                count = max(self.config.screen_episodes, self.config.episodes)
                if self.best and not (contender or last):
                    count = min(count, 2 * self.best.episodes)
                self._play_on(snapshot, episodes, count, last)
                ranked, self.rank_after = True, time.monotonic() + (time.monotonic() - began - cost) / self.share
        except Stopped:
            self._keep_what_ended(snapshot, episodes, first_seed)
            self.examiner.pulse.check()
            return 0.0
        evaluation = score(episodes)
        self.latest_mean = evaluation.mean
        if (
            may_rank
            and not contender
            and self.best
            and not (self.best.solved or ranking.settled(evaluation, self.best))
        ):
            self._race(snapshot, self._report(snapshot, episodes, evaluation), ranked, last)
        else:
            self._conclude(snapshot, episodes, evaluation, ranked and self._beats_best(evaluation))
        if contender and self._worth_confirming(snapshot, episodes, bar, last):
            self._confirm(snapshot, bar, episodes, last)
        self.shared["progress"][self.job.index] = sum(game.frames for game in self.examiner.court.games)
        return cost

    def _play_on(self, snapshot: Checkpoint, episodes: list[Episode], count: int, last: bool) -> None:
        with contextlib.closing(self.examiner.play(snapshot, max(count - len(episodes), 0))) as played:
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

    def _play_for_score(self, model: Checkpoint, count: int) -> Evaluation:
        return score(list(self.examiner.play(model, count)))

    def _race(self, snapshot: Checkpoint, report: Evaluated, screened: bool, last: bool) -> None:
        """The best so far was chosen for its score, and so was probably lucky. It has to earn that score again."""
        assert self.best_model and self.best
        steps, examiner = snapshot.counters.steps, self.examiner
        left = race.final_allowance(steps) if last else race.RUNNING_SHARE * (steps - self.raced_until)

        def play(model: Checkpoint, count: int) -> Evaluation:
            nonlocal left
            evaluation = self._play_for_score(model, count)
            left -= count * examiner.episode_frames
            self.raced_until += count * examiner.episode_frames / race.RUNNING_SHARE
            return evaluation

        scores = [report.evaluation, self.best]
        try:
            race.race([snapshot, self.best_model], scores, play, lambda: self.extras * left / examiner.episode_frames)
        finally:
            examiner.court.tallies = {}
            new, old = scores
            enough = screened or new.episodes >= min(old.episodes, self.config.screen_episodes)
            if enough and _ahead(new, old):
                self._save_best(snapshot, new)
            elif old != self.best:
                self._save_best(self.best_model, old)
            self._send(report)

    def _rematch(self) -> None:
        """Where the stored scores cannot say whether to publish the best model, play it against the published one."""
        ours, path, examiner = self.best_model, self.job.publish_path, self.examiner
        if not (ours and ours.evaluation and path and (rival := publishing.close_rival(ours, path))):
            return
        assert rival.evaluation
        least, most = REMATCH_SECONDS
        deadline = time.monotonic() + min(max(REMATCH_SHARE * self.shared.seconds, least), most)

        def affordable() -> float:
            return (deadline - time.monotonic()) / max(examiner.episode_seconds, 1e-9)

        if (count := int(min(affordable() / 2, ranking.SOUND_EPISODES))) < race.LEAST_EPISODES:
            return
        with examiner.unlogged():
            scores = [self._play_for_score(model, count) for model in (ours, rival)]
            try:
                race.race([ours, rival], scores, self._play_for_score, affordable)
            finally:
                self.send(publishing.Rematch((ours.evaluation, rival.evaluation), (scores[0], scores[1])))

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
        return self.best is None or (not self.best.solved and _ahead(evaluation, self.best))

    def _leaps(self, episodes: list[Episode]) -> bool:
        if self.best is None or self.config.solved_reward is None:
            return False
        distance = abs(self.config.solved_reward - self.examiner.worst)
        return score(episodes).cautious_mean - self.best.mean > LEAP * distance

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
        self.examiner.check_seed()
        helpers = self.examiner.helpers()
        outcome, owed, settling = Verdict.UNSURE, 0, self._settling(snapshot, last)
        # While training waits, the episodes under way must make the grade: those not yet begun are no excuse.
        ahead = count if settling or helpers is None else self.examiner.court.most_open * (helpers + 1)
        for number, share in enumerate(verdict.ROUNDS, 1):
            owed += math.ceil(share * count)
            self.shared["confirmed"][:] = len(rewards), owed
            with contextlib.closing(self.examiner.play(snapshot, owed - len(rewards), helpers)) as played:
                for episode in played:
                    episodes.append(episode)
                    rewards.append(episode.reward)
                    self.shared["confirmed"][0] = len(rewards)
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
        self.shared["confirmed"][:] = 0
        evaluation = score(episodes, solved=outcome == Verdict.SOLVED)
        if settling:
            self.marginal_since = math.inf
        if not evaluation.solved:
            task = TaskId.of(self.job.config)
            self.send(
                Notice(f"Not confirmed: {format_score(evaluation.mean)} after {len(rewards)} episodes of {task}.")
            )
        screened_as_best = self.best_steps == snapshot.counters.steps
        # An abandoned round is no fair sample, since its short episodes ended first.
        if len(rewards) == owed:
            self._conclude(snapshot, episodes, evaluation, evaluation.solved or screened_as_best)
        elif screened_as_best:  # but best.dat must not keep a score that later episodes have belied
            self._conclude(snapshot, screen + episodes, score(screen + episodes), True)

    def _conclude(self, snapshot: Checkpoint, episodes: list[Episode], evaluation: Evaluation, is_best: bool) -> None:
        if is_best:
            self._save_best(snapshot, evaluation)
        self._send(self._report(snapshot, episodes, evaluation))

    def _save_best(self, snapshot: Checkpoint, evaluation: Evaluation) -> None:
        try:
            checkpoint.save(model := dataclasses.replace(snapshot, evaluation=evaluation), self.job.best_path)
            self.best_model, self.best_steps = model, snapshot.counters.steps
        except OSError as error:
            if evaluation.solved:
                raise
            self.send(Notice(f"Could not save {self.job.best_path}: {error.strerror}.", warning=True))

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
        for name, spec in self.job.specs.items() if len(self.job.specs) > 1 else ():
            own = [reward for item in episodes for agent, reward in item.agent_rewards.items() if agent in spec.agents]
            if own:
                metrics[f"eval/{name}/reward_sum"] = float(np.mean(own))
        tallies, self.examiner.court.tallies = self.examiner.court.tallies.values(), {}
        actions = [dimension for tally in tallies for dimension in tally.dimensions()]
        return Evaluated(snapshot.counters.steps, evaluation, metrics, actions)


def _ahead(new: Evaluation, old: Evaluation) -> bool:
    return ranking.lead(new, old) > 0 if new.spoilt or old.spoilt else new.cautious_mean >= old.cautious_mean


def test(job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
    seed_globals(job.seed(Stream.GLOBALS))
    evaluator = Evaluator(job, shared, send)
    with contextlib.closing(evaluator.examiner.court), contextlib.suppress(Stopped):
        evaluator.run()
