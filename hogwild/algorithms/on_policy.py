"""The algorithms that learn from the rollout just collected: A3C in each worker, A2C and PPO in one for all."""

from typing import Any

import torch

from hogwild.algorithms.base import Algorithm
from hogwild.envs.batches.interface import BatchEnv
from hogwild.learning.advice import SlowStepAdvice
from hogwild.learning.collector import Collector
from hogwild.learning.engines.compiled import CompiledEngine
from hogwild.learning.imitation.schedule import gamma_at
from hogwild.learning.learner import Metrics
from hogwild.learning.on_policy.behaviour import behaviour
from hogwild.learning.on_policy.horizon import HorizonTrial, stretched
from hogwild.learning.rollout import Experience
from hogwild.utils import Stream, make_gpu_repeatable

MOST_THREADS = 8


class OnPolicy(Algorithm):
    advice: SlowStepAdvice | None = None

    def start_collecting(self, envs: BatchEnv) -> None:
        self.collector = Collector(envs, self.engines, self.config, self.job.seed(Stream.ACTIONS))
        if not (self.config.facts.deterministic or self.config.shaping.reward_floor is not None):
            self.collector.reward_sizes = self.shared.cells.reward_sizes[self.job.index]
        self.advice = None if self.job.life else SlowStepAdvice(self.collector)

    def learn(self, batches: dict[str, Any], experience: Experience, progress: float) -> dict[str, Metrics]:
        for learner in self.learners.values():
            learner.heed_rare_rewards(self.shared.rare_size)
        return super().learn(batches, experience, progress)

    def behaviour(self, experience: Experience) -> Metrics:
        each = [behaviour(self.engines[name], rollout) for name, rollout in experience.rollouts.items()]
        values = {key: [item[key] for item in each if key in item] for item in each for key in item}
        return {key: sum(items) / len(items) for key, items in values.items()}

    def take_notices(self) -> list[str]:
        advice = self.advice and self.advice.take()
        return super().take_notices() + ([advice] if advice else [])


class Hogwild(OnPolicy):
    """The policy that acts is the one that learns, so its noise can be scheduled."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        policies = {} if self.config.cluster.address else self.shared.policies
        self.stretches = {name: item.learner["stretch"] for name, item in policies.items() if item.learner}
        """Shared cells, which only the first worker writes. A cluster's nodes have none in common."""
        gamma, judges = self.config.agent.gamma, self.job.index == 0
        self.trials = {name: HorizonTrial(gamma, cell.item()) for name, cell in self.stretches.items() if judges}

    def _follow_horizon(self, name: str, collector: Collector) -> None:
        if trial := self.trials.get(name):
            trial.observe(collector.writers[name].rollout)
            self.stretches[name][0] = trial.stretch
        learner = self.learners[name]
        learner.gamma = gamma_at(self.config, self.shared.cells.teacher_standing)
        learner.stretch = self.stretches[name].item() if name in self.stretches else 1
        collector.normalizers[name].gamma = stretched(learner.gamma, learner.stretch)
        if name in collector.failure_costs:
            collector.failure_costs[name].gamma = collector.normalizers[name].gamma

    def learn(self, batches: dict[str, Any], experience: Experience, progress: float) -> dict[str, Metrics]:
        for name in batches if self.collector else ():
            assert self.collector
            self.learners[name].step_seconds = self.collector.step_seconds
            self._follow_horizon(name, self.collector)
        metrics = super().learn(batches, experience, progress)
        for name in batches if self.collector else ():
            assert self.collector
            self.collector.writers[name].explorer.schedule_noise(progress)
            self.shapings[name].observe(experience.timeouts[name])
            self.shapings[name].trial.observe(experience.episodes.get(name, []))
        return metrics


class Synchronous(OnPolicy):
    def __init__(self, *arguments: Any) -> None:
        make_gpu_repeatable(arguments[0].device)
        super().__init__(*arguments)
        others_wait = self.store.learns and not self.config.collector.overlap
        if others_wait and self.config.network.model == "CONV":  # convolutions are large enough to share out
            torch.set_num_threads(min(self.config.workers, MOST_THREADS))

        for engine in self.engines.values() if others_wait else ():
            if isinstance(engine, CompiledEngine):
                engine.threads = min(self.config.workers, MOST_THREADS)
