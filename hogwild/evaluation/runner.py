"""The evaluator's greedy episodes, and the episode log."""

import contextlib
import dataclasses
import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator

from hogwild.environment import choose_backend
from hogwild.envs.checks import probes
from hogwild.envs.failures import FailureDetector
from hogwild.envs.limit_scores import LEVEL
from hogwild.envs.outliers import NO_OUTLIERS, RETURN, Outliers
from hogwild.envs.task_id import TaskId
from hogwild.evaluation.confirmation import Confirmation
from hogwild.evaluation.episodes import Episode, mark_failures, score
from hogwild.evaluation.eval_envs import EvalBatch, EvalEnvs
from hogwild.shared.heartbeat import Heartbeat
from hogwild.shared.job import Job
from hogwild.shared.messages import Notice, Tally
from hogwild.shared.state import Phase, SharedState
from hogwild.storage.checkpoint import Checkpoint, Evaluation
from hogwild.utils import SPOILT_SCORE, Stream, format_duration, format_score, open_episode_log, usable_cores

RUNNING_MEAN_EPISODES = 100
RANDOM_EPISODES, RANDOM_FRAMES = 100, 2000
# Beyond this, playing episodes side by side saves no time, and a deadline would cut them all short.
SLOW_STEP_SECONDS = 1e-3
# One score may cost this share of the frames trained, or this many if steps are not slow.
SCORE_SHARE, CHEAP_FRAMES = 0.08, 5000


