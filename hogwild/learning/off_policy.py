"""What the learners that replay have in common: a target network that trails the learnt one."""

import copy
from typing import Any

from torch import Tensor

from hogwild.learning.engine import create_engine
from hogwild.learning.learner import Learner, Metrics
from hogwild.learning.losses import explained_variance
from hogwild.learning.transitions import Transitions


class OffPolicy(Learner):
    """The target network is not saved. A new learner starts it at the learnt weights."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        trailing = copy.deepcopy(self.policy).requires_grad_(False)
        self.target = create_engine(trailing, self.config, self.replica.engine.device)

    def gradient(self, batch: Transitions) -> tuple[Tensor, Metrics]:
        """The flat gradient, and metrics that include `value_loss`."""
        raise NotImplementedError

    def update(self, rollout: Any, progress: float) -> Metrics:
        gradient, metrics = self.gradient(rollout)
        if not self.replica.descend(gradient, metrics["value_loss"], self.rate(progress)):
            return {}
        self.target.weights.lerp_(self.replica.engine.weights, self.config.replay.target_rate)
        if self.replica.has_buffers:
            for trailing, learnt in zip(self.target.policy.buffers(), self.policy.buffers(), strict=True):
                trailing.copy_(learnt)
        return metrics


def value_metrics(loss: Tensor, values: Tensor, returns: Tensor) -> Metrics:
    explained = explained_variance(values.detach().cpu().numpy(), returns.cpu().numpy())
    return {"value_loss": loss.item(), "explained_variance": explained}
