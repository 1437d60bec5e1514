"""What the learners that replay have in common: a target network that trails the learnt one."""

import copy
from typing import Any

from torch import Tensor

from hogwild.learning.learner import Learner, Metrics
from hogwild.learning.transitions import Transitions
from hogwild.shared_optim import flatten_parameters


class OffPolicy(Learner):
    """The target network is not saved. A new learner starts it at the learnt weights."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.target = copy.deepcopy(self.policy).requires_grad_(False)
        self.target_weights = flatten_parameters(self.target)

    def loss(self, batch: Any) -> tuple[Tensor, dict[str, Tensor]]:
        """Of Transitions that hold tensors. Also returns the metrics."""
        raise NotImplementedError

    def update(self, rollout: Any, progress: float) -> Metrics:
        with self.replica.engine.learning():
            loss, metrics = self.loss(Transitions(*map(self.tensor, rollout)))  # type: ignore[arg-type]
        if not self.replica.apply(loss, self.rate(progress)):
            return {}
        self.target_weights.lerp_(self.replica.engine.weights, self.config.replay.target_rate)
        if self.replica.has_buffers:
            for trailing, learnt in zip(self.target.buffers(), self.policy.buffers(), strict=True):
                trailing.copy_(learnt)
        return {name: value.item() for name, value in metrics.items()}


def explained_variance(errors: Tensor, returns: Tensor) -> Tensor:
    return (1 - errors.detach().var(correction=0) / (returns.var(correction=0) + 1e-12)).clamp(min=-1)
