"""What the learners that replay have in common: a target network that trails the learnt one."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.kernel.engine import create_engine
from hogwild.learning.learner import Learner, Metrics
from hogwild.learning.losses import explained_variance
from hogwild.learning.off_policy.transitions import Transitions
from hogwild.learning.replica import Replica


class OffPolicy(Learner):
    @classmethod
    def first_state(cls, weights: int, config: Config, saved: dict[str, Any]) -> dict[str, np.ndarray]:
        """A target of all zeros stands for none yet."""
        target = np.asarray(saved.get("target", ()), np.float32)
        return {"target": target if target.size == weights else np.zeros(weights, np.float32)}

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"target": self.target.weights.cpu().numpy()}

    def __init__(self, replica: Replica, config: Config) -> None:
        super().__init__(replica, config)
        trailing = copy.deepcopy(self.policy).requires_grad_(False)
        self.target = create_engine(trailing, self.config, self.replica.engine.device)
        if (saved := self.replica.master.learner["target"]).any():
            self.target.weights.copy_(self.tensor(saved))

    def batches(self, rollout: Transitions) -> Iterator[Transitions]:
        """The store has drawn it from the replay buffer."""
        yield rollout._replace(rewards=self.controls.charge_endings(rollout.rewards, rollout.terminated))
        self.target.weights.lerp_(self.replica.engine.weights, self.config.replay.target_rate)
        if self.replica.has_buffers:
            for trailing, learnt in zip(self.target.policy.buffers(), self.policy.buffers(), strict=True):
                trailing.copy_(learnt)


def value_metrics(loss: Tensor, values: Tensor, returns: Tensor) -> Metrics:
    explained = explained_variance(values.detach().cpu().numpy(), returns.cpu().numpy())
    return {"value_loss": loss.item(), "explained_variance": explained}
