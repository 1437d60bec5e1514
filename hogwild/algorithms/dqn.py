"""Deep Q-learning, double (van Hasselt et al., 2016) and duelling (Wang et al., 2016), on n-step returns."""

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms.algorithm import Metrics
from hogwild.algorithms.off_policy import OffPolicy, value_metrics
from hogwild.algorithms.replay.transitions import Transitions
from hogwild.engine import Engine
from hogwild.nets.distributions import IMPOSSIBLE


def _forward(engine: Engine, inputs: np.ndarray) -> tuple[Tensor, Tensor]:
    """For a policy without a memory: from inputs [B, D], the outputs [B, P] and the values [B]."""
    state = np.zeros((2, len(inputs), 0), np.float32)
    starts = np.zeros((1, len(inputs)), bool)
    outputs, values, _ = engine.forward(*map(engine.tensor, (inputs[None], state, starts)))
    return outputs[0], values[0]


class DQN(OffPolicy):
    def explore(
        self, outputs: np.ndarray, inputs: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Takes a random action with a chance that falls from 1 to `dqn.epsilon`."""
        dqn = self.config.dqn
        policy = self.policy
        epsilon = 1 + (dqn.epsilon - 1) * min(self.controls.frames / dqn.epsilon_frames, 1)
        at_random = policy.actions.sample(random, len(inputs), policy.masks(inputs))
        actions = np.where(random.random((len(inputs), 1)) < epsilon, at_random, policy.actor.choose(outputs))
        return actions, actions

    def _action_values(self, outputs: Tensor, values: Tensor, actions: Tensor) -> Tensor:
        """Q = V + A - mean A, where the head's logits are the advantages. Several choices add theirs up."""
        advantages = self.policy.actor.logits(outputs)
        legal = advantages > IMPOSSIBLE / 2
        advantages = advantages * legal
        centre = advantages.sum(-1) / legal.sum(-1).clamp(min=1)
        return values + (advantages.gather(-1, actions.long().unsqueeze(-1)).squeeze(-1) - centre).sum(-1)

    def loss(self, batch: Transitions) -> tuple[Tensor, Metrics]:
        with torch.no_grad():
            # The learnt network chooses the next action, and the target network says what it is worth.
            best = self.policy.actor.logits(_forward(self.engine, batch.next_inputs)[0]).argmax(-1)
            next_values = self._action_values(*_forward(self.target, batch.next_inputs), best)
            returns = self.tensor(batch.rewards) + self.tensor(batch.discounts) * next_values
        action_values = self._action_values(*_forward(self.engine, batch.inputs), self.tensor(batch.actions))
        loss = 0.5 * (action_values - returns).square().mean()  # Huber's loss would discount rare, large rewards
        return loss, value_metrics(loss, action_values, returns)
