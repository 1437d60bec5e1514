"""Soft actor-critic (Haarnoja et al., 2018), with a learnt temperature."""

import math

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms.algorithm import Metrics
from hogwild.algorithms.off_policy import OffPolicy, value_metrics
from hogwild.algorithms.replay.transitions import Transitions
from hogwild.nets.distributions import HALF_LOG_TWO_PI, Distribution

ACTOR_EVERY = 2
LOG_STD_RANGE = (-5.0, 1.0)


class SAC(OffPolicy):
    """Two critics judge an action. The actor seeks what they value most, and is paid for staying random."""

    def explore(
        self, outputs: np.ndarray, inputs: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The critics judge the action itself, so that is also what is recorded."""
        actions = self.policy.actor.choose(outputs, random)
        return actions, actions

    def _sample(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Actions and their log probabilities, both differentiable."""
        policy = Distribution(
            self.policy.actor, self.policy.actor(self.policy.encoder(self.policy.actor_inputs(inputs)))
        )
        policy.log_std = policy.log_std.clamp(*LOG_STD_RANGE)
        sample = policy.mean + policy.log_std.exp() * torch.randn_like(policy.mean)
        return policy.head.squash(sample), policy.log_prob(sample)

    def loss(self, batch: Transitions) -> tuple[Tensor, Metrics]:
        with self.engine.learning():  # this loss calls the policy's parts itself
            return self._loss(batch)

    def _loss(self, batch: Transitions) -> tuple[Tensor, Metrics]:
        policy = self.policy
        target = self.target.policy
        critics = policy.twins
        target_critics = target.twins
        assert critics and target_critics
        inputs, taken, rewards, discounts, next_inputs = map(self.tensor, batch[:5])
        with torch.no_grad():
            temperature = critics.log_temperature.exp()[0]
            actions, log_probs = self._sample(next_inputs)
            next_values = target_critics(target.critic_inputs(next_inputs), actions).amin(0)
            returns = rewards + discounts * (next_values - temperature * log_probs)
        values = critics(features := policy.critic_inputs(inputs), taken)
        loss = 0.5 * (values - returns).square().mean()
        if self.updates % ACTOR_EVERY or not self.controls.moves_actor:
            return loss, value_metrics(loss, values, returns)
        actions, log_probs = self._sample(inputs)
        entropy = -log_probs.mean()
        policy_loss = -critics(features.detach(), actions, frozen=True).amin(0).mean() - temperature * entropy
        wanted_entropy = policy.actions.size * (math.log(self.config.sac.target_noise) + 0.5 + HALF_LOG_TWO_PI)
        temperature_loss = critics.log_temperature[0] * (entropy.detach() - wanted_entropy)
        return loss + policy_loss + temperature_loss, {
            "value_loss": loss.item(),
            "policy_loss": policy_loss.item(),
            "policy_entropy": entropy.item(),
            "temperature": temperature.item(),
        }
