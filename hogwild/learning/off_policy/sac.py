"""Soft actor-critic (Haarnoja et al., 2018), with a learnt temperature."""

import math
from typing import Any

import torch
from torch import Tensor

from hogwild.learning.engines.dense import DenseEngine
from hogwild.learning.engines.dense_sac import DenseSAC
from hogwild.learning.engines.plain import Engine
from hogwild.learning.learner import Metrics
from hogwild.learning.off_policy.learner import OffPolicy, value_metrics
from hogwild.learning.off_policy.transitions import Transitions
from hogwild.nets import squashed
from hogwild.nets.distributions import HALF_LOG_TWO_PI

ACTOR_EVERY = 2


class SAC(OffPolicy):
    """`loss` is the algorithm. `dense` is a faster engine for its gradient, used only while the two agree."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        engine, critics, targets = self.replica.engine, self.policy.twins, self.target.policy.twins
        assert critics and targets
        self.critics, self.target_critics = critics, targets
        noise = self.config.sac.target_noise
        self.wanted_entropy = self.policy.actions.size * (math.log(noise) + 0.5 + HALF_LOG_TWO_PI)
        self.dense = None
        if isinstance(engine, DenseEngine) and self.config.network.activation == "relu":
            self.dense = DenseSAC(engine, critics, targets, self.wanted_entropy)

    def _sample(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Actions and their log probabilities, both differentiable."""
        return squashed.sample(self.policy.actor(self.policy.encoder(inputs)), self.policy.actor.has_bounds)

    def loss(self, batch: Transitions, with_actor: bool) -> tuple[Tensor, Metrics]:
        policy, critics = self.policy, self.critics
        inputs, taken, rewards, discounts, next_inputs = map(self.tensor, batch[:5])
        with torch.no_grad():
            temperature = critics.log_temperature.exp()[0]
            actions, log_probs = self._sample(next_inputs)
            next_values = self.target_critics(self.target.policy.critic_inputs(next_inputs), actions).amin(0)
            returns = rewards + discounts * (next_values - temperature * log_probs)
        values = critics(features := policy.critic_inputs(inputs), taken)
        loss = 0.5 * (values - returns).square().mean()
        if not with_actor:
            return loss, value_metrics(loss, values, returns)
        actions, log_probs = self._sample(inputs)
        entropy = -log_probs.mean()
        policy_loss = -critics(features.detach(), actions, frozen=True).amin(0).mean() - temperature * entropy
        temperature_loss = critics.log_temperature[0] * (entropy.detach() - self.wanted_entropy)
        return loss + policy_loss + temperature_loss, {
            "value_loss": loss.item(),
            "policy_loss": policy_loss.item(),
            "policy_entropy": entropy.item(),
            "temperature": temperature.item(),
        }

    def backward(self, loss: Tensor) -> Tensor:
        return Engine.backward(self.replica.engine, loss)  # the loss ran on the module, whatever the engine

    def gradient(self, batch: Transitions) -> tuple[Tensor, Metrics]:
        engine, dense = self.replica.engine, self.dense
        with_actor = self.moves_actor and self.replica.updates % ACTOR_EVERY == 0
        if dense and self.fast_agrees(lambda: dense(batch, with_actor), lambda: self.loss(batch, with_actor)[0]):
            return engine.gradient, dense(batch, with_actor)
        with engine.learning():
            loss, metrics = self.loss(batch, with_actor)
        return self.backward(loss), metrics
