"""Encoders: from a normalised observation to features."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from hogwild.config.groups import NetworkConfig
from hogwild.envs.spaces import ObservationCodec

LEAKY_SLOPE = 0.25  # as in the kernel
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "leaky_relu": lambda: nn.LeakyReLU(LEAKY_SLOPE),
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "silu": nn.SiLU,
}


def dense_layers(inputs: int, widths: list[int], config: NetworkConfig) -> tuple[nn.Sequential, int]:
    layers = nn.Sequential()
    for width in widths:
        layers.append(nn.Linear(inputs, width))
        if config.use_layer_norm:
            layers.append(nn.LayerNorm(width))
        layers.append(ACTIVATIONS[config.activation]())
        inputs = width
    return layers, inputs


def _vector_convolutions(channels: int, length: int, config: NetworkConfig) -> tuple[nn.Sequential, int]:
    layers = nn.Sequential()
    for width, stride in ((16, 1), (16, 2)):
        layers.extend([nn.Conv1d(channels, width, 3, stride, padding=1), ACTIVATIONS[config.activation]()])
        channels = width
        length = math.ceil(length / stride)
    return layers.append(nn.Flatten()), channels * length


def _image_convolutions(channels: int, height: int, width: int, config: NetworkConfig) -> tuple[nn.Sequential, int]:
    """Halve the image until it is small. A large one is first quartered, which is most of the saving."""
    layers = nn.Sequential()
    while not layers or max(height, width) > 6:
        kernel, stride, padding = (8, 4, 2) if not layers and min(height, width) >= 40 else (3, 2, 1)
        filters = 32 if layers else 16
        layers.extend([nn.Conv2d(channels, filters, kernel, stride, padding), ACTIVATIONS[config.activation]()])
        channels = filters
        height, width = ((side + 2 * padding - kernel) // stride + 1 for side in (height, width))
    return layers.append(nn.Flatten()), channels * height * width


class Encoder(nn.Module):
    """[N, stack * size] to [N, features]. CONV convolves the images if there are any, and else the vector."""

    def __init__(self, observations: ObservationCodec, stack: int, config: NetworkConfig, more: int = 0) -> None:
        """An MLP may have `more` inputs than the frames."""
        super().__init__()
        self.stack = stack
        self.observations = observations
        self.branches = nn.ModuleList()
        self.views: list[tuple[slice, tuple[int, ...]]] = []
        inputs = stack * observations.size + more
        if config.model == "CONV":
            inputs = 0
            vector = observations.vector_size
            if vector == observations.size:
                inputs += self._add(slice(vector), (stack, vector), *_vector_convolutions(stack, vector, config))
            elif vector:
                # Widened, so that a few values are not drowned out by hundreds of image features.
                inputs += self._add(slice(vector), (stack * vector,), *dense_layers(stack * vector, [128], config))
            for part in observations.parts:
                if part.image:
                    shape = (stack * part.image.shape[0], *part.image.shape[1:])
                    inputs += self._add(part.columns, shape, *_image_convolutions(*shape, config))
        self.dense, self.features = dense_layers(inputs, config.hidden_sizes, config)

    def _add(self, columns: slice, shape: tuple[int, ...], branch: nn.Module, features: int) -> int:
        self.views.append((columns, shape))
        self.branches.append(branch)
        return features

    def forward(self, inputs: Tensor) -> Tensor:
        if self.views:
            frames = inputs.unflatten(1, (self.stack, -1))
            pairs = zip(self.branches, self.views, strict=True)
            parts = [branch(frames[..., part].reshape(-1, *shape)) for branch, (part, shape) in pairs]
            inputs = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
        return self.dense(inputs)