class EpisodeRunner:
    """Plays snapshots on fresh seeds in the real environment, and logs every episode."""

    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None] | None = None) -> None:
        self.job, self.send = job, send
        self.shared, self.heartbeat = shared, Heartbeat(shared, job.index, Phase.STOPPING)
        self.batched, self.confirmation = job.config.facts.batched, Confirmation(shared)
        self.eval_envs = (EvalBatch if self.batched else EvalEnvs)(job, shared, self.heartbeat)
        self.confirmation.close()  # a predecessor may have died with one open
        # Far above the seeds that people pass to `eval`, with room to count on within a signed 32-bit integer.
        self.next_seed = 2**30 + job.seed(Stream.EVALUATION) % 2**29
        self.log = open_episode_log(job.log_path)
        self.recent: deque[float] = deque(maxlen=RUNNING_MEAN_EPISODES)
        self.worst = math.inf
        task = TaskId.of(job.config)
        self.task_note = "" if str(task) == task.env_id else f", task {task}"
        self.seed_check: probes.SeedCheck | None = None
        self.seed_ignored, self.slow, self.logging = False, False, True
        self.random_frames = 0
        self.random_play: Evaluation | None = None
        self.with_baseline, self.baseline_seconds = bool(job.config.baseline), 0.0
        self.baseline_score: Evaluation | None = None
        """Over all that the baseline has played."""
        self.baseline_episodes: dict[int, Episode] = {}
        """On the latest seeds."""
        self.episode_frames = self.episode_seconds = 0.0
        """What an episode has lately cost."""
        self.detector, self.outliers = FailureDetector(), shared.outliers
        """As of the latest snapshot, so that a seeded run repeats."""

    @property
    def return_outliers(self) -> Outliers:
        return self.outliers.get(RETURN, NO_OUTLIERS)

    @property
    def affordable_episodes(self) -> float:
        """For one score. Long episodes would otherwise take more of the run than training does."""
        frames = max(SCORE_SHARE * self.shared.frames, 0 if self.slow else CHEAP_FRAMES)
        return math.inf if self.batched else frames / max(self.episode_frames, 1)

    def score(self, episodes: list[Episode], solved: bool = False, level: float = LEVEL) -> Evaluation:
        return score(episodes, solved, self.outliers, level)

    def _mark_failures(self, episodes: list[Episode]) -> None:
        if self.job.config.env.detect_failures:
            mark_failures(self.detector, episodes)

    def prepare(self) -> None:
        """Find out how many copies of the environment to play at once."""
        if self.batched:
            return
        (env,) = self.eval_envs.open(1)
        if self.job.config.training.max_seconds or self.job.config.eval.step_share:
            self.slow = probes.seconds_per_step(env) > SLOW_STEP_SECONDS
        if self.slow:
            self.eval_envs.most_open = 1
        if self.job.source.is_users:
            self.seed_check = probes.SeedCheck(env)
        self.check_seed()
        if self.eval_envs.turn.applies:  # that copy will be closed
            self.seed_check = None

    def check_seed(self) -> None:
        """Copies that ignore their seed may replay each other's luck. One copy's episodes are all new."""
        if self.seed_check and not self.seed_ignored and self.seed_check.ignores_seed():
            self.seed_ignored, self.eval_envs.most_open = True, 1
            text = (
                f"{self.job.source.id} ignores its seed, so its copies may repeat each other's episodes. Scores "
                "come from one copy alone. Draw all randomness from self.np_random, after super().reset(seed=seed)."
            )
            if self.send:
                self.send(Notice(text, warning=True, once=True))

    def measure_random_play(self) -> Tally:
        """What the diagnosis compares with. In a slow simulator it costs one episode.

        A further call adds as many episodes again, and the baseline plays those too.
        """
        first = self.random_play.episodes if self.random_play else 0
        episodes, frames, began, tally = [], 0, time.monotonic(), Tally()
        for episode in self.eval_envs.play_randomly(range(first, first + RANDOM_EPISODES)):
            episodes.append(episode)
            frames += episode.length
            slow = time.monotonic() - began > max(SLOW_STEP_SECONDS * frames, 1)
            if not self.batched and (frames >= RANDOM_FRAMES or slow or self.shared.phase >= Phase.OUT_OF_TIME):
                break
        self.shared.cells.eval_frames[self.job.index] += frames
        self.random_frames += frames
        self._mark_failures(episodes)
        played = dataclasses.replace(score(episodes), limits={})
        played = self.random_play = self.random_play.merge(played) if self.random_play else played
        if first:
            self._play_baseline([episode.seed for episode in episodes])
        for key, value in (("reward_mean", played.mean), ("reward_std", played.std), ("episodes", played.episodes)):
            tally.add(f"random/{key}", value)
        tally.add("random/failure_share", played.failures / played.episodes)
        return tally

    def helpers(self) -> int | None:
        """How many workers are to play in a confirmation, or None if training goes on meanwhile."""
        config = self.job.config
        if not config.eval.stop_when_solved or config.algorithm.repeatable:
            return None
        # A helper opens copies beside those that it trains on.
        limited = config.eval.num_envs or config.num_envs == 1
        if config.cluster.address or self.seed_ignored or self.batched or config.limit_count or config.baseline:
            return 0
        return (
            0
            if limited and choose_backend(self.job.source, config) == "gymnasium"
            else min(config.ranks, usable_cores() - 1)
        )

    def _play_baseline(self, seeds: list[int]) -> None:
        if self.with_baseline and seeds:
            began, played = time.monotonic(), self.eval_envs.play_baseline(seeds)
            self._mark_failures(played)
            self.baseline_seconds = (time.monotonic() - began) / len(seeds)
            self.shared.cells.eval_frames[self.job.index] += sum(episode.length for episode in played)
            self.baseline_episodes = {episode.seed: episode for episode in played}
            latest = dataclasses.replace(score(played), rewards={})
            self.baseline_score = self.baseline_score.merge(latest) if self.baseline_score else latest

    def play_again(self, snapshot: Checkpoint, count: int) -> Generator[Episode]:
        """On the seeds of the last call, which played as many."""
        self.next_seed -= count
        return self.play(snapshot, count)

    def play(self, snapshot: Checkpoint, count: int, helpers: int | None = None) -> Generator[Episode]:
        """Yields episodes as they end. Unless `helpers` is None, training pauses and that many workers play too."""
        seeds, self.next_seed = list(range(self.next_seed, self.next_seed + count)), self.next_seed + count
        self._play_baseline(seeds)
        began, frames = time.monotonic(), 0
        try:
            episodes = (
                self.eval_envs.play(snapshot, seeds)
                if helpers is None
                else self._play_together(snapshot, seeds, helpers)
            )
            for number, episode in enumerate(episodes, 1):
                episode.baseline = self.baseline_episodes.get(episode.seed)
                self._mark_failures([episode])
                self._log(snapshot, episode)
                frames += episode.length
                self.episode_frames, self.episode_seconds = frames / number, (time.monotonic() - began) / number
                self.episode_seconds += self.baseline_seconds
                yield episode
        finally:
            self.confirmation.close()

    def _play_together(self, snapshot: Checkpoint, seeds: list[int], helpers: int) -> Iterator[Episode]:
        missing = set(seeds)
        own: dict[int, Episode] = {}  # a helper passes on only part of each

        def arrivals() -> Iterator[Episode]:
            for episode in self.confirmation.submitted():
                if episode.seed in missing:
                    missing.remove(episode.seed)
                    yield own.get(episode.seed, episode)

        self.confirmation.open(snapshot, seeds, helpers)
        for episode in self.eval_envs.play(snapshot, self.confirmation.share(seeds[0], 0)):
            own[episode.seed] = episode
            self.confirmation.submit(seeds[0], episode)
            yield from arrivals()
        while missing and self.shared.phase == Phase.TRAINING and not self.shared.budget_spent:
            time.sleep(0.01)
            yield from arrivals()
        # Workers leave when the budget is spent, and their seeds are still owed.
        yield from self.eval_envs.play(snapshot, sorted(missing))

    @contextlib.contextmanager
    def without_baseline(self) -> Iterator[None]:
        before, self.with_baseline = self.with_baseline, False
        try:
            yield
        finally:
            self.with_baseline = before

    @contextlib.contextmanager
    def unlogged(self) -> Iterator[None]:
        """For episodes that are not this run's to log."""
        self.logging = False
        yield
        self.logging = True

    def _log(self, snapshot: Checkpoint, episode: Episode) -> None:
        if not self.logging:
            return
        self.recent.append(episode.reward)
        if episode.reward > SPOILT_SCORE:
            self.worst = min(self.worst, episode.reward)
        self.log.info(
            f"time {format_duration(self.shared.seconds)}, steps {snapshot.counters.steps}, "
            f"episode reward {format_score(episode.reward)}, episode length {episode.length}, "
            f"reward mean {format_score(sum(self.recent) / len(self.recent))}{self.task_note}"
            f"{', cut at the length limit' * episode.hit_limit}"
        )
