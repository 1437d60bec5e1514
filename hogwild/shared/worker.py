"""Puts one worker's parts together. `train.py` then runs them."""

import contextlib
import math
import os
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from hogwild.algorithms import BUILT_IN
from hogwild.algorithms.algorithm import Controls
from hogwild.algorithms.collector import Actor, Collector, Experience, OutlierWatch
from hogwild.algorithms.replay.feeding import BufferFeeder, create_sampler
from hogwild.algorithms.replay.file import open_buffers
from hogwild.algorithms.replay.goals import KeptInfos, goal_parts
from hogwild.environment import real_envs, training_envs
from hogwild.envs.batch import BatchEnv
from hogwild.envs.checks import probes
from hogwild.errors import UnusableEnvironment
from hogwild.evaluation.lending import Helper
from hogwild.machine import usable_cores
from hogwild.nets.normalizer import Statistics
from hogwild.seeds import Stream, derive_seed, make_gpu_repeatable, seed_globals
from hogwild.shared.cells import POLL_SECONDS
from hogwild.shared.env_calls import EnvCalls
from hogwild.shared.gpu_learners import QueueStore
from hogwild.shared.job import Job
from hogwild.shared.process import Process
from hogwild.shared.single_learner import ReplayStore, SynchronousStore
from hogwild.shared.state import SharedState
from hogwild.shared.stores import Store

CROWDED_NICENESS = 10
MOST_THREADS = 8


def create_store(shared: SharedState, rank: int, device: str) -> Store:
    config = shared.config
    if config.algorithm.local_updates:
        return (QueueStore if config.learners else Store)(shared, rank, device)
    return (ReplayStore if config.algorithm.replay else SynchronousStore)(shared, rank, device)


class Worker(Process):
    """`cleanup` is given whatever must be closed, even if making the rest fails."""

    role = "worker"

    def __init__(
        self, job: Job, shared: SharedState, send: Callable[[object], None], cleanup: contextlib.ExitStack
    ) -> None:
        config = job.config
        seed_globals(job.seed(Stream.GLOBALS))
        if config.algorithm.shared_batch:
            make_gpu_repeatable(job.device)
        if config.workers > usable_cores():
            os.nice(CROWDED_NICENESS)  # or the evaluator would starve, and training run on long past a solve
        super().__init__(job, shared, send)

        self.store = create_store(shared, job.index, job.device)
        self.envs: BatchEnv | None = None
        self.heartbeat = self.store.heartbeat
        self.helper = Helper(self)
        self.sums: dict[str, tuple[float, int]] = {}
        """The total and the count of each metric since the last report."""
        self.sent_at = time.monotonic()
        self.report_seconds = POLL_SECONDS * config.ranks
        """All workers together send as many reports, however many they are."""
        self.uses_vtrace = config.uses_vtrace
        self.recent_returns: deque[float] = deque(maxlen=shared.recent_episodes)
        self.useless_rollouts = 0
        self.repeatable = config.algorithm.shared_batch
        cleanup.callback(self.helper.close)
        cleanup.callback(self.close_envs)
        self.buffers = open_buffers(job.replay_path, job.specs, config) if config.algorithm.replay else {}
        self._make_algorithms()
        self.collector = self._make_collector() if self.store.collects else None

    def _make_algorithms(self) -> None:
        job = self.job
        config = self.config
        store = self.store
        make: Any = job.learner or BUILT_IN[config.algorithm.learner]
        self.algorithms = {
            name: make(replica.engine, replica.optimizer, replica.master.learner, config)
            for name, replica in store.replicas.items()
        }
        named = {f"algorithm {name}": item for name, item in self.algorithms.items()}
        states = self.shared.states()
        for name in named.keys() & states.keys():
            named[name].load_state_dict(states[name])
        self.owned["learner"] = named if job.index == 0 else {}
        store.learners += self.algorithms.values()
        if isinstance(store, ReplayStore) and store.learns:
            for name, buffer in self.buffers.items():
                parts = self.algorithms[name].policy, config, job.seed(Stream.MINIBATCHES), self.extensions
                store.samplers[name] = create_sampler(buffer, *parts, self._env_for_rewards)
        others_wait = config.algorithm.shared_batch and store.learns
        if others_wait and config.network.model == "CONV":
            torch.set_num_threads(min(config.workers, MOST_THREADS))

    def _env_for_rewards(self) -> Any:
        """Where copies are scarce, it is closed again, since it is never stepped."""
        self.before_opening_envs()
        self.envs = real_envs(self.job.source, self.config, 1, self.extensions, self.heartbeat)
        env = self.envs.first
        self.while_waiting()
        return env

    def _make_collector(self) -> Collector:
        job = self.job
        config = self.config
        cells = self.shared.cells
        self.actors: dict[str, Actor] = {}
        self.feeders: dict[str, BufferFeeder] = {}
        for index, (name, algorithm) in enumerate(self.algorithms.items()):
            count = config.num_envs * len(job.specs[name].agents)
            relabelled = bool(self.buffers and config.replay.hindsight and goal_parts(algorithm.policy.observations))
            self.actors[name] = Actor(algorithm, count, config, job.seed(Stream.ACTIONS) + index, relabelled)
            if self.buffers:
                self.feeders[name] = BufferFeeder(self.buffers[name], job.index - 1, count, self.extensions)
        collector = Collector(self.actors, self.extensions, dict(self.feeders))
        if not config.facts.deterministic:
            for name, cell in zip(["rewards", *self.shared.outlier_names[1:]], cells.outliers[job.index], strict=True):
                collector.watches[name] = OutlierWatch(cell, of_steps=False), OutlierWatch(cell, of_steps=True)
            # A replay buffer remembers rare rewards by itself.
            if config.env.normalize_reward and not self.buffers:
                collector.reward_sizes = cells.reward_sizes
        self.open_envs(collector, job.seed(Stream.ENVIRONMENTS), check=not job.life)
        return collector

    def warm_up(self, collector: Collector, statistics: dict[str, Statistics], controls: Controls) -> Experience:
        """A worker's first steps are random, and only start the statistics."""
        config = self.config
        steps = math.ceil(config.env.warmup_steps / (config.workers * config.num_envs * config.env.frame_skip))
        return replace(collector.collect(statistics, controls, steps, randomly=True), rollouts={}, steps={})

    def open_envs(self, collector: Collector, seed: int, check: bool = False) -> None:
        job = self.job
        config = self.config
        self.before_opening_envs()
        self.envs = envs = training_envs(job.source, config, job.specs, self.extensions, self.heartbeat)
        if check and job.source.is_users and probes.share_state(envs, seed_globals):
            raise UnusableEnvironment(
                f"Copies of {job.source.id} in one process share their state. {probes.ONE_COPY_REMEDY}"
            )
        seed_globals(derive_seed(seed, envs.copies))
        if self.buffers and config.facts.info_shapes:
            envs.envs = KeptInfos(envs.envs)
        self.env_calls = EnvCalls(self)
        self.env_calls.catch_up(envs)
        for name, actor in collector.actors.items():
            actor.slots = envs.slots_of(job.specs[name].agents)
        for feeder in self.feeders.values():  # any episodes that were under way are given up
            feeder.buffer.cut(feeder.slots)
        # 31 bits, because home-made environments often hand their seed to numpy.random.seed.
        collector.start(envs, [derive_seed(seed, index) >> 32 for index in range(envs.copies)])

    def close_envs(self) -> None:
        envs = self.envs
        self.envs = None
        self.close(envs)
