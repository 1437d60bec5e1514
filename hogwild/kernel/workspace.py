"""The memory in which the kernel makes one pass through its layers."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx

from hogwild import kernel
from hogwild.block import CACHE_LINE
from hogwild.kernel.layers import LSTM, Layer, Layers

SIZES = "kind activation inputs outputs filters filter_size column"
POINTERS = (
    "x weight bias y transposed of_x of_y of_weight of_bias first_link links sums of_transposed "
    "keep state hidden_before cell_before cell"
)


class CLayer(ctypes.Structure):
    """Field for field, the `Layer` of layer.h."""

    _fields_ = [(name, ctypes.c_long) for name in SIZES.split()] + [
        (name, ctypes.c_void_p) for name in POINTERS.split()
    ]


def aligned(*shape: int) -> np.ndarray:
    """Zeros that begin on a cache line, since a vector that straddles two takes twice as long to load."""
    size = math.prod(shape)
    memory = np.zeros(size + CACHE_LINE // 4, np.float32)
    first = -memory.ctypes.data % CACHE_LINE // 4
    return memory[first : first + size].reshape(shape)


class Workspace:
    """Room for `rows` rows of each array and of its gradient. A policy's workspaces share `transposed`."""

    def __init__(self, found: Layers, rows: int, transposed: dict[Tensor, np.ndarray]) -> None:
        self.library: Any = kernel.library()
        self.found = found
        self.rows = rows
        self.transposed = transposed
        self.arrays = {name: aligned(rows, found.shapes[name].numel()) for name in set(found.arrays.values())}
        self.views = {node: self.arrays[name].reshape(rows, *found.shapes[node]) for node, name in found.arrays.items()}
        self.inputs = self.arrays[found.inputs]
        self.slopes = {name: aligned(*array.shape) for name, array in self.arrays.items() if name is not found.inputs}
        self.gradients: dict[Tensor, np.ndarray] = {}
        self.keep = aligned(rows)
        self.state = aligned(0)
        self.owned: list[dict[str, Any]] = []
        self.layers = (CLayer * len(found.layers))(*map(self._describe, found.layers))
        self.address = ctypes.addressof(self.layers)

    def _describe(self, layer: Layer) -> CLayer:
        x = self.arrays[layer.x]
        y = self.arrays[layer.y]
        sizes = {"inputs": x.shape[1], "outputs": y.shape[1], "column": layer.column}
        arrays = {"x": x, "y": y, "of_x": self.slopes.get(layer.x), "of_y": self.slopes[layer.y]}
        if layer.weight is not None and layer.bias is not None:
            filters, filter_size = layer.weight.flatten(1).shape
            sizes |= {"filters": filters, "filter_size": filter_size}
            arrays["transposed"] = self.transposed.setdefault(layer.weight, aligned(filter_size, filters))
            for name, parameter in (("weight", layer.weight), ("bias", layer.bias)):
                arrays[name] = parameter.detach().numpy()
                arrays[f"of_{name}"] = self.gradients.setdefault(parameter, aligned(*parameter.shape))
            if layer.links:
                arrays |= {"first_link": layer.links.first, "links": layer.links.pairs * filters}
                arrays |= {"sums": aligned(y.shape[1]), "of_transposed": aligned(filter_size, filters)}
        if layer.kind == LSTM:
            self.state = aligned(2 * y.size)
            arrays |= {"keep": self.keep, "state": self.state}
            arrays |= {name: aligned(*y.shape) for name in ("hidden_before", "cell_before", "cell")}
        self.owned.append(arrays)
        pointers = {name: array.ctypes.data for name, array in arrays.items() if array is not None}
        return CLayer(layer.kind, layer.activation, **sizes, **pointers)

    def forward(self, count: int, first_row: int, inputs: np.ndarray, state: np.ndarray, keep: Any) -> np.ndarray:
        """Runs the first `count` layers on inputs [T * B, D]. Returns the LSTM's last state."""
        rows = slice(first_row, first_row + len(inputs))
        slots = state.shape[1]
        self.inputs[rows] = inputs
        self.keep[rows] = keep
        if has_lstm := self.state.size:
            self.state[: state.size] = state.ravel()
        self.library.forward(self.address, count, first_row, len(inputs) // slots, slots)
        return self.state[: state.size].reshape(state.shape).copy() if has_lstm else state

    def finish_forward(self, done: int, steps: int, slots: int) -> None:
        """Runs the layers after the first `done`."""
        self.library.forward(self.address + done * ctypes.sizeof(CLayer), len(self.layers) - done, 0, steps, slots)

    def backward(self, nodes: list[fx.Node], steps: int, slots: int, slopes: Sequence[Tensor]) -> list[Tensor]:
        """From the gradients of these nodes, those of the weights, in the order of `gradients`."""
        rows = steps * slots
        for array in (*self.gradients.values(), *(array[:rows] for array in self.slopes.values())):
            array.fill(0)
        for node, slope in zip(nodes, slopes, strict=True):
            self.slopes[self.found.arrays[node]][:rows] += slope.numpy().reshape(rows, -1)
        self.library.backward(self.address, len(self.layers), steps, slots)
        return [torch.from_numpy(array) for array in self.gradients.values()]
