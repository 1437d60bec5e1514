"""Puts the evaluator's parts together. `test.py` then runs them."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from hogwild.envs.rule_player import RulePlayer
from hogwild.envs.task_id import TaskId
from hogwild.evaluation.arena import Arena
from hogwild.evaluation.goals import LEVEL, MOST_TIMES, Goal
from hogwild.evaluation.play import Episode, baselines, info_means, score
from hogwild.machine import usable_cores
from hogwild.seeds import Stream
from hogwild.shared.cells import POLL_SECONDS
from hogwild.shared.job import Job
from hogwild.shared.messages import Evaluated, Tally
from hogwild.shared.process import Process
from hogwild.shared.state import Heartbeat, Phase, SharedState, Stopped
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import LEAST_EPISODES, NO_OUTLIERS, RETURN, SOUND_EPISODES, Evaluation, Outliers
from hogwild.utils import SPOILT_SCORE, format_duration, format_score, open_episode_log

# For the running mean in the log, and for the scores of random play and of the saved model.
MANY_EPISODES = 100
# One score may cost this share of the frames trained, or this many if steps are not slow.
SCORE_SHARE = 0.08
CHEAP_FRAMES = 5000
# What the last challenge and the closing score may cost stops growing here.
MOST_CLOSING_FRAMES = 30_000


class Averager(threading.Thread):
    """What cannot wait for an episode to end: merging the workers' statistics, and averaging the weights."""

    def __init__(self, shared: SharedState) -> None:
        super().__init__(daemon=True)
        self.shared = shared
        self.horizon = shared.config.eval.average_frames
        self.averages = {name: policy.weights.copy() for name, policy in shared.policies.items() if self.horizon}
        self.merges = not shared.config.algorithm.shared_batch  # or else the learner does, between its rounds
        self.error: Exception | None = None

    def run(self) -> None:
        shared = self.shared
        averaged_at = shared.frames
        try:
            while True:
                if self.merges:
                    shared.merge_statistics()
                # The horizon starts short, so that the random first weights are soon forgotten.
                frames = shared.frames
                horizon = min(self.horizon, frames / 10)
                if horizon and frames - averaged_at >= horizon / 20:
                    share = -math.expm1((averaged_at - frames) / horizon)
                    averaged_at = frames
                    self.averages = {
                        name: average + share * (shared.policies[name].weights - average)
                        for name, average in self.averages.items()
                    }
                time.sleep(POLL_SECONDS)
        except Exception as error:
            self.error = error


