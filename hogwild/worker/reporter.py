"""Tells the supervisor and the evaluator how a worker is doing."""

import time
from collections import deque
from collections.abc import Callable

import numpy as np

from hogwild.learning.collector import Collector
from hogwild.learning.learner import Metrics
from hogwild.learning.on_policy.behaviour import behaviour
from hogwild.learning.rollout import RECENT_EPISODES, Experience
from hogwild.shared.job import Job
from hogwild.shared.messages import SQUARED_REWARD, Notice, Tally, metric_key
from hogwild.shared.state import SharedState

REPORT_SECONDS = 0.1
MAX_USELESS_ROLLOUTS = 50


class Reporter:
    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        self.job, self.shared, self.send = job, shared, send
        self.tally, self.sent_at = Tally(), time.monotonic()
        self.recent: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.useless = 0

    def collected(self, experience: Experience, collector: Collector) -> None:
        for name, rewards in experience.episode_rewards.items():
            if not rewards:
                continue
            returns = np.array(rewards)
            for key in {"train/reward_mean", metric_key("train", name, "reward_mean", self.job.specs)}:
                self.tally.add(key, float(returns.sum()), len(returns))
            self.tally.add(SQUARED_REWARD, float(returns @ returns), len(returns))
            self.recent.extend(rewards[-RECENT_EPISODES:])
        for ending in experience.endings:
            for key, value in ending.items():
                self.tally.add(
                    f"train/{key}", *(float(value.sum()), value.size) if isinstance(value, np.ndarray) else (value,)
                )
        if self.recent:
            self.shared.cells.recent_return[self.job.index] = sum(self.recent) / len(self.recent)
        self.shared.count_nonfinite(self.job.index, experience.bad_observations, experience.bad_rewards)
        if "train/exploration" not in self.tally.sums and not self.job.config.algorithm.replay:  # once a report will do
            for name, rollout in experience.rollouts.items():
                for key, value in behaviour(collector.writers[name].engine, rollout).items():
                    self.tally.add(f"train/{key}", value)

    def warn(self, text: str) -> None:
        self.send(Notice(text, warning=True, once=True))

    @property
    def due(self) -> bool:
        return time.monotonic() - self.sent_at >= REPORT_SECONDS or self.shared.held

    def note(self, metrics: dict[str, Metrics]) -> None:
        for name, values in metrics.items():
            for key, value in values.items():
                self.tally.add(metric_key("train", name, key, self.job.specs), value)

    def learnt(self, metrics: dict[str, Metrics], lr: float, rejected: int) -> None:
        self.shared.count_nonfinite(self.job.index, gradients=rejected)
        self.tally.add("train/lr", lr)
        self.note(metrics)
        self.useless = 0 if any(metrics.values()) else self.useless + 1
        if self.useless >= MAX_USELESS_ROLLOUTS:
            raise FloatingPointError(
                f"NaN or infinity has spoilt {self.useless} rollouts in a row; nothing can be learnt"
            )

    def end_rollout(self) -> None:
        if not self.useless:
            self.shared.cells.healthy_frames[self.job.index] += (
                self.job.config.collector.num_steps * self.job.config.env.frame_skip
            )
        if self.due:
            self.flush()

    def flush(self) -> None:
        self.send(self.tally)
        self.tally, self.sent_at = Tally(), time.monotonic()
