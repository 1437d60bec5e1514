"""Finds the scale of continuous actions, where their range is far wider than its useful part or has no bounds."""

import numpy as np
import torch
from torch import Tensor

from hogwild.engine import Engine
from hogwild.learning.rollout import Rollout
from hogwild.nets.distributions import ActionHead

# A policy has begun to use an action once its mean varies by this share of its noise.
USED_SHARE = 0.3
# Noise that is too loud shows at once, and noise that is too faint never. So without bounds, it gets this entropy
# bonus for the run's first updates.
GROWTH, GROWING_UPDATES = 0.055, 240
# Actions that never get this far from zero, in halves of their range, use little of it.
NARROW = 0.25


def fit_gain(head: ActionHead, labels: np.ndarray) -> None:
    """A teacher shows the scale at once. Noise that suits the whole range would drown what it has to teach."""
    if head.gain is None or not (sizes := (torch.from_numpy(labels[:, : head.continuous]) - head.origin).abs()).any():
        return
    sizes = torch.where(sizes.any(0), sizes, sizes.amax(1, keepdim=True))  # an unused action goes by the others
    largest, gain = sizes.amax(0), 2 * sizes.square().mean(0).sqrt()
    gain = torch.where((largest < NARROW) | ((largest > 1 / NARROW) & ~head.has_bounds), gain, 1)
    head.gain.data[:] = torch.where(head.has_bounds, (gain / 2).logit(), gain.log()) / head.gain_rate


class GainSearch:
    """An action's gain moves fast, and so only while the policy has found no use for that action."""

    def __init__(self, engine: Engine) -> None:
        head = engine.policy.actor
        assert head.gain is not None
        self.count, self.span = head.continuous, engine.span(head.gain)
        self.growth = GROWTH * head.gain_rate * ~head.has_bounds.cpu()
        self.searching = torch.zeros(self.count)

    def observe(self, rollout: Rollout, allowed: bool) -> None:
        if len(outputs := rollout.outputs[rollout.valid]):
            means, noise = outputs[:, : self.count], np.exp(outputs[0, self.count : 2 * self.count])
            self.searching = torch.from_numpy((means.std(0) < USED_SHARE * noise) & allowed)

    def steer(self, gradient: Tensor, updates: int) -> None:
        """Edits the flat gradient."""
        own = gradient[self.span].cpu() - self.growth * (updates < GROWING_UPDATES)
        gradient[self.span] = (own * self.searching).to(gradient.device)
