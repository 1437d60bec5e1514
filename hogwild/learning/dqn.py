"""Deep Q-learning, double (van Hasselt et al., 2016) and duelling (Wang et al., 2016), on n-step returns."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hogwild.learning.engine import Engine
from hogwild.learning.learner import Metrics
from hogwild.learning.off_policy import OffPolicy, value_metrics
from hogwild.learning.transitions import Transitions
from hogwild.nets.distributions import IMPOSSIBLE, Sampler


class DQN(OffPolicy):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.greedy = Sampler(self.policy.actor)
        self.no_state = self.tensor(np.zeros((2, self.config.replay.batch_size, 0), np.float32))
        self.no_starts = self.tensor(np.zeros((1, self.config.replay.batch_size), bool))

    def _action_values(self, engine: Engine, inputs: np.ndarray, actions: np.ndarray) -> Tensor:
        """Q = V + A - mean A, where the head's logits are the advantages. Several choices add theirs up."""
        outputs, values = engine.forward(self.tensor(inputs[None]), self.no_state, self.no_starts)
        advantages = self.policy.actor.logits(outputs[0])
        legal = advantages > IMPOSSIBLE / 2
        advantages = advantages * legal
        centre = advantages.sum(-1) / legal.sum(-1).clamp(min=1)
        chosen = advantages.gather(-1, self.tensor(actions[..., None].astype(np.int64))).squeeze(-1)
        return values[0] + (chosen - centre).sum(-1)

    def gradient(self, batch: Transitions) -> tuple[Tensor, Metrics]:
        engine = self.replica.engine
        with torch.no_grad():
            outputs = engine.step_aside(batch.next_inputs, np.zeros(self.no_state.shape, np.float32))[0]
            next_values = self._action_values(self.target, batch.next_inputs, self.greedy(outputs, None)[1])
            returns = self.tensor(batch.rewards) + self.tensor(batch.discounts) * next_values
        values = self._action_values(engine, batch.inputs, batch.actions)
        loss = functional.huber_loss(values, returns)
        return engine.backward(loss), value_metrics(loss, values, returns)
