"""Deep Q-learning, double (van Hasselt et al., 2016) and duelling (Wang et al., 2016), on n-step returns."""

import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning.engines.dense import DenseEngine
from hogwild.learning.learner import Metrics
from hogwild.learning.off_policy.learner import OffPolicy, value_metrics
from hogwild.learning.off_policy.transitions import Transitions
from hogwild.learning.replica import Replica
from hogwild.nets.distributions import IMPOSSIBLE


class DQN(OffPolicy):
    def __init__(self, replica: Replica, config: Config) -> None:
        super().__init__(replica, config)
        self.has_fast_gradient = isinstance(self.engine, DenseEngine)

    def _action_values(self, outputs: Tensor, values: Tensor, actions: Tensor) -> Tensor:
        """Q = V + A - mean A, where the head's logits are the advantages. Several choices add theirs up."""
        advantages = self.policy.actor.logits(outputs)
        legal = advantages > IMPOSSIBLE / 2
        advantages = advantages * legal
        centre = advantages.sum(-1) / legal.sum(-1).clamp(min=1)
        return values + (advantages.gather(-1, actions.long().unsqueeze(-1)).squeeze(-1) - centre).sum(-1)

    def _returns(self, batch: Transitions) -> Tensor:
        """The learnt network chooses the next action, and the target network says what it is worth."""
        best = self.policy.actor.greedy(self.engine.evaluate(batch.next_inputs)[0])
        next_values = self._action_values(*self.target.evaluate(batch.next_inputs), best)
        return self.tensor(batch.rewards) + self.tensor(batch.discounts) * next_values

    def _error(self, batch: Transitions, returns: Tensor, outputs: Tensor, values: Tensor) -> tuple[Tensor, Metrics]:
        action_values = self._action_values(outputs, values, self.tensor(batch.actions))
        loss = 0.5 * (action_values - returns).square().mean()  # Huber's loss would discount rare, large rewards
        return loss, value_metrics(loss, action_values, returns)

    def loss(self, batch: Transitions) -> tuple[Tensor, Metrics]:
        returns = self._returns(batch)
        outputs, values = self.engine.forward(*self.engine.without_memory(batch.inputs))
        return self._error(batch, returns, outputs[0], values[0])

    def fast_gradient(self, batch: Transitions) -> Metrics:
        """The gradient of `loss`, with the network's passes in NumPy."""
        assert isinstance(self.engine, DenseEngine)
        returns = self._returns(batch)
        outputs, values = (tensor.requires_grad_() for tensor in self.engine.evaluate(batch.inputs))
        loss, metrics = self._error(batch, returns, outputs, values)
        self.engine.fill_gradient(*(slope.numpy() for slope in torch.autograd.grad(loss, (outputs, values))))
        return metrics
