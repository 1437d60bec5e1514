"""Terms that are added to the policy's loss for each sample."""

from torch import Tensor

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


def penalised_loss(loss: Tensor, policy: Distribution, barrier: float, action_cost: float, bound_cost: float) -> Tensor:
    if barrier and policy.head.choices:
        loss = loss + barrier * log_barrier(policy)
    if action_cost and policy.head.continuous:
        loss = loss + action_cost * action_size(policy)
    if bound_cost and policy.head.continuous:
        loss = loss + bound_cost * beyond_bounds(policy)
    return loss
