"""Deep Q-learning, double (van Hasselt et al., 2016) and duelling (Wang et al., 2016), on n-step returns."""

import torch
from torch import Tensor

from hogwild.learning.learner import Metrics
from hogwild.learning.off_policy.learner import OffPolicy, value_metrics
from hogwild.learning.off_policy.transitions import Transitions
from hogwild.nets.distributions import IMPOSSIBLE


class DQN(OffPolicy):
    def _action_values(self, outputs: Tensor, values: Tensor, actions: Tensor) -> Tensor:
        """Q = V + A - mean A, where the head's logits are the advantages. Several choices add theirs up."""
        advantages = self.policy.actor.logits(outputs[0])
        legal = advantages > IMPOSSIBLE / 2
        advantages = advantages * legal
        centre = advantages.sum(-1) / legal.sum(-1).clamp(min=1)
        return values[0] + (advantages.gather(-1, actions.long().unsqueeze(-1)).squeeze(-1) - centre).sum(-1)

    def gradient(self, batch: Transitions) -> tuple[Tensor, Metrics]:
        engine = self.replica.engine
        inputs, actions, rewards, discounts, next_inputs = map(self.tensor, batch[:5])
        no_memory = inputs.new_zeros(2, len(inputs), 0), inputs.new_zeros(1, len(inputs), dtype=torch.bool)
        best = self.policy.actor.greedy(engine.evaluate(next_inputs[None], *no_memory)[0][0])
        next_values = self._action_values(*self.target.evaluate(next_inputs[None], *no_memory), best)
        returns = rewards + discounts * next_values
        values = self._action_values(*engine.forward(inputs[None], *no_memory), actions)
        loss = 0.5 * (values - returns).square().mean()  # Huber's loss would discount rare, large rewards
        return engine.backward(loss), value_metrics(loss, values, returns)
