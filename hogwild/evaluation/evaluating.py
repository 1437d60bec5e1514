"""Puts the evaluator's parts together. `test.py` then runs them."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from hogwild.algorithms.algorithm import Controls
from hogwild.envs.rule_player import RulePlayer
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError
from hogwild.evaluation.arena import Arena
from hogwild.evaluation.goals import LEVEL, Goal
from hogwild.evaluation.play import Episode, score
from hogwild.shared.job import Job
from hogwild.shared.messages import Tally
from hogwild.shared.process import Process
from hogwild.shared.state import Heartbeat, Phase, SharedState, Stopped
from hogwild.storage import reading
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import NO_OUTLIERS, RETURN, Evaluation, Outliers
from hogwild.utils import SPOILT_SCORE, Stream, format_duration, format_score, open_episode_log

AVERAGING_SECONDS = 0.05
RUNNING_MEAN_EPISODES = 100
RANDOM_EPISODES, RANDOM_FRAMES = 100, 2000
# One score may cost this share of the frames trained, or this many if steps are not slow.
SCORE_SHARE, CHEAP_FRAMES = 0.08, 5000


class Averager(threading.Thread):
    """What cannot wait for an episode to end: merging the workers' statistics, and averaging the weights."""

    def __init__(self, shared: SharedState) -> None:
        super().__init__(daemon=True)
        self.shared, self.horizon = shared, shared.config.eval.average_frames
        self.averages = {name: policy.weights.copy() for name, policy in shared.policies.items() if self.horizon}
        self.merges = not shared.config.algorithm.repeatable  # or else the learner does, between its rounds
        self.error: Exception | None = None

    def run(self) -> None:
        shared, averaged_at = self.shared, self.shared.frames
        try:
            while True:
                if self.merges:
                    shared.merge_statistics()
                # The horizon starts short, so that the random first weights are soon forgotten.
                frames = shared.frames
                horizon = min(self.horizon, frames / 10)
                if horizon and frames - averaged_at >= horizon / 20:
                    share, averaged_at = -math.expm1((averaged_at - frames) / horizon), frames
                    self.averages = {
                        name: average + share * (shared.policies[name].weights - average)
                        for name, average in self.averages.items()
                    }
                time.sleep(AVERAGING_SECONDS)
        except Exception as error:
            self.error = error


class Evaluating(Process):
    """Plays snapshots, logs every episode, and knows what the run has seen."""

    role = "evaluator"

    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        super().__init__(job, shared, send)
        shared.cells.confirming = shared.cells.confirmed = 0  # a predecessor may have died in a confirmation
        self.heartbeat = Heartbeat(shared, job.index, Phase.STOPPING)
        self.averager = Averager(shared)
        self.averager.start()
        self.arena = Arena(self, self.heartbeat)
        self.requirements: list[Goal] = [goal for extension in self.extensions for goal in extension.requirements()]
        # Far above the seeds that people pass to `eval`, with room to count on within a signed 32-bit integer.
        self.next_seed = 2**30 + job.seed(Stream.EVALUATION) % 2**29
        self.log, self.task = open_episode_log(job.log_path), str(TaskId.of(self.config))
        self.task_note = "" if self.task == self.arena.config.env_id else f", task {self.task}"
        self.recent: deque[float] = deque(maxlen=RUNNING_MEAN_EPISODES)
        self.worst = math.inf
        """The lowest greedy return."""
        self.outliers = shared.outliers
        """As of the latest snapshot, so that a seeded run repeats."""
        self.interruptible = False
        self.random_episodes: list[Episode] = []
        self.random_play: Evaluation | None = None

    def saved_best(self) -> Checkpoint | None:
        """best.dat is the record, so a replacement or a resumed run goes on from it."""
        try:
            return reading.load(self.job.best_path)
        except UsageError:
            return None

    def controls(self) -> Controls:
        controls = self.shared.controls()
        for extension in self.extensions.copy():
            extension.adjust(controls)
        return controls

    def close_envs(self) -> None:
        self.arena.close()

    @property
    def return_outliers(self) -> Outliers:
        return self.outliers.get(RETURN, NO_OUTLIERS)

    def fresh_seeds(self, count: int) -> range:
        self.next_seed += count
        return range(self.next_seed - count, self.next_seed)

    def affordable_episodes(self) -> float:
        """For one score. Long episodes would otherwise take more of the run than training does."""
        facts = self.arena.config.facts
        frames = max(SCORE_SHARE * self.shared.frames, 0 if facts.slow_steps else CHEAP_FRAMES)
        return math.inf if facts.batched else frames / max(self.arena.episode_frames, 1)

    def episodes_in_time(self) -> float:
        """Half of those that the time left would allow, since the episodes of an unfinished set are no fair sample."""
        return self.shared.seconds_left / max(self.arena.episode_seconds, 1e-9) / 2

    def play(
        self, snapshot: Checkpoint, seeds: Sequence[int], into: list[Episode], with_baseline: bool = False
    ) -> None:
        """Raises Stopped once the time that is left belongs to newer weights."""
        for episode in self.arena.play(snapshot, seeds, with_baseline):
            into.append(self.logged(snapshot, episode))
            if self.interruptible and self.shared.cells.phase == Phase.OUT_OF_TIME:
                raise Stopped

    def score(self, episodes: Sequence[Episode], level: float = LEVEL) -> Evaluation:
        evaluation = score(episodes)
        for goal in self.requirements:
            goal.outliers = self.outliers.get(goal.name, NO_OUTLIERS)
            evaluation.requirements[goal.name] = goal.report(episodes, level)
        return evaluation

    def logged(self, snapshot: Checkpoint, episode: Episode) -> Episode:
        self.recent.append(episode.reward)
        if episode.reward > SPOILT_SCORE:
            self.worst = min(self.worst, episode.reward)
        self.log.info(
            f"time {format_duration(self.shared.seconds)}, steps {snapshot.counters.steps}, "
            f"episode reward {format_score(episode.reward)}, episode length {episode.length}, "
            f"reward mean {format_score(sum(self.recent) / len(self.recent))}{self.task_note}"
            f"{', cut at the length limit' * episode.cut}"
        )
        return episode

    def measure_random_play(self) -> None:
        """What the diagnosis compares with. A further call adds as many episodes again."""
        episodes, facts = self.random_episodes, self.arena.config.facts
        player, first, frames = RulePlayer(None, self.config.seed + len(episodes)), len(episodes), 0
        while len(episodes) < first + RANDOM_EPISODES and frames < (1 if facts.slow_steps else RANDOM_FRAMES):
            count = RANDOM_EPISODES if facts.batched else 1
            episodes += self.arena.play_with(player, range(len(episodes), len(episodes) + count))
            frames += episodes[-1].length
        played = self.random_play = score(episodes)
        figures = {"reward_mean": played.mean, "reward_std": played.std, "episodes": played.episodes}
        figures["failure_share"] = played.failures / played.episodes
        self.send(Tally({f"random/{name}": (value, 1) for name, value in figures.items()}))
