"""The worker, and the only training loop: pull, collect, learn, report."""

import contextlib
import math
import os
import time
from collections import deque
from collections.abc import Callable

import torch

from hogwild.collector import Collector, Experience
from hogwild.environment import check_independent, create_batch
from hogwild.exam import Court, Exam
from hogwild.job import Job, Tally, metric_key
from hogwild.learner import RECENT_EPISODES, Metrics, create_learner, learning_rate
from hogwild.shared_state import SharedState, Stopped
from hogwild.store import create_store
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
            for key in {"train/reward_mean", metric_key("train", name, "reward_mean", self.job.specs)}:
                self.tally.add(key, sum(rewards), len(rewards))
            self.recent.extend(rewards)
        if self.recent:
            self.shared["recent_return"][self.job.index] = sum(self.recent) / len(self.recent)
        self.shared.count_nonfinite(self.job.index, experience.bad_observations, experience.bad_rewards)

    def learnt(self, metrics: dict[str, Metrics], lr: float, rejected: int) -> None:
        self.shared.count_nonfinite(self.job.index, gradients=rejected)
        self.tally.add("train/lr", lr)
        for name, values in metrics.items():
            for key, value in values.items():
                self.tally.add(metric_key("train", name, key, self.job.specs), value)
        self.useless = 0 if any(metrics.values()) else self.useless + 1
        if self.useless >= MAX_USELESS_ROLLOUTS:
            raise FloatingPointError(
                f"NaN or infinity has spoilt {self.useless} rollouts in a row; nothing can be learnt"
            )

    def end_rollout(self) -> None:
        if not self.useless:
            self.shared["progress"][self.job.index] += (
                self.job.config.collector.num_steps * self.job.config.env.frame_skip
            )
        if time.monotonic() - self.sent_at >= REPORT_SECONDS or self.shared.held:
            self.flush()

    def flush(self) -> None:
        self.send(self.tally)
        self.tally, self.sent_at = Tally(), time.monotonic()


def train(job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
    config = job.config
    seed_globals(job.seed(Stream.GLOBALS))
    if config.workers > usable_cores():
        os.nice(CROWDED_NICENESS)  # or the evaluator would starve, and training run on long past a solve
    store, reporter = create_store(shared, job.index, job.device), Reporter(job, shared, send)
    learners = {name: create_learner(replica, config) for name, replica in store.replicas.items() if store.learns}
    if config.synchronous and store.learns and config.agent.model == "CONV" and not config.collector.overlap:
        # The other workers are idle during an update, and convolutions are large enough to share out.
        torch.set_num_threads(min(config.workers, 8))
    warmup_steps = math.ceil(config.env.warmup_steps / (config.workers * config.num_envs * config.env.frame_skip))

    with contextlib.ExitStack() as cleanup, contextlib.suppress(Stopped):
        cleanup.callback(reporter.flush)
        collector = None
        if store.collects:
            envs = create_batch(job.source, job.specs, config, job.seed(Stream.ENVIRONMENTS), store.pulse)
            cleanup.callback(envs.close)
            if not job.life:
                check_independent(envs, job.source)
            engines = {name: replica.engine for name, replica in store.replicas.items()}
            collector = Collector(envs, engines, config, job.seed(Stream.ACTIONS))
        exam, court = Exam(shared), cleanup.enter_context(contextlib.closing(Court(job, shared, store.pulse)))
        while True:
            # The evaluator may be waiting for this worker's episodes while this worker waits for the evaluator.
            statistics = store.pull(meanwhile=lambda: exam.assist(court))
            experience = collector.collect(statistics, 0 if store.warm else warmup_steps) if collector else Experience()
            reporter.collected(experience)
            if rollouts := store.exchange(experience):
                lr = learning_rate(config, shared.frames, shared.seconds, shared.recent_return)
                with own_torch_settings():
                    metrics = {
                        name: learners[name].update(item, lr) for name, item in rollouts.items() if item.valid.any()
                    }
                for name, learner in () if config.synchronous else learners.items():
                    learner.set_noise(lr)
                    learner.timeouts.extend(experience.timeouts[name])
                reporter.learnt(metrics, lr, sum(replica.take_rejected() for replica in store.replicas.values()))
            store.commit()
            reporter.end_rollout()
