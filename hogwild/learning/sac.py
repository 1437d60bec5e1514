"""Soft actor-critic (Haarnoja et al., 2018), with a learnt temperature."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hogwild.learning.off_policy import OffPolicy, explained_variance
from hogwild.learning.replay_collector import LOG_STD_RANGE
from hogwild.nets.distributions import HALF_LOG_TWO_PI

ACTOR_EVERY = 2


class SAC(OffPolicy):
    def _sample(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Actions and their log probabilities, both differentiable."""
        head = self.policy.actor
        mean, log_std = head(self.policy.encoder(inputs)).chunk(2, 1)
        log_std, noise = log_std.clamp(*LOG_STD_RANGE), torch.randn_like(mean)
        values = torch.addcmul(mean, log_std.exp(), noise)
        log_slope = 2 * (math.log(2) - values - functional.softplus(-2 * values)) * head.has_bounds
        return head.squash(values), -(0.5 * noise.square() + HALF_LOG_TWO_PI + log_std + log_slope).sum(1)

    def loss(self, batch: Any) -> tuple[Tensor, dict[str, Tensor]]:
        policy, critics, targets = self.policy, self.policy.twins, self.target.twins
        assert critics and targets
        with torch.no_grad():
            temperature = critics.log_temperature.exp()
            actions, log_probs = self._sample(batch.next_inputs)
            soft_values = (
                targets(self.target.critic_inputs(batch.next_inputs), actions).amin(0) - temperature * log_probs
            )
            returns = batch.rewards + batch.discounts * soft_values
        features = policy.critic_inputs(batch.inputs)
        errors = critics(features, batch.actions) - returns
        loss = 0.5 * errors.square().mean()
        if self.replica.updates % ACTOR_EVERY:
            return loss, {"value_loss": loss, "explained_variance": explained_variance(errors, returns)}
        actions, log_probs = self._sample(batch.inputs)
        entropy = -log_probs.mean()
        policy_loss = -critics(features.detach(), actions, frozen=True).amin(0).mean() - temperature[0] * entropy
        wanted = policy.actions.size * (math.log(self.config.replay.target_noise) + 0.5 + HALF_LOG_TWO_PI)
        temperature_loss = critics.log_temperature[0] * (entropy.detach() - wanted)
        metrics = {
            "value_loss": loss,
            "policy_loss": policy_loss,
            "policy_entropy": entropy,
            "temperature": temperature,
        }
        return loss + policy_loss + temperature_loss, metrics
