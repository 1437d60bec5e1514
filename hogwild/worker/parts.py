"""Puts one worker's parts together."""

import contextlib
import math
import os
from collections.abc import Callable

import torch

from hogwild.algorithms import learner_class
from hogwild.environment import check_independent, create_batch
from hogwild.envs.batches.interface import BatchEnv
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.evaluation.confirmation import Confirmation
from hogwild.evaluation.eval_envs import EvalEnvs
from hogwild.learning.collector import Collector, Statistics
from hogwild.learning.controls import Controls
from hogwild.learning.learner import Metrics
from hogwild.learning.rollout import Experience
from hogwild.shared.heartbeat import Heartbeat
from hogwild.shared.job import Job
from hogwild.shared.state import Phase, SharedState
from hogwild.shared.stores import ReplayStore, create_store
from hogwild.shared.turn import Turn
from hogwild.trials.from_training import Played
from hogwild.utils import Stream, derive_seed, make_gpu_repeatable, seed_globals, usable_cores
from hogwild.worker.advice import SlowStepAdvice
from hogwild.worker.env_calls import EnvCalls
from hogwild.worker.imitating import Imitation, imitating_ranks
from hogwild.worker.replaying import feeders, samplers
from hogwild.worker.reporter import Reporter

CROWDED_NICENESS, MOST_THREADS = 10, 8


