"""Proximal policy optimisation (Schulman et al., 2017)."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms.algorithm import Metrics, Rollout
from hogwild.algorithms.losses import masked_mean
from hogwild.algorithms.on_policy import OnPolicy
from hogwild.nets.distributions import Distribution
from hogwild.seeds import Stream, derive_seed

# PPO trains an LSTM on pieces of episodes this long, each from the state that it started with.
SEQUENCE_LENGTH = 16


def clipped_surrogate(ratio: Tensor, advantages: Tensor, epsilon: float) -> Tensor:
    """PPO's loss for each sample: -min(ratio * A, clip(ratio, 1 - epsilon, 1 + epsilon) * A)."""
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - epsilon, 1 + epsilon) * advantages)


def approximate_kl(log_ratio: Tensor) -> Tensor:
    """ratio - 1 - log(ratio): never negative, and KL(old || new) on average over the old policy's actions."""
    return log_ratio.expm1() - log_ratio


def adapt_kl_coefficient(coefficient: float, kl: float, target: float) -> float:
    """Double the penalty when the KL is over 1.5 times its target, and halve it when under by as much."""
    if kl > 1.5 * target:
        return min(coefficient * 2, 1e3)
    if kl < target / 1.5:
        return max(coefficient / 2, min(coefficient, 1e-6))
    return coefficient


class Sequences(NamedTuple):
    """A rollout cut into N pieces of L steps, as [L, N, ...]. Without an LSTM, L is 1."""

    inputs: Tensor
    starts: Tensor
    actions: Tensor
    old_log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    valid: Tensor
    state: Tensor


class PPO(OnPolicy):
    """Epochs of minibatch steps on the clipped surrogate, with an optional adaptive KL penalty."""

    @classmethod
    def shared_arrays(cls, weights: int) -> dict[str, int]:
        return {"kl_coeff": 1}

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.kls: list[float] = []
        """Those of the latest epoch's minibatches."""
        self.epochs = 0

    @property
    def kl_coeff(self) -> float:
        first = self.config.ppo.kl_coeff
        return first and (float(self.arrays["kl_coeff"][0]) or first)

    def loss(self, batch: Sequences) -> tuple[Tensor, Metrics]:
        """The policy gains nothing from moving an action's probability by more than `clip_epsilon`."""
        epsilon = self.config.ppo.clip_epsilon
        outputs, values, _ = self.engine.forward(batch.inputs, batch.state, batch.starts)
        policy = Distribution(self.policy.actor, outputs)
        # The cap keeps one wildly improbable sample from overflowing the whole gradient.
        log_ratio = (policy.log_prob(batch.actions) - batch.old_log_probs).clamp(max=20)
        ratio = log_ratio.exp()
        policy_loss = clipped_surrogate(ratio, batch.advantages, epsilon)
        kl = approximate_kl(log_ratio)
        if self.kl_coeff:
            policy_loss = policy_loss + self.kl_coeff * kl
        value_loss = 0.5 * (batch.returns - values).square()
        loss, metrics = self.objective(policy, policy_loss, value_loss, batch.valid)
        self.kls.append(masked_mean(kl.detach(), batch.valid).item())
        return loss, metrics | {"clip_fraction": masked_mean((ratio.detach() - 1).abs() > epsilon, batch.valid)}

    def batches(self, rollout: Rollout) -> Iterator[Sequences]:
        sequences = self._cut(rollout)
        settings = self.config.ppo
        # Seeded by the update count, so that a restored learner shuffles as the original would have.
        shuffler = np.random.default_rng(derive_seed(self.config.seed, Stream.MINIBATCHES, self.updates))
        useful = np.flatnonzero(sequences.valid.sum(0).cpu().numpy())
        count = max(min(round(len(useful) * len(sequences.valid) / settings.sub_batch_size), len(useful)), 1)
        for self.epochs in range(1, settings.num_epochs + 1):
            self.kls = []
            for chosen in map(self.tensor, np.array_split(shuffler.permutation(useful), count)):
                yield Sequences(*(tensor.index_select(1, chosen) for tensor in sequences))
            if settings.target_kl and self.kl > 1.5 * settings.target_kl:
                break
        if self.kl_coeff:
            self.arrays["kl_coeff"][0] = adapt_kl_coefficient(self.kl_coeff, self.kl, settings.kl_target)

    @property
    def kl(self) -> float:
        return sum(self.kls) / max(len(self.kls), 1)

    def summary(self, rollout: Rollout) -> Metrics:
        return super().summary(rollout) | {"kl_approx": self.kl, "kl_coeff": self.kl_coeff, "epochs_done": self.epochs}

    @torch.no_grad()
    def _cut(self, rollout: Rollout) -> Sequences:
        inputs, starts, actions, outputs, valid, state = map(
            self.tensor,
            (rollout.inputs, rollout.starts, rollout.actions, rollout.outputs, rollout.valid, rollout.state),
        )
        steps = len(inputs)
        length = math.ceil(steps / math.ceil(steps / SEQUENCE_LENGTH)) if self.policy.lstm else 1
        first_states = []
        values = []
        for begin in range(0, steps, stride := length if self.policy.lstm else SEQUENCE_LENGTH):
            first_states.append(state)
            piece = slice(begin, begin + stride)
            _, value, state = self.engine.forward(inputs[piece], state, starts[piece])
            values.append(value)
        advantages, returns = self.targets(rollout, torch.cat(values))
        log_probs = Distribution(self.policy.actor, outputs).log_prob(actions)

        def cut(tensor: Tensor) -> Tensor:
            if padding := -steps % length:
                tensor = torch.cat([tensor, tensor.new_zeros(padding, *tensor.shape[1:])])
            return tensor.unflatten(0, (-1, length)).transpose(0, 1).flatten(1, 2)

        state = torch.cat(first_states, 1) if self.policy.lstm else self.policy.initial_state(valid.numel())
        pieces = map(cut, (inputs, starts, actions, log_probs, self.tensor(advantages), returns, valid.float()))
        return Sequences._make([*pieces, state])
