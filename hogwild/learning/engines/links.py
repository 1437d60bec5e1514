"""Tells the kernel which weights carry each input to which outputs, so that it can skip the inputs that are 0."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn

from hogwild.nets.encoders import Encoder

# A dense layer is worth linking if at most this share of its inputs can be other than 0.
SPARSE_SHARE = 0.1


class Links(NamedTuple):
    positions: int
    first: np.ndarray
    pairs: np.ndarray
    """Input i has pairs[first[i]:first[i + 1]]. Each is a position of the output, and one of a filter's weights."""

    @classmethod
    def of(cls, reads: np.ndarray, inputs: int) -> "Links":
        """`reads` [positions, weights] is the input that each weight multiplies at each position, or -1 for padding."""
        order = np.argsort(reads, None, kind="stable")
        first = np.searchsorted(reads.ravel()[order], np.arange(inputs + 1))
        return cls(len(reads), first.astype(np.int32), np.stack(np.divmod(order, reads.shape[1]), 1).astype(np.int32))


def _reads(layer: nn.Conv1d | nn.Conv2d, shape: tuple[int, ...]) -> np.ndarray:
    """[*the output's sides, channels, *the kernel's sides]"""
    padding = [(0, 0), *((int(side), int(side)) for side in layer.padding)]
    places = np.pad(np.arange(np.prod(shape)).reshape(shape), padding, constant_values=-1)
    windows = sliding_window_view(places, (shape[0], *layer.kernel_size))[0]
    return windows[tuple(slice(None, None, stride) for stride in layer.stride)]


def links_of(encoder: Encoder) -> dict[nn.Module, Links]:
    """For an encoder of at most one branch: its convolutions, or else a first layer that reads mostly zeros."""
    links: dict[nn.Module, Links] = {}
    for branch, (_, shape) in zip(encoder.branches, encoder.views, strict=True):
        for layer in branch.modules():
            if isinstance(layer, nn.Conv1d | nn.Conv2d):
                reads = _reads(layer, shape)
                links[layer] = Links.of(reads.reshape(-1, layer.weight[0].numel()), int(np.prod(shape)))
                shape = (layer.out_channels, *reads.shape[: len(shape) - 1])
    zeros = sum(len(part.one_hot[0]) - part.one_hot[0].max() - 1 for part in encoder.observations.parts if part.one_hot)
    first = next(iter(encoder.dense), None)
    if not links and isinstance(first, nn.Linear) and encoder.stack * zeros >= (1 - SPARSE_SHARE) * first.in_features:
        links[first] = Links.of(np.arange(first.in_features)[None], first.in_features)
    return links
