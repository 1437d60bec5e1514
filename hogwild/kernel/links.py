"""Tells the kernel which weights carry each input to which outputs, so that it can skip the inputs that are 0."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Links(NamedTuple):
    """Input i has pairs[first[i]:first[i + 1]]. Each is a position of the output, and one of a filter's weights."""

    first: np.ndarray
    pairs: np.ndarray


def convolution_links(
    shape: Sequence[int], sides: Sequence[int], stride: Sequence[int], padding: Sequence[int]
) -> Links:
    """`shape` is that of one input, channels first, and `sides` are the filter's."""
    inputs = np.arange(np.prod(shape)).reshape(shape)
    padded = np.pad(inputs, [(0, 0), *((side, side) for side in padding)], constant_values=-1)
    windows = sliding_window_view(padded, (shape[0], *sides))[0][tuple(slice(None, None, step) for step in stride)]
    # For each position of the output, the input that each weight multiplies there.
    reads = windows.reshape(-1, shape[0] * int(np.prod(sides)))
    order = np.argsort(reads, None, kind="stable")
    first = np.searchsorted(reads.ravel()[order], np.arange(inputs.size + 1))
    return Links(first.astype(np.int32), np.stack(np.divmod(order, reads.shape[1]), 1).astype(np.int32))
