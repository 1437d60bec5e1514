"""What the algorithms that replay have in common: a target network that trails the learnt one."""

import copy
import functools
from collections.abc import Iterator

from torch import Tensor

from hogwild.algorithms.algorithm import Algorithm, Metrics
from hogwild.algorithms.losses import explained_variance
from hogwild.algorithms.replay.transitions import Transitions
from hogwild.engine import Engine
from hogwild.kernel.choosing import create_engine


class OffPolicy(Algorithm):
    @classmethod
    def shared_arrays(cls, weights: int) -> dict[str, int]:
        """A target of all zeros stands for none yet."""
        return {"target": weights}

    @functools.cached_property
    def target(self) -> Engine:
        target = create_engine(copy.deepcopy(self.policy).requires_grad_(False), self.config, self.engine.device)
        if self.arrays["target"].any():
            target.weights.copy_(self.tensor(self.arrays["target"]))
        return target

    def publish(self) -> None:
        self.arrays["target"][:] = self.target.weights.cpu().numpy()

    def batches(self, rollout: Transitions) -> Iterator[Transitions]:
        """The store has drawn it from the replay buffer."""
        yield rollout
        self.target.weights.lerp_(self.engine.weights, self.config.replay.target_rate)
        if self.config.network.own_code:
            for trailing, learnt in zip(self.target.policy.buffers(), self.policy.buffers(), strict=True):
                trailing.copy_(learnt)


def value_metrics(loss: Tensor, values: Tensor, returns: Tensor) -> Metrics:
    explained = explained_variance(values.detach().cpu().numpy(), returns.cpu().numpy())
    return {"value_loss": loss.item(), "explained_variance": explained}
