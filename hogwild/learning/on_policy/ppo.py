"""Proximal policy optimisation (Schulman et al., 2017)."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning import losses
from hogwild.learning.learner import Learner, Metrics
from hogwild.learning.losses import masked_mean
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


class PPO(Learner):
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

    def update(self, rollout: Rollout, progress: float) -> Metrics:
        sequences, target_kl = self._cut(rollout), self.config.ppo.target_kl
        # Seeded by the update count, so that a restored learner shuffles as the original would have.
        shuffler = np.random.default_rng(derive_seed(self.config.seed, Stream.MINIBATCHES, self.replica.updates))
        steps: list[Metrics] = []
        useful = np.flatnonzero(sequences.valid.sum(0).cpu().numpy())
        if self.compiled:
            order = "starts", "inputs", "state", "actions", "advantages", "returns", "old_log_probs", "valid"
            self.compiled.load_sequences(*(getattr(sequences, name).numpy() for name in order))
        for epoch in range(1, self.config.ppo.num_epochs + 1):  # noqa: B007
            latest = [
                step
                for chosen in self._minibatches(useful, len(sequences.valid), shuffler)
                if (step := self._step(sequences, chosen, progress))
            ]
            if not latest:
                return {}
            steps += latest
            kl = float(np.mean([step["kl_approx"] for step in latest]))
            if target_kl and kl > 1.5 * target_kl:
                break
        if coefficient := self.kl_coeff:
            self.state_dict()["kl_coeff"][0] = losses.adapt_kl_coefficient(coefficient, kl, self.config.ppo.kl_target)
        metrics = {key: float(np.mean([step[key] for step in steps])) for key in steps[0]}
        return metrics | {"kl_approx": kl, "kl_coeff": self.kl_coeff, "epochs_done": epoch}

    def terms(self, batch: Sequences) -> tuple[Distribution, Tensor, Tensor, Tensor]:
        """The policy, and for each sample its loss, the critic's error and whether it counts."""
        epsilon = self.config.ppo.clip_epsilon
        outputs, values = self.forward(batch.inputs, batch.state, batch.starts)
        policy = Distribution(self.policy.actor, outputs)
        # The cap keeps one wildly improbable sample from overflowing the whole gradient.
        log_ratio = (policy.log_prob(batch.actions) - batch.old_log_probs).clamp(max=20)
        ratio = log_ratio.exp()
        policy_loss = losses.clipped_surrogate(ratio, batch.advantages, epsilon)
        if coefficient := self.kl_coeff:
            policy_loss = policy_loss + coefficient * Distribution(self.policy.actor, batch.old_outputs).kl(policy)
        self.drift = {
            "kl_approx": masked_mean(losses.approximate_kl(log_ratio.detach()), batch.valid).item(),
            "clip_fraction": masked_mean((ratio.detach() - 1).abs() > epsilon, batch.valid).item(),
        }
        return policy, policy_loss, batch.returns - values, batch.valid

    def _step(self, sequences: Sequences, chosen: np.ndarray, progress: float) -> Metrics:
        def terms() -> tuple[Distribution, Tensor, Tensor, Tensor]:
            return self.terms(Sequences(*(tensor.index_select(1, self.tensor(chosen)) for tensor in sequences)))

        def fast() -> Metrics:
            assert self.compiled
            clip = {"clip_epsilon": self.config.ppo.clip_epsilon}
            return self.compiled.minibatch_gradient(chosen, self.coefficients(progress) | clip)

        if (
            self.compiled
            and not self.kl_coeff
            and self.fast_agrees(fast, lambda: self.objective(*terms(), progress)[0])
        ):
            metrics = self.follow_engine(fast(), progress)
        else:
            metrics = (learnt := self.optimise(*terms(), progress)) and learnt | self.drift
        self.replica.pull()
        return metrics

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
            piece = inputs[begin : begin + stride]
            if self.compiled and not self.policy.lstm:
                rows = piece.flatten(0, 1).numpy()
                value = self.tensor(self.compiled.values(rows, np.empty((2, len(rows), 0)))).view(piece.shape[:2])
            else:
                _, value, state = self.policy(piece, state, starts[begin : begin + stride])
            values.append(value)
        advantages, returns = self.targets(rollout, torch.cat(values))
        log_probs = Distribution(self.policy.actor, outputs).log_prob(actions)

        def cut(tensor: Tensor) -> Tensor:
            if padding := -steps % length:
                tensor = torch.cat([tensor, tensor.new_zeros(padding, *tensor.shape[1:])])
            return tensor.unflatten(0, (-1, length)).transpose(0, 1).flatten(1, 2)

        state = torch.cat(first_states, 1) if self.policy.lstm else self.policy.initial_state(valid.numel())
        pieces = map(cut, (inputs, starts, actions, outputs, log_probs, advantages, returns, valid.float()))
        return Sequences(*pieces, state=state)  # type: ignore[misc]

    def _minibatches(self, useful: np.ndarray, length: int, shuffler: np.random.Generator) -> list[np.ndarray]:
        count = round(len(useful) * length / self.config.ppo.sub_batch_size)
        return np.array_split(shuffler.permutation(useful), max(1, min(count, len(useful))))
