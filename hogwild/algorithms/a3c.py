"""Asynchronous advantage actor-critic (Mnih et al., 2016). The preset `a3c_paper` is the paper's algorithm."""

import math
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from hogwild.algorithms import losses
from hogwild.algorithms.algorithm import Metrics, Rollout
from hogwild.algorithms.on_policy import OnPolicy
from hogwild.nets.distributions import Distribution
from hogwild.utils import MIB

# Older rollouts than these were played by too different a policy, and scaled by other statistics.
# More workers move the policy further between two rollouts of one of them, so each keeps fewer.
KEPT_ROLLOUTS = 48
KEPT_BYTES = 64 * MIB
LEAST_ROLLOUTS = 4


class Batch(NamedTuple):
    rollout: Rollout
    old_log_probs: np.ndarray | None = None
    """If an older policy played it, those that its actions had then."""
    is_new: bool = True


class A3C(OnPolicy):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.recent = RecentRollouts(round(KEPT_ROLLOUTS / math.sqrt(max(self.config.updaters / 2, 1))))
        self.uses_vtrace = self.config.uses_vtrace
        self.log_probs: np.ndarray | None = None
        self.reuses_due = self.reuse_seconds = 0.0

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        """The actor favours actions that did better than the critic expected, and the critic learns to expect it."""
        rollout = batch.rollout
        outputs, values, _ = self.engine.forward(*map(self.tensor, (rollout.inputs, rollout.state, rollout.starts)))
        policy = Distribution(self.policy.actor, outputs)
        log_probs = policy.log_prob(self.tensor(rollout.actions))
        self.log_probs = log_probs.detach().cpu().numpy()

        if batch.old_log_probs is None:
            advantages, returns = self.targets(rollout, values)
        else:
            ratios, traces = losses.importance_weights(self.log_probs, batch.old_log_probs)
            advantages, returns = self.targets(rollout, values, traces * rollout.valid, batch.is_new)
            advantages = losses.trusted_advantages(advantages, ratios, self.config.agent.reuse_clip)

        policy_loss = log_probs * self.tensor(-advantages)
        value_loss = 0.5 * (returns - values).square()
        return self.objective(policy, policy_loss, value_loss, self.tensor(rollout.valid))

    def batches(self, rollout: Rollout) -> Iterator[Batch]:
        """The new rollout. Then, beyond the paper, `agent.reuse` samples of recent ones."""
        agent = self.config.agent
        played = None
        if self.uses_vtrace:
            policy = Distribution(self.policy.actor, self.tensor(rollout.outputs))
            played = policy.log_prob(self.tensor(rollout.actions)).cpu().numpy()
        yield Batch(rollout, played)
        played = self.log_probs if played is None else played
        if agent.reuse and played is not None and np.isfinite(played).all():
            self.recent.add(rollout, played)
            self.reuses_due += agent.reuse * (self.recent.added >= LEAST_ROLLOUTS)
        # Where time is what counts and steps are cheap, new ones are worth more.
        timed = agent.reuse_share and not self.config.collector.total_frames
        allowed_seconds = agent.reuse_share * self.env_seconds if agent.reuse_share and timed else math.inf
        while self.reuses_due >= 1:
            self.reuses_due -= 1
            began = time.perf_counter()
            if self.reuse_seconds < allowed_seconds and (batch := self.recent.sample()).rollout.valid.any():
                yield batch
                self.reuse_seconds += time.perf_counter() - began


class RecentRollouts:
    """A ring of sequences, each one slot's share of a rollout. It is private to a worker, and never saved."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.random = np.random.default_rng(np.random.randint(2**31))
        self.arrays: list[np.ndarray] = []
        self.added = 0

    def add(self, rollout: Rollout, log_probs: np.ndarray) -> None:
        # The value that follows the last step would go stale, so that step only lends its own value to the others.
        valid = rollout.valid.copy()
        valid[-1] &= rollout.terminated[-1] | rollout.truncated[-1]
        parts = [*rollout._replace(valid=valid, outputs=rollout.outputs[..., :0]), log_probs]
        if not self.arrays:
            self.slots = valid.shape[1]
            self.size = max(min(self.most, KEPT_BYTES // sum(part.nbytes for part in parts)), LEAST_ROLLOUTS)
            self.arrays = [np.repeat(part, self.size, 1) for part in parts]
        first = self.added % self.size * self.slots
        for array, part in zip(self.arrays, parts, strict=True):
            array[:, first : first + self.slots] = part
        self.added += 1

    def sample(self) -> Batch:
        """As many sequences as a rollout has."""
        chosen = self.random.integers(min(self.added, self.size) * self.slots, size=self.slots)
        *parts, log_probs = (array.take(chosen, 1) for array in self.arrays)
        return Batch(Rollout(*parts), log_probs, is_new=False)