class Worker:
    """`cleanup` is given whatever must be closed, even if making the rest fails."""

    def __init__(
        self, job: Job, shared: SharedState, send: Callable[[object], None], cleanup: contextlib.ExitStack
    ) -> None:
        self.job, self.config, self.shared = job, (config := job.config), shared
        self._prepare_process()
        self.reporter, watch = Reporter(job, shared, send), Heartbeat(shared, job.index, Phase.FINISHING)
        cleanup.callback(self.reporter.flush)

        def opened(task: Job) -> EvalEnvs:
            return cleanup.enter_context(contextlib.closing(EvalEnvs(task, shared, watch)))

        self.store = store = create_store(shared, job.index, job.device)
        # The evaluator may be waiting for this worker's episodes while this worker waits for the evaluator.
        confirmation, eval_envs = Confirmation(shared), opened(job.for_scoring())
        self.turn = Turn(job, shared, watch.check)
        self.envs: BatchEnv | None = None

        def while_waiting() -> None:
            if self.turn.asked_for:
                self._close_envs()
            confirmation.assist(eval_envs)

        store.while_waiting, goal_envs = while_waiting, opened(job) if config.validates else eval_envs
        self._make_learners(lambda: goal_envs.open(1)[0])
        goal_envs.give_back()  # hindsight only asks it for rewards
        cleanup.callback(self._close_envs)
        self.env_calls = EnvCalls(job, shared, send)
        self.collector = self._make_collector() if store.collects else None
        self.advice = (
            SlowStepAdvice(self.collector) if self.collector and not (job.life or config.algorithm.replay) else None
        )
        self.imitations: dict[str, Imitation] = {}
        if self.collector and config.imitates and job.index in imitating_ranks(config):
            stage, replicas = shared.controls().stage, store.replicas.items()
            self.imitations = {name: Imitation(job, name, replica, self.collector, stage) for name, replica in replicas}
        self.trials = shared.training_trials.take_over() if job.index == 0 else []
        """The first worker judges them for all."""
        cleanup.callback(self.post_trials)

    def _prepare_process(self) -> None:
        seed_globals(self.job.seed(Stream.GLOBALS))
        if self.config.algorithm.repeatable:
            make_gpu_repeatable(self.job.device)
        if self.config.workers > usable_cores():
            os.nice(CROWDED_NICENESS)  # or the evaluator would starve, and training run on long past a solve

    def _make_learners(self, open_env: Callable[[], MultiAgentEnv]) -> None:
        config, store = self.config, self.store
        replicas = store.replicas if store.learns else {}
        self.learners = {name: learner_class(config)(replica, config) for name, replica in replicas.items()}
        store.publishers += [learner.publish for learner in self.learners.values()]
        if isinstance(store, ReplayStore) and store.learns:
            store.samplers = samplers(self.job, {name: item.policy for name, item in self.learners.items()}, open_env)
        if (
            config.algorithm.shared_batch and store.learns and not config.collector.overlap
        ):  # the others' cores are idle
            threads = min(config.workers, MOST_THREADS)
            if config.network.model == "CONV":
                torch.set_num_threads(threads)
            for replica in replicas.values():
                replica.engine.threads = threads

    def _open_envs(self, seed: int) -> BatchEnv:
        if self.turn.lends:
            self.turn.take()
        self.envs = create_batch(self.job.source, self.job.specs, self.config, seed, self.store.heartbeat)
        return self.envs

    def _close_envs(self) -> None:
        envs, self.envs = self.envs, None
        if envs:
            envs.close()
        self.turn.release()

    def _reopen_envs(self, collector: Collector) -> None:
        """After they were lent."""
        envs = self._open_envs(derive_seed(self.job.seed(Stream.ENVIRONMENTS), self.shared.frames))
        self.env_calls.start_over()
        self.env_calls.catch_up(envs)
        collector.go_on_with(envs)
        for name, feeder in self.feeders.items():
            feeder.cut(len(collector.writers[name].ended))

    def _make_collector(self) -> Collector:
        job, config, cells = self.job, self.config, self.shared.cells
        envs = self._open_envs(job.seed(Stream.ENVIRONMENTS))
        if not job.life:
            check_independent(envs, job.source)
        self.env_calls.catch_up(envs)
        engines = {name: replica.engine for name, replica in self.store.replicas.items()}
        self.feeders = feeders(job) if config.algorithm.replay else {}
        collector = Collector(envs, engines, config, job.seed(Stream.ACTIONS), self.shared.controls(), self.feeders)
        if not config.facts.deterministic:
            collector.watch_for_outliers(cells.outliers[job.index], cells.reward_sizes[job.index])
        return collector

    def collect(self, statistics: Statistics) -> Experience:
        """A worker's first steps are random, and only start the statistics."""
        if not (collector := self.collector):
            return Experience()
        if not self.envs:
            self._reopen_envs(collector)
        config, controls = self.config, self.shared.controls()
        frames_a_step = config.workers * config.num_envs * config.env.frame_skip
        random_steps = 0 if self.store.warm else math.ceil(config.env.warmup_steps / frames_a_step)
        self.env_calls.catch_up(collector.envs)
        if self.imitations:
            collector.envs.ask_teacher(not random_steps and controls.stage.anchor > 0)
        experience = collector.collect(statistics, controls, random_steps)
        self.reporter.collected(experience, collector)
        for learner in self.learners.values():
            learner.step_seconds = collector.step_seconds
        return experience

    def finish_step(self, experience: Experience, controls: Controls, metrics: dict[str, Metrics] | None) -> None:
        """`metrics` are None where there was nothing to learn from."""
        if metrics is not None:
            rejected = sum(replica.take_rejected() for replica in self.store.replicas.values())
            self.reporter.learnt(metrics, controls.lr, rejected)
        for name, imitation in self.imitations.items() if experience.rollouts else ():
            self.reporter.note({name: imitation.update(controls.stage, self.shared.policies[name].statistics())})
        if self.trials and self.collector and experience.rollouts:
            played = Played.by(next(iter(self.collector.writers.values())))
            if any([trial.observe(played) for trial in self.trials]) or self.reporter.due:  # noqa: C419
                self.post_trials()
        if self.advice:
            for text in self.advice.take_notices():
                self.reporter.warn(text)
        self.reporter.end_rollout()

    def post_trials(self) -> None:
        if self.trials:
            self.shared.training_trials.post(self.trials)
