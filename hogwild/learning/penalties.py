"""Terms that are added to the policy's loss for each sample."""

from collections.abc import Callable

from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning.schedule import phased
from hogwild.nets.distributions import IMPOSSIBLE, Distribution


def log_barrier(policy: Distribution) -> Tensor:
    """The legal choices' mean negative log probability.

    Entropy's pull on a choice vanishes with its probability, so a penalty can rule it out. This one's stays.
    """
    legal = policy.log_probs > IMPOSSIBLE / 2
    return -((policy.log_probs * legal).sum(-1) / legal.sum(-1).clamp(min=1)).sum(-1)


def action_size(policy: Distribution) -> Tensor:
    """Exploration noise hides the cost of small actions from the policy gradient. A term in the loss sees it."""
    return policy.mean.abs().sum(-1)


def beyond_bounds(policy: Distribution) -> Tensor:
    """Far past a bound, every sample is clipped to the same action, and nothing else would bring the mean back."""
    return ((policy.mean - policy.mean.clamp(-1, 1)) * policy.head.has_bounds).square().sum(-1)


class Penalties:
    """`cost_share` gives the share of the action cost that applies now."""

    def __init__(self, config: Config, cost_share: Callable[[], float] = lambda: 1.0) -> None:
        self.config, self.cost_share, self.least_barrier = config, cost_share, 0.0

    def weights(self, progress: float) -> tuple[float, float]:
        """Of the log barrier, which fades, and of the actions' size, which is phased in."""
        shaping, progress = self.config.shaping, phased(self.config, progress)
        return max(
            shaping.log_barrier * (1 - progress), self.least_barrier
        ), shaping.action_cost * progress**2 * self.cost_share()

    def __call__(self, loss: Tensor, policy: Distribution, progress: float) -> Tensor:
        barrier, cost = self.weights(progress)
        if barrier and policy.head.choices:
            loss = loss + barrier * log_barrier(policy)
        if cost and policy.head.continuous:
            loss = loss + cost * action_size(policy)
        if self.config.shaping.bound_cost and policy.head.continuous:
            loss = loss + self.config.shaping.bound_cost * beyond_bounds(policy)
        return loss
