"""Two critics that judge a continuous action, for the gradient through action values."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hogwild.nets.critics import ACTION_GAIN, OUTPUT_GAIN

# Some processors multiply 16-bit numbers four times as fast as 32-bit ones. The others would be far slower.
HAS_FAST_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()


def _product(inputs: Tensor, layer: nn.Linear, frozen: bool = False, rough: bool = True) -> Tensor:
    kind = torch.bfloat16 if rough and HAS_FAST_BFLOAT16 else torch.float32
    weight, bias = (part.detach() if frozen else part for part in (layer.weight, layer.bias))
    return functional.linear(inputs.to(kind), weight.to(kind), bias.to(kind))


class ActionCritics(nn.Module):
    """Most of their work is to `see` the features. That is done once, for any number of actions."""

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

    def see(self, features: Tensor) -> Tensor:
        return _product(features, self.read)

    def forward(self, read: Tensor, actions: Tensor, frozen: bool = False) -> Tensor:
        """[2, N]. With `frozen`, a gradient reaches only the actions."""
        first = (read.detach() if frozen else read) + _product(actions, self.act, frozen)
        values = []
        for x, layers in zip(first.chunk(2, 1), self.critics, strict=True):
            for layer in layers:
                # LayerNorm bounds what a critic can promise for an action that was never tried.
                x = _product(functional.layer_norm(x, x.shape[1:]).relu_(), layer, frozen, layer is not layers[-1])
            values.append(x)
        return torch.cat(values, 1).T
