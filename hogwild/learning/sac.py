"""Soft actor-critic (Haarnoja et al., 2018), with a learnt temperature."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hogwild.learning.dense_sac import DenseSAC
from hogwild.learning.engine import DenseEngine
from hogwild.learning.learner import Metrics
from hogwild.learning.off_policy import OffPolicy, value_metrics
from hogwild.learning.replay_collector import LOG_STD_RANGE
from hogwild.learning.transitions import Transitions
from hogwild.nets.distributions import HALF_LOG_TWO_PI

ACTOR_EVERY = 2


class SAC(OffPolicy):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        engine, critics, targets = self.replica.engine, self.policy.twins, self.target.policy.twins
        assert critics and targets
        self.critics, self.target_critics = critics, targets
        noise = self.config.replay.target_noise
        self.wanted_entropy = self.policy.actions.size * (math.log(noise) + 0.5 + HALF_LOG_TWO_PI)
        self.dense = None
        if isinstance(engine, DenseEngine) and self.config.agent.activation == "relu":
            self.dense = DenseSAC(engine, critics, targets, self.wanted_entropy)

    def _sample(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Actions and their log probabilities, both differentiable."""
        head = self.policy.actor
        mean, log_std = head(self.policy.encoder(inputs)).chunk(2, 1)
        log_std, noise = log_std.clamp(*LOG_STD_RANGE), torch.randn_like(mean)
        values = torch.addcmul(mean, log_std.exp(), noise)
        log_slope = 2 * (math.log(2) - values - functional.softplus(-2 * values)) * head.has_bounds
        return head.squash(values), -(0.5 * noise.square() + HALF_LOG_TWO_PI + log_std + log_slope).sum(1)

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

    def gradient(self, batch: Transitions) -> tuple[Tensor, Metrics]:
        engine, with_actor = self.replica.engine, self.replica.updates % ACTOR_EVERY == 0
        if self.dense:
            return engine.gradient, self.dense(batch, with_actor)
        with engine.learning():
            loss, metrics = self.loss(batch, with_actor)
        return engine.backward(loss), metrics