class Evaluating(Process):
    """Plays snapshots, logs every episode, and knows what the run has seen."""

    role = "evaluator"

    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        super().__init__(job, shared, send)
        shared.cells.confirming = 0  # a predecessor may have died in a confirmation
        self.heartbeat = Heartbeat(shared, job.index, Phase.STOPPING)
        self.averager = Averager(shared)
        self.averager.start()
        self.arena = Arena(self)
        self.settings = self.config.eval
        self.core_share = min(self.settings.cpu_share * usable_cores(), 1)
        self.requirements: list[Goal] = [goal for extension in self.extensions for goal in extension.requirements()]
        # Far above the seeds that people pass to `eval`, with room to count on within a signed 32-bit integer.
        self.next_seed = 2**30 + job.seed(Stream.EVALUATION) % 2**29
        self.log = open_episode_log(job.log_path)
        self.task = str(TaskId.of(self.config))
        self.task_note = "" if self.task == self.arena.config.env_id else f", task {self.task}"
        self.recent: deque[float] = deque(maxlen=MANY_EPISODES)
        self.worst = math.inf
        """The lowest greedy return."""
        self.outliers = shared.outliers
        """As of the latest snapshot, so that a seeded run repeats."""
        self.interruptible = False
        self.reserved_seconds = 0.0
        """Of the time that is left, what the last look must leave for the closing score."""
        self.random_episodes: list[Episode] = []
        self.random_play: Evaluation | None = None
        self.baseline_rewards: list[float] = []

    def close_envs(self) -> None:
        self.arena.close()

    @property
    def return_outliers(self) -> Outliers:
        return self.outliers.get(RETURN, NO_OUTLIERS)

    def fresh_seeds(self, count: int) -> range:
        self.next_seed += count
        return range(self.next_seed - count, self.next_seed)

    def affordable_episodes(self, most_frames: float = math.inf) -> float:
        """For one score. Long episodes would otherwise take more of the run than training does."""
        facts = self.arena.config.facts
        frames = max(SCORE_SHARE * self.shared.frames, 0 if facts.slow_steps else CHEAP_FRAMES)
        return math.inf if facts.batched else min(frames, most_frames) / max(self.arena.episode_frames, 1)

    def closing_episodes(self) -> int:
        """Those of the saved model's last score."""
        wanted = min(max(self.affordable_episodes(MOST_CLOSING_FRAMES), SOUND_EPISODES), 2 * MANY_EPISODES)
        if self.arena.config.facts.batched:  # where a round of episodes takes no longer than one
            wanted = max(self.arena.copies, SOUND_EPISODES)
        return int(
            max(min(wanted, self.affordable_episodes()), LEAST_EPISODES - 1, self.episodes_for_requirements() / 2)
        )

    def episodes_for_requirements(self) -> float:
        """Testing them may cost as many frames as were trained. In a slow simulator, that can be too few."""
        affordable = self.affordable_episodes() / (1 if self.arena.config.facts.slow_steps else SCORE_SHARE)
        return min(affordable, MOST_TIMES * max((goal.least_episodes for goal in self.requirements), default=0))

    def episodes_in_time(self) -> float:
        """Half of those that the time left would allow, since the episodes of an unfinished set are no fair sample."""
        return (self.shared.seconds_left - self.reserved_seconds) / max(self.arena.episode_seconds, 1e-9) / 2

    def play(
        self, snapshot: Checkpoint, seeds: Sequence[int], into: list[Episode], with_baseline: bool = False
    ) -> None:
        """Raises Stopped once the time that is left belongs to newer weights."""
        for episode in self.arena.play(snapshot, seeds, with_baseline):
            into.append(self.logged(snapshot, episode))
            if self.interruptible and self.shared.cells.phase == Phase.OUT_OF_TIME:
                raise Stopped

    def play_fresh(self, snapshot: Checkpoint, count: int, into: list[Episode]) -> None:
        self.play(snapshot, self.fresh_seeds(count), into, with_baseline=True)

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
        """What the diagnosis compares with."""
        episodes = self.random_episodes
        facts = self.arena.config.facts
        player = RulePlayer(None, self.config.seed)
        frames = 0
        while len(episodes) < MANY_EPISODES and frames < (1 if facts.slow_steps else CHEAP_FRAMES / 2):
            count = MANY_EPISODES if facts.batched else 1
            episodes += self.arena.play_with(player, range(len(episodes), len(episodes) + count))
            frames += episodes[-1].length
        played = self.random_play = score(episodes)
        figures = {"reward_mean": played.mean, "reward_std": played.std, "episodes": played.episodes}
        figures["failure_share"] = played.failures / played.episodes
        self.send(Tally({f"random/{name}": (value, 1) for name, value in figures.items()}))

    def report(
        self,
        snapshot: Checkpoint,
        episodes: list[Episode],
        score: Evaluation,
        best: Checkpoint | None,
        more: dict[str, float],
    ) -> None:
        """Sends a snapshot's metrics to the supervisor."""
        metrics = {
            "reward_sum": score.mean,
            "reward_std": score.std,
            "episode_length": score.length,
            "episodes": score.episodes,
            "failure_share": score.failures / score.episodes,
            "solved": int(score.solved),
            "snapshot_steps": snapshot.counters.steps,
            "snapshot_seconds": round(snapshot.counters.seconds, 3),
        }
        metrics |= {f"info/{key}": mean for key, mean in info_means(episodes).items()}
        if score.capped:
            metrics["capped_episodes"] = score.capped
        if best and best.evaluation:
            metrics |= {"best_reward": best.evaluation.mean, "best_steps": best.counters.steps}
        if len(self.job.specs) > 1:
            for name, spec in self.job.specs.items():
                own = [
                    item.agent_rewards[agent] for item in episodes for agent in item.agent_rewards.keys() & spec.agents
                ]
                if own:
                    metrics[f"{name}/reward_sum"] = float(np.mean(own))
        if score.lead:
            self.baseline_rewards += [episode.reward for episode in baselines(episodes)]
            metrics["lead"] = score.lead[0]
            more["baseline/reward_mean"] = float(np.mean(self.baseline_rewards))
        self.send(Evaluated(score, {f"eval/{key}": value for key, value in metrics.items()} | more))
