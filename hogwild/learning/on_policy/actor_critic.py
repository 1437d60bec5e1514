"""Advantage actor-critic (Mnih et al., 2016), as A3C and A2C use it."""

import time
from typing import Any

import numpy as np
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning.learner import Learner, Metrics, Penalty
from hogwild.learning.on_policy.reuse import Correction, RecentRollouts
from hogwild.learning.replica import Replica
from hogwild.learning.rollout import Rollout
from hogwild.nets.distributions import Distribution
from hogwild.utils import Stream, derive_seed


class ActorCritic(Learner):
    """One policy-gradient step for each rollout, and then `agent.reuse` more on recent ones."""

    @classmethod
    def first_state(cls, weights: int, config: Config, saved: dict[str, Any]) -> dict[str, np.ndarray]:
        on_trial = "agent.gamma" in config.training.on_trial
        return {"stretch": np.array([saved.get("stretch", 1)], float)} if on_trial else {}

    def __init__(self, replica: Replica, config: Config, penalise: Penalty = lambda loss, *_: loss) -> None:
        super().__init__(replica, config, penalise)
        self.reuse, self.reuses_due = config.agent.reuse * config.algorithm.local_updates, 0.0
        self.reuse_share = None if config.collector.total_frames else config.agent.reuse_share
        self.reuse_seconds = 0.0
        self.recent = RecentRollouts(derive_seed(config.seed, Stream.MINIBATCHES, replica.updates))
        self.log_probs = np.zeros(0)
        """Of the latest new rollout's actions."""
        self.old_log_probs: np.ndarray | None = None
        """Those that a rollout was played with, while it is reused."""

    def _note(self, rollout: Rollout, log_probs: np.ndarray) -> None:
        if self.old_log_probs is None:
            self.log_probs = log_probs
        else:
            self.correction = Correction.between(log_probs, self.old_log_probs, rollout.valid)

    def terms(self, rollout: Rollout) -> tuple[Distribution, Tensor, Tensor, Tensor]:
        """The policy, and for each sample its loss, the critic's error and whether it counts."""
        outputs, values = self.forward(*map(self.tensor, (rollout.inputs, rollout.state, rollout.starts)))
        policy = Distribution(self.policy.actor, outputs)
        log_probs = policy.log_prob(self.tensor(rollout.actions))
        self._note(rollout, log_probs.detach().cpu().numpy())
        advantages, returns = self.targets(rollout, values)
        return policy, -log_probs * advantages, returns - values, self.tensor(rollout.valid)

    def _step(self, rollout: Rollout, progress: float) -> Metrics:
        def fast() -> Metrics:
            assert self.compiled
            values = self.compiled.unroll(rollout.inputs, rollout.state, rollout.starts)
            if self.reuse:
                self._note(rollout, self.compiled.log_probs(rollout.actions))
            advantages, returns = (item.numpy() for item in self.targets(rollout, self.tensor(values)))
            return self.compiled.rollout_gradient(
                rollout.actions, advantages, returns, rollout.valid, self.coefficients(progress)
            )

        if self.compiled and self.fast_agrees(fast, lambda: self.objective(*self.terms(rollout), progress)[0]):
            return self.follow_engine(fast(), progress)
        return self.optimise(*self.terms(rollout), progress)

    def update(self, rollout: Rollout, progress: float) -> Metrics:
        metrics = self._step(rollout, progress)
        if self.reuse and metrics:
            self.recent.add(rollout, self.log_probs)
            self.reuses_due += self.reuse * self.recent.ready
        while self.reuses_due >= 1:
            self.reuses_due -= 1
            # Where time is what counts and steps are cheap, new ones are worth more.
            if not self.reuse_share or self.reuse_seconds < self.reuse_share * self.step_seconds:
                self._reuse(progress)
        return metrics

    def _reuse(self, progress: float) -> None:
        began, (rollout, self.old_log_probs) = time.perf_counter(), self.recent.sample()
        if rollout.valid.any():
            self.replica.pull()
            self._step(rollout, progress)
        self.old_log_probs = self.correction = None
        self.reuse_seconds += time.perf_counter() - began
