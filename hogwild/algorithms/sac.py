"""Soft actor-critic (Haarnoja et al., 2018), with a learnt temperature."""

import math

import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning.learner import Metrics
from hogwild.learning.off_policy.learner import OffPolicy, value_metrics
from hogwild.learning.off_policy.transitions import Transitions
from hogwild.learning.replica import Replica
from hogwild.nets import squashed
from hogwild.nets.distributions import HALF_LOG_TWO_PI

ACTOR_EVERY = 2


class SAC(OffPolicy):
    """Two critics judge an action. The actor seeks what they value most, and is paid for staying random."""

    def __init__(self, replica: Replica, config: Config) -> None:
        super().__init__(replica, config)
        critics, targets = self.policy.twins, self.target.policy.twins
        assert critics and targets
        self.critics, self.target_critics = critics, targets
        noise = self.config.sac.target_noise
        self.wanted_entropy = self.policy.actions.size * (math.log(noise) + 0.5 + HALF_LOG_TWO_PI)

    @property
    def _actor_is_due(self) -> bool:
        return self.controls.moves_actor and self.replica.updates % ACTOR_EVERY == 0

    def _sample(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Actions and their log probabilities, both differentiable."""
        return squashed.sample(self.policy.actor(self.policy.encoder(inputs)), self.policy.actor.has_bounds)

    def gradient(self, batch: Transitions) -> tuple[Tensor, Metrics]:
        with self.engine.learning():  # the loss calls the policy's parts itself
            return super().gradient(batch)

    def loss(self, batch: Transitions) -> tuple[Tensor, Metrics]:
        policy, critics = self.policy, self.critics
        inputs, taken, rewards, discounts, next_inputs = map(self.tensor, batch[:5])
        with torch.no_grad():
            temperature = critics.log_temperature.exp()[0]
            actions, log_probs = self._sample(next_inputs)
            next_values = self.target_critics(self.target.policy.critic_inputs(next_inputs), actions).amin(0)
            returns = rewards + discounts * (next_values - temperature * log_probs)
        values = critics(features := policy.critic_inputs(inputs), taken)
        loss = 0.5 * (values - returns).square().mean()
        if not self._actor_is_due:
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
