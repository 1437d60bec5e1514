"""The worker, and the only training loop: pull, collect, learn, report."""

import contextlib
import io
import math
import os
import pickle
import time
from collections import deque
from collections.abc import Callable

import torch

from hogwild.environment import check_independent, create_batch
from hogwild.envs.batch import BatchEnv
from hogwild.envs.goals import GoalReward, goal_parts
from hogwild.envs.masks import attribute
from hogwild.errors import one_line
from hogwild.evaluation.confirmation import Confirmation
from hogwild.evaluation.eval_envs import EvalEnvs
from hogwild.learning.advice import SlowStepAdvice
from hogwild.learning.behaviour import behaviour
from hogwild.learning.hindsight import Hindsight
from hogwild.learning.learner import Metrics
from hogwild.learning.registry import LEARNERS
from hogwild.learning.replay import ReplayBuffer
from hogwild.learning.replay_collector import ReplayCollector
from hogwild.learning.rollout import RECENT_EPISODES, Experience, Rollout
from hogwild.learning.schedule import scheduled_rate
from hogwild.learning.shaped_collector import Collector
from hogwild.learning.shaping import Shaping
from hogwild.learning.transitions import TransitionSampler
from hogwild.shared.job import Job
from hogwild.shared.messages import SQUARED_REWARD, Notice, Tally, metric_key
from hogwild.shared.replay_file import open_buffers
from hogwild.shared.state import SharedState, Stopped
from hogwild.shared.stores import ReplayStore, create_store
from hogwild.utils import Stream, make_gpu_repeatable, own_torch_settings, seed_globals, usable_cores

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
            self.tally.add(SQUARED_REWARD, sum(reward * reward for reward in rewards), len(rewards))
            self.recent.extend(rewards)
        for ending in experience.endings:
            for key, value in ending.items():
                self.tally.add(f"train/{key}", value)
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
            self.shared["healthy_frames"][self.job.index] += (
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
        self.store, self.reporter = create_store(shared, job.index, job.device), Reporter(job, shared, send)
        cleanup.callback(self.reporter.flush)
        replicas, learner = self.store.replicas, LEARNERS[config.algorithm.learner]
        self.shapings = {name: Shaping(config) for name in replicas if self.store.learns}
        self.learners = {name: learner(replicas[name], config, item.penalise) for name, item in self.shapings.items()}
        self.collector: Collector | None = None
        self.calls_made = 0
        buffers = open_buffers(job.replay_path, job.specs, config) if config.algorithm.replay else {}
        if self.store.collects:
            envs = create_batch(job.source, job.specs, config, job.seed(Stream.ENVIRONMENTS), self.store.heartbeat)
            cleanup.callback(envs.close)
            if not job.life:
                check_independent(envs, job.source)
            self._call_envs(envs)
            engines = {name: replica.engine for name, replica in replicas.items()}
            given = envs, engines, config, job.seed(Stream.ACTIONS)
            self.collector = ReplayCollector(*given, buffers, job.index - 1) if buffers else Collector(*given)
        self.advice = SlowStepAdvice(self.collector) if self.collector and not (job.life or buffers) else None
        self.confirmation, self.eval_envs = Confirmation(shared), EvalEnvs(job, shared, self.store.heartbeat)
        cleanup.callback(self.eval_envs.close)
        if isinstance(self.store, ReplayStore) and self.store.learns:
            self.store.samplers = {name: self._sampler(job, name, buffer) for name, buffer in buffers.items()}
        frames_a_step = config.workers * config.num_envs * config.env.frame_skip
        self.warmup_steps = math.ceil(config.env.warmup_steps / frames_a_step)

    def _sampler(self, job: Job, name: str, buffer: ReplayBuffer) -> TransitionSampler:
        observations, hindsight = self.learners[name].policy.observations, None
        if self.config.replay.hindsight and goal_parts(observations):
            (env,) = self.eval_envs.open(1)
            if attribute(env.adapter.first, "compute_reward"):
                hindsight = Hindsight(observations, GoalReward(env.adapter.first), self.config)
        seed = job.seed(Stream.MINIBATCHES)
        return TransitionSampler(buffer, observations.size, self.config, seed, hindsight)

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
        if rollouts := self.store.exchange(experience):
            self.learn(rollouts, experience, self.shared.progress)
        self.store.commit()
        self.reporter.end_rollout()

    def collect(self) -> Experience:
        # The evaluator may be waiting for this worker's episodes while this worker waits for the evaluator.
        statistics = self.store.pull(meanwhile=lambda: self.confirmation.assist(self.eval_envs))
        if self.collector:
            self._call_envs(self.collector.envs)
            self.collector.note_frames(self.shared.frames)
        random_steps = 0 if self.store.warm else self.warmup_steps
        experience = self.collector.collect(statistics, random_steps) if self.collector else Experience()
        self.reporter.collected(experience)
        if self.advice and (text := self.advice.take()):
            self.reporter.send(Notice(text, warning=True, once=True))
        # Once for each report is enough. What a replay worker explores is not its policy's choice.
        if not (self.reporter.tally.sums.get("train/exploration") or self.config.algorithm.replay):
            for name, rollout in experience.rollouts.items():
                for key, value in behaviour(self.store.replicas[name].engine, rollout).items():
                    self.reporter.tally.add(f"train/{key}", value)
        return experience

    @own_torch_settings()
    def learn(self, rollouts: dict[str, Rollout], experience: Experience, progress: float) -> dict[str, Metrics]:
        metrics = {}
        for name, rollout in rollouts.items():
            learner, shaping = self.learners[name], self.shapings[name]
            if rollout.valid.any():
                metrics[name] = learner.update(shaping.charge(rollout, progress), progress)
            if self.config.algorithm.local_updates:  # elsewhere, the policy that acts is not the one that learns
                learner.policy.actor.noise = shaping.noise(progress)
                shaping.observe(experience.timeouts[name])
        rejected = sum(replica.take_rejected() for replica in self.store.replicas.values())
        self.reporter.learnt(metrics, scheduled_rate(self.config, progress), rejected)
        return metrics


def train(job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
    config = job.config
    seed_globals(job.seed(Stream.GLOBALS))
    if config.algorithm.repeatable:
        make_gpu_repeatable(job.device)
    if config.workers > usable_cores():
        os.nice(CROWDED_NICENESS)  # or the evaluator would starve, and training run on long past a solve
    with contextlib.ExitStack() as cleanup, contextlib.suppress(Stopped):
        worker = Worker(job, shared, send, cleanup)
        others_wait = config.algorithm.shared_batch and not config.collector.overlap
        if others_wait and worker.store.learns and config.agent.model == "CONV":
            torch.set_num_threads(min(config.workers, 8))  # convolutions are large enough to share out
        while True:
            worker.step()
