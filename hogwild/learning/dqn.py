"""Deep Q-learning, double (van Hasselt et al., 2016) and duelling (Wang et al., 2016), on n-step returns."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hogwild.learning.off_policy import OffPolicy, explained_variance
from hogwild.model import Policy
from hogwild.nets.distributions import IMPOSSIBLE


def action_values(policy: Policy, inputs: Tensor, actions: Tensor) -> Tensor:
    """Q = V + A - mean A, where the head's logits are the advantages. Several choices add theirs up."""
    features = policy.encoder(inputs)
    advantages = policy.actor.logits(policy.head(inputs, features))
    legal = advantages > IMPOSSIBLE / 2
    centre = (advantages * legal).sum(-1) / legal.sum(-1).clamp(min=1)
    chosen = (advantages * legal).gather(-1, actions.long().unsqueeze(-1)).squeeze(-1)
    return policy.value(inputs, features) + (chosen - centre).sum(-1)


class DQN(OffPolicy):
    def loss(self, batch: Any) -> tuple[Tensor, dict[str, Tensor]]:
        policy = self.policy
        with torch.no_grad():
            best = policy.actor.greedy(policy.head(batch.next_inputs, policy.encoder(batch.next_inputs)))
            returns = batch.rewards + batch.discounts * action_values(self.target, batch.next_inputs, best)
        values = action_values(policy, batch.inputs, batch.actions)
        loss = functional.huber_loss(values, returns)
        return loss, {"value_loss": loss, "explained_variance": explained_variance(values - returns, returns)}
