"""Keeps a fast engine honest: the loss as it is written stays the one description of an algorithm."""

from collections.abc import Callable

import torch
from torch import Tensor

TOLERANCE = 0.01
# Rounding can put a sample on the other side of a kink, so one difference proves nothing.
MOST_DIFFERENCES = 3


class Agreement:
    """Compares the two gradients on the first updates, and ever more seldom. So an edit to the loss takes effect."""

    def __init__(self) -> None:
        self.updates = self.differences = 0

    @property
    def lost(self) -> bool:
        return self.differences >= MOST_DIFFERENCES

    def holds(self, fast: Callable[[], Tensor], written: Callable[[], Tensor]) -> bool:
        """Whether the fast engine is to make this update. Both draw the same random numbers."""
        self.updates += 1
        due = self.updates <= 2 or (self.updates.bit_count() == 1 and self.updates.bit_length() % 2)
        if not (due or self.differences):
            return True
        gradients = []
        for gradient in (written, fast):
            with torch.random.fork_rng(devices=[]):
                gradients.append(gradient().clone())
        differs = (gradients[1] - gradients[0]).norm() > TOLERANCE * gradients[0].norm() + 1e-6
        self.differences = self.differences + 1 if differs else 0
        return not differs
