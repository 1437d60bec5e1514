"""Two critics that judge a continuous action, for the gradient through action values."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hogwild.nets.critics import ACTION_GAIN, OUTPUT_GAIN


class ActionCritics(nn.Module):
    """Most of their work is to `read` the features. That is done once, for any number of actions."""

    def __init__(self, features: int, actions: int, sizes: list[int]) -> None:
        super().__init__()
        self.read = nn.Linear(features, 2 * sizes[0])
        self.act = nn.Linear(actions, 2 * sizes[0])
        self.critics: Any = nn.ModuleList(
            nn.ModuleList(nn.Linear(*shape) for shape in itertools.pairwise([*sizes, 1])) for _ in range(2)
        )

    def initialise(self) -> None:
        spread = (self.read.in_features + self.act.in_features) ** -0.5
        nn.init.normal_(self.read.weight, std=spread)
        nn.init.normal_(self.act.weight, std=ACTION_GAIN * spread)
        for layers in self.critics:
            layers[-1].weight.data *= OUTPUT_GAIN

    def forward(self, read: Tensor, actions: Tensor, frozen: bool = False) -> Tensor:
        """[2, N]. With `frozen`, a gradient reaches only the actions."""
        hold = torch.detach if frozen else lambda tensor: tensor
        first = hold(read) + functional.linear(actions, hold(self.act.weight), hold(self.act.bias))
        values = []
        for x, layers in zip(first.chunk(2, 1), self.critics, strict=True):
            for layer in layers:
                # LayerNorm bounds what a critic can promise for an action that was never tried.
                x = functional.linear(
                    functional.layer_norm(x, x.shape[1:]).relu(), hold(layer.weight), hold(layer.bias)
                )
            values.append(x)
        return torch.cat(values, 1).T
