"""The evaluator process: it syncs with the shared weights, plays them, compares them with the best, and saves."""

import contextlib
import math
import time
from collections.abc import Callable

from hogwild.evaluation.best_model import BestModel
from hogwild.evaluation.closing import close
from hogwild.evaluation.confirmation import Confirmation
from hogwild.evaluation.evaluating import Evaluating
from hogwild.evaluation.play import Episode
from hogwild.seeds import Stream, seed_globals
from hogwild.shared.cells import LONGEST_PAUSE, POLL_SECONDS
from hogwild.shared.job import Job
from hogwild.shared.state import Phase, SharedState, Stopped
from hogwild.storage.checkpoint import Checkpoint

# A run is promising once it has come this far from its worst score towards the threshold. Looks then come more often.
PROMISING = 0.8
PROMISING_BOOST = 4
# A look is taken to cost at least this, so that cheap ones do not come all the time.
LEAST_LOOK_SECONDS = 0.02


def test(job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
    seed_globals(job.seed(Stream.GLOBALS))
    evaluator = Evaluator(job, shared, send)
    with contextlib.closing(evaluator.arena), contextlib.suppress(Stopped):
        evaluator.run()


class Evaluator(Evaluating):
    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        super().__init__(job, shared, send)
        self.best = BestModel(self)
        seeks = self.settings.stop_when_solved or self.settings.check_solved
        self.confirmation = Confirmation(self, self.best) if seeks else None
        self.born_after_training = shared.cells.phase != Phase.TRAINING
        self.judged_steps = -1
        self.latest_mean = -math.inf
        self.look_seconds = 0.0

    def run(self) -> None:
        last = False
        while not (last or (self.best.solved and self.settings.stop_when_solved)):
            snapshot, last = self.sync()
            if snapshot.counters.steps != self.judged_steps or (last and not self.best.score):
                self.judge(snapshot, last)
            has_time = self.shared.cells.phase < Phase.OUT_OF_TIME
            if has_time and not (self.random_play or self.best.solved or self.job.life):
                self.measure_random_play()
            self.while_waiting()
            if self.owned["evaluator"]:
                self.shared.schedule_next_hold()
        # If an environment keeps killing this process, its last episodes must not be tried for ever.
        close(self, self.best, self.confirmation, may_play=not (self.job.life and self.born_after_training))

    def sync(self) -> tuple[Checkpoint, bool]:
        """Waits until a look is due, and freezes the weights and the statistics. Also says if they are the last."""
        began = time.monotonic()
        cells = self.shared.cells
        while cells.phase == Phase.TRAINING and not self._is_due(time.monotonic() - began):
            if self.averager.error:
                raise self.averager.error
            time.sleep(LONGEST_PAUSE if self.settings.interval_frames else POLL_SECONDS)
        self.heartbeat.check()
        self.interruptible = cells.phase == Phase.TRAINING
        snapshot = self.shared.snapshot(self.averager.averages)
        self.outliers = snapshot.outliers
        # If an extension steers training from here, training waits for the whole look, so that a seeded run repeats.
        if not self.owned["evaluator"]:
            self.shared.schedule_next_hold()
        return snapshot, not self.interruptible

    def _is_due(self, rested: float) -> bool:
        """The evaluator leaves most of the cores, and of a slow simulator's steps, to training."""
        shared = self.shared
        settings = self.settings
        frames = self.shared.frames
        if shared.budget_spent:  # the last weights get the fuller, final evaluation
            return False
        if settings.interval_frames:
            return frames >= shared.cells.hold_at
        if frames <= max(self.judged_steps, self.config.env.warmup_steps):
            return False
        share = self.core_share * (PROMISING_BOOST if self._is_promising() else 1)
        has_rested = rested >= max(self.look_seconds, LEAST_LOOK_SECONDS) * (1 / share - 1)
        if not settings.step_share:
            return has_rested
        spent = shared.cells.eval_frames.sum() - sum(episode.length for episode in self.random_episodes)
        # However dear a look is, the last one must not get so old that it says nothing of the run.
        is_stale = frames >= 2 * self.judged_steps > 0
        return is_stale or (spent <= settings.step_share * frames and (has_rested or self.config.facts.slow_steps))

    def _is_promising(self) -> bool:
        threshold = self.settings.solved_reward
        recent = self.shared.recent_return
        if threshold is None or not self.confirmation or self.best.solved:
            return False
        worst = min(self.worst, threshold)
        return max(self.latest_mean, -math.inf if recent is None else recent) >= worst + PROMISING * (threshold - worst)

    def look(self, snapshot: Checkpoint) -> list[Episode]:
        """Every snapshot plays a few fresh episodes. The first shows how many more can be afforded."""
        episodes: list[Episode] = []
        began = time.monotonic()
        first_seed = self.next_seed
        count = self.settings.episodes
        with contextlib.suppress(Stopped):
            self.play_fresh(snapshot, 1 if self.arena.open().can_pause else count, episodes)
            if not self.requirements:
                count = int(min(count, self.affordable_episodes()))
            self.play_fresh(snapshot, max(count - len(episodes), 0), episodes)
        self.look_seconds = time.monotonic() - began
        # Short episodes end first, so of an unfinished set only an unbroken run of seeds is fair.
        episodes.sort(key=lambda episode: episode.seed)
        return [episode for seed, episode in enumerate(episodes, first_seed) if episode.seed == seed]

    def judge(self, snapshot: Checkpoint, last: bool) -> None:
        """After its look, a snapshot may be confirmed as solved, or challenge the best."""
        self.judged_steps = snapshot.counters.steps
        cells = self.shared.cells
        episodes = self.look(snapshot)
        if not episodes:
            return self.heartbeat.check()
        look = self.score(episodes)
        metrics = dict[str, float]()
        solving = list[Episode]()
        self.latest_mean = look.mean
        closing_seconds = self.arena.episode_seconds * self.closing_episodes()
        self.reserved_seconds = last * min(2 * closing_seconds, self.shared.seconds_left / 2)
        try:
            for extension in self.extensions:
                metrics |= extension.after_evaluation(episodes) or {}
            self.post_states()
            if not self.best.score:
                self.best.replace(snapshot, look, [])
            if self.confirmation and self.confirmation.solves(snapshot, episodes, last):
                solving = self.confirmation.solving_episodes
            else:
                self.best.consider(snapshot, look, last)
        except Stopped:
            self.heartbeat.check()
        finally:
            self.report(snapshot, episodes, look, self.best.model, metrics)
        if solving and self.best.score:
            self.report(snapshot, solving, self.best.score, self.best.model, {})
        self.reserved_seconds = 0.0
        cells.healthy_frames[-1] = cells.eval_frames[-1]
        # The last challenger must be tested on the requirements too, with up to twice the closing episodes.
        challenge = self.settings.screen_episodes + self.episodes_for_requirements()
        cells.closing_seconds = self.arena.episode_seconds * challenge + closing_seconds
