"""The worker, and the only training loop: pull, collect, learn, report."""

import contextlib
import io
import math
import os
import pickle
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from hogwild.algorithms.registry import algorithm_of
from hogwild.environment import check_independent, create_batch
from hogwild.envs.batches.interface import BatchEnv
from hogwild.errors import one_line
from hogwild.evaluation.confirmation import Confirmation
from hogwild.evaluation.eval_envs import EvalEnvs
from hogwild.learning.learner import Metrics
from hogwild.learning.rollout import RECENT_EPISODES, Experience
from hogwild.learning.schedule import scheduled_rate
from hogwild.shared.heartbeat import Heartbeat
from hogwild.shared.job import Job
from hogwild.shared.messages import SQUARED_REWARD, Notice, Tally, metric_key
from hogwild.shared.state import Phase, SharedState, Stopped
from hogwild.utils import Stream, own_torch_settings, seed_globals, usable_cores

REPORT_SECONDS = 0.1
MAX_USELESS_ROLLOUTS = 50
CROWDED_NICENESS = 10


class Reporter:
    """Tells the supervisor and the evaluator how this worker is doing."""

    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        self.job, self.shared, self.send = job, shared, send
        self.tally, self.sent_at = Tally(), time.monotonic()
        self.recent: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.useless = 0

    def collected(self, experience: Experience) -> None:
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
        if time.monotonic() - self.sent_at >= REPORT_SECONDS or self.shared.held:
            self.flush()

    def flush(self) -> None:
        self.send(self.tally)
        self.tally, self.sent_at = Tally(), time.monotonic()


class Worker:
    """`cleanup` is given whatever must be closed, even if making the rest fails."""

    def __init__(
        self, job: Job, shared: SharedState, send: Callable[[object], None], cleanup: contextlib.ExitStack
    ) -> None:
        config = job.config
        self.config, self.shared = config, shared
        self.reporter, self.confirmation = Reporter(job, shared, send), Confirmation(shared)
        cleanup.callback(self.reporter.flush)
        watch = Heartbeat(shared, job.index, Phase.FINISHING)
        self.eval_envs = cleanup.enter_context(contextlib.closing(EvalEnvs(job.for_scoring(), shared, watch)))
        own_envs = cleanup.enter_context(contextlib.closing(EvalEnvs(job, shared, watch))) if config.validates else None
        self.algorithm = algorithm_of(config)(job, shared, lambda: (own_envs or self.eval_envs).open(1)[0])
        self.store, self.calls_made = self.algorithm.store, 0
        self.envs: BatchEnv | None = None
        if self.store.collects:
            self.envs = create_batch(job.source, job.specs, config, job.seed(Stream.ENVIRONMENTS), self.store.heartbeat)
            cleanup.callback(self.envs.close)
            if not job.life:
                check_independent(self.envs, job.source)
            self._call_envs(self.envs)
            self.algorithm.start_collecting(self.envs)
            if self.algorithm.collector and not config.facts.deterministic:
                self.algorithm.collector.watch_for_outliers(shared.cells.outliers[job.index])
        frames_a_step = config.workers * config.num_envs * config.env.frame_skip
        self.warmup_steps = math.ceil(config.env.warmup_steps / frames_a_step)

    def _call_envs(self, envs: BatchEnv) -> None:
        """Catch up with the callbacks. A replacement makes all of their calls before its first episode."""
        if len(self.shared.env_calls) > self.calls_made:
            calls, first = io.BytesIO(content := self.shared.env_calls.since(self.calls_made)), self.calls_made
            self.calls_made += len(content)
            while calls.tell() < len(content):
                old, call = first + calls.tell() < self.reporter.job.old_calls, None
                try:
                    envs.call(*(call := pickle.load(calls)))
                except Exception as error:
                    if not old:
                        raise
                    # It may be what ended the run, and must not end every resume too.
                    text = f"A call that a callback made before the resume fails, and is left out: {one_line(error)}"
                    self.reporter.send(Notice(text, warning=True, once=True))
                    if call is None:
                        calls.seek(self.reporter.job.old_calls - first)

    def step(self) -> None:
        """One turn of the loop. Raises Stopped once the run is over."""
        experience = self.collect()
        if batches := self.store.exchange(experience):
            self.learn(batches, experience, self.shared.progress)
        if self.config.imitates:
            with own_torch_settings():
                self.reporter.note(self.algorithm.imitate(experience))
        self.store.commit()
        self.reporter.end_rollout()

    def collect(self) -> Experience:
        # The evaluator may be waiting for this worker's episodes while this worker waits for the evaluator.
        statistics = self.store.pull(meanwhile=lambda: self.confirmation.assist(self.eval_envs))
        if self.envs:
            self._call_envs(self.envs)
        experience = self.algorithm.collect(statistics, random_steps=0 if self.store.warm else self.warmup_steps)
        self.reporter.collected(experience)
        for text in self.algorithm.take_notices():
            self.reporter.send(Notice(text, warning=True, once=True))
        if "train/exploration" not in self.reporter.tally.sums:  # once for each report is enough
            for key, value in self.algorithm.behaviour(experience).items():
                self.reporter.tally.add(f"train/{key}", value)
        return experience

    @own_torch_settings()
    def learn(self, rollouts: dict[str, Any], experience: Experience, progress: float) -> dict[str, Metrics]:
        metrics = self.algorithm.learn(rollouts, experience, progress)
        rejected = sum(replica.take_rejected() for replica in self.store.replicas.values())
        self.reporter.learnt(metrics, scheduled_rate(self.config, progress), rejected)
        return metrics


def train(job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
    config = job.config
    seed_globals(job.seed(Stream.GLOBALS))
    if config.workers > usable_cores():
        os.nice(CROWDED_NICENESS)  # or the evaluator would starve, and training run on long past a solve
    with contextlib.ExitStack() as cleanup, contextlib.suppress(Stopped):
        worker = Worker(job, shared, send, cleanup)
        while True:
            worker.step()
