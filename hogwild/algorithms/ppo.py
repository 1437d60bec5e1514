"""Proximal policy optimisation (Schulman et al., 2017)."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning import losses
from hogwild.learning.learner import Metrics
from hogwild.learning.losses import masked_mean
from hogwild.learning.on_policy.learner import OnPolicy
from hogwild.learning.rollout import Rollout
from hogwild.nets.distributions import Distribution
from hogwild.utils import Stream, derive_seed

# PPO trains an LSTM on pieces of episodes this long, each from the state that it started with.
SEQUENCE_LENGTH = 16


class Sequences(NamedTuple):
    """A rollout cut into N pieces of L steps, as [L, N, ...]. Without an LSTM, L is 1."""

    inputs: Tensor
    starts: Tensor
    actions: Tensor
    old_outputs: Tensor
    old_log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    valid: Tensor
    state: Tensor


class Minibatch(NamedTuple):
    sequences: Sequences
    chosen: np.ndarray


class PPO(OnPolicy):
    """Epochs of minibatch steps on the clipped surrogate, with an optional adaptive KL penalty."""

    @classmethod
    def first_state(cls, weights: int, config: Config, saved: dict[str, Any]) -> dict[str, np.ndarray]:
        configured = config.ppo.kl_coeff
        return {"kl_coeff": np.array([configured and (saved.get("kl_coeff") or configured)], float)}

    def state_dict(self) -> dict[str, np.ndarray]:
        return self.replica.master.learner  # it is so small that it is kept there

    @property
    def kl_coeff(self) -> float:
        return float(self.state_dict()["kl_coeff"][0])

    def loss(self, minibatch: Minibatch) -> tuple[Tensor, Metrics]:
        """The policy gains nothing from moving an action's probability by more than `clip_epsilon`."""
        chosen, epsilon = self.tensor(minibatch.chosen), self.config.ppo.clip_epsilon
        batch = Sequences(*(tensor.index_select(1, chosen) for tensor in minibatch.sequences))
        outputs, values, _ = self.engine.forward(batch.inputs, batch.state, batch.starts)
        policy = Distribution(self.policy.actor, outputs)
        # The cap keeps one wildly improbable sample from overflowing the whole gradient.
        log_ratio = (policy.log_prob(batch.actions) - batch.old_log_probs).clamp(max=20)
        ratio = log_ratio.exp()
        policy_loss = losses.clipped_surrogate(ratio, batch.advantages, epsilon)
        if coefficient := self.kl_coeff:
            policy_loss = policy_loss + coefficient * Distribution(self.policy.actor, batch.old_outputs).kl(policy)
        value_loss = 0.5 * (batch.returns - values).square()
        loss, metrics = self.objective(policy, policy_loss, value_loss, batch.valid)
        return loss, metrics | {
            "kl_approx": masked_mean(losses.approximate_kl(log_ratio.detach()), batch.valid).item(),
            "clip_fraction": masked_mean((ratio.detach() - 1).abs() > epsilon, batch.valid).item(),
        }

    def batches(self, rollout: Rollout) -> Iterator[Minibatch]:
        sequences, settings = self._cut(rollout), self.config.ppo
        # Seeded by the update count, so that a restored learner shuffles as the original would have.
        shuffler = np.random.default_rng(derive_seed(self.config.seed, Stream.MINIBATCHES, self.replica.updates))
        useful = np.flatnonzero(sequences.valid.sum(0).cpu().numpy())
        count = max(min(round(len(useful) * len(sequences.valid) / settings.sub_batch_size), len(useful)), 1)
        for epoch in range(1, settings.num_epochs + 1):
            earlier = len(self.updates)
            for chosen in np.array_split(shuffler.permutation(useful), count):
                yield Minibatch(sequences, chosen)
            if not (latest := self.updates[earlier:]):
                return
            self.epochs, self.kl = epoch, float(np.mean([update["kl_approx"] for update in latest]))
            if settings.target_kl and self.kl > 1.5 * settings.target_kl:
                break
        if coefficient := self.kl_coeff:
            self.state_dict()["kl_coeff"][0] = losses.adapt_kl_coefficient(coefficient, self.kl, settings.kl_target)

    def summary(self) -> Metrics:
        means = {key: float(np.mean([update[key] for update in self.updates])) for key in self.updates[0]}
        means |= {"kl_approx": self.kl, "kl_coeff": self.kl_coeff, "epochs_done": self.epochs}
        return means | {"explained_variance": self.explained}

    @torch.no_grad()
    def _cut(self, rollout: Rollout) -> Sequences:
        inputs, starts, actions, outputs, valid, state = map(
            self.tensor,
            (rollout.inputs, rollout.starts, rollout.actions, rollout.outputs, rollout.valid, rollout.state),
        )
        steps = len(inputs)
        length = math.ceil(steps / math.ceil(steps / SEQUENCE_LENGTH)) if self.policy.lstm else 1
        first_states, values = [], []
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
        pieces = map(cut, (inputs, starts, actions, outputs, log_probs, advantages, returns, valid.float()))
        return Sequences._make([*pieces, state])
