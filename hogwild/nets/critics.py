"""SAC's two critics, which judge an action in a state."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from hogwild.config.groups import NetworkConfig
from hogwild.nets.encoders import ACTIVATIONS

FIRST_TEMPERATURE = 0.01
# A new critic promises little, and hears the few actions among the many observations.
OUTPUT_GAIN = 0.1
ACTION_GAIN = 4.0


class TwinCritics(nn.Module):
    """Two dense networks side by side, so that each layer of both is one batched product.

    They always have LayerNorm, which bounds what they can promise for an action that was never tried.
    """

    def __init__(self, features: int, actions: int, config: NetworkConfig) -> None:
        super().__init__()
        self.actions = actions
        widths = list(itertools.pairwise([features + actions, *config.value_sizes, 1]))
        self.weights = nn.ParameterList(torch.zeros(2, rows, columns) for rows, columns in widths)
        self.biases = nn.ParameterList(torch.zeros(2, 1, columns) for _, columns in widths)
        self.log_temperature = nn.Parameter(torch.full((1,), math.log(FIRST_TEMPERATURE)))
        """The weight of entropy in the values that they learn."""
        self.activation = ACTIVATIONS[config.activation]()

    def initialise(self) -> None:
        for weight in self.weights:
            nn.init.normal_(weight, std=weight.shape[1] ** -0.5)
        self.weights[0].data[:, -self.actions :] *= ACTION_GAIN
        self.weights[-1].data *= OUTPUT_GAIN

    def forward(self, features: Tensor, actions: Tensor, frozen: bool = False) -> Tensor:
        """[2, N]. With `frozen`, a gradient reaches the inputs but not the weights."""
        x = torch.cat([features, actions], 1).expand(2, -1, -1)
        for depth, (weight, bias) in enumerate(zip(self.weights.parameters(), self.biases.parameters(), strict=True)):
            if depth:
                x = self.activation(functional.layer_norm(x, x.shape[2:]))
            x = torch.baddbmm(bias.detach(), x, weight.detach()) if frozen else torch.baddbmm(bias, x, weight)
        return x.squeeze(2)
