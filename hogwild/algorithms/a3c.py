"""Asynchronous advantage actor-critic (Mnih et al., 2016). The preset `a3c_paper` is the paper's algorithm."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning.learner import Metrics
from hogwild.learning.on_policy.learner import OnPolicy
from hogwild.learning.on_policy.reuse import Correction, RecentRollouts
from hogwild.learning.replica import Replica
from hogwild.learning.rollout import Rollout
from hogwild.nets.distributions import Distribution
from hogwild.utils import Stream, derive_seed


class Batch(NamedTuple):
    rollout: Rollout
    old_log_probs: np.ndarray | None = None
    """If an older policy played it, those that its actions had then."""


class A3C(OnPolicy):
    def __init__(self, replica: Replica, config: Config) -> None:
        super().__init__(replica, config)
        self.recent = RecentRollouts(derive_seed(config.seed, Stream.MINIBATCHES, replica.updates))
        self.reuses_due = self.reuse_seconds = 0.0

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        """The actor favours actions that did better than the critic expected, and the critic learns to expect it."""
        rollout = batch.rollout
        outputs, values, _ = self.engine.forward(*map(self.tensor, (rollout.inputs, rollout.state, rollout.starts)))
        policy = Distribution(self.policy.actor, outputs)
        log_probs = policy.log_prob(self.tensor(rollout.actions))
        correction = self._correction(batch, log_probs.detach().cpu().numpy())
        advantages, returns = self.targets(rollout, values, correction)
        policy_loss = -log_probs * advantages
        value_loss = 0.5 * (returns - values).square()
        return self.objective(policy, policy_loss, value_loss, self.tensor(rollout.valid))

    def batches(self, rollout: Rollout) -> Iterator[Batch]:
        """The new rollout. Then, beyond the paper, `agent.reuse` samples of recent ones."""
        yield Batch(rollout)
        if self.config.agent.reuse and self.updates:
            self.recent.add(rollout, self.log_probs)
            self.reuses_due += self.config.agent.reuse * self.recent.ready
        while self.reuses_due >= 1:
            self.reuses_due -= 1
            began = time.perf_counter()
            if self._reuse_pays and (batch := Batch(*self.recent.sample())).rollout.valid.any():
                yield batch
                self.reuse_seconds += time.perf_counter() - began

    @property
    def _reuse_pays(self) -> bool:
        """Where time is what counts and steps are cheap, new ones are worth more."""
        share = None if self.config.collector.total_frames else self.config.agent.reuse_share
        return not share or self.reuse_seconds < share * self.step_seconds

    def _correction(self, batch: Batch, log_probs: np.ndarray) -> Correction | None:
        if batch.old_log_probs is None:
            self.log_probs = log_probs
            return None
        return Correction.between(log_probs, batch.old_log_probs, batch.rollout.valid)

    def summary(self) -> Metrics:
        return self.updates[0] | {"explained_variance": self.explained}
