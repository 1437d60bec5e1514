"""Finds, in a traced policy, the layers that the kernel can run."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional

from hogwild.kernel.links import Links, convolution_links
from hogwild.kernel.tracing import Trace
from hogwild.nets.cells import lstm_steps
from hogwild.nets.encoders import LEAKY_SLOPE

# These follow layer.h and product.h.
DENSE, LINKED, LSTM, JOIN = range(4)
LINEAR, LEAKY_RELU, RELU, TANH = range(4)
ACTIVATIONS = {functional.leaky_relu: LEAKY_RELU, functional.relu: RELU, torch.tanh: TANH}


@dataclass
class Layer:
    """`x` and `y` name the arrays that it reads and writes."""

    kind: int
    x: fx.Node
    y: fx.Node
    weight: Tensor | None = None
    bias: Tensor | None = None
    activation: int = LINEAR
    column: int = 0
    links: Links | None = None


class Layers:
    """A node is the kernel's if the kernel has its operation, and already has all that it reads."""

    def __init__(self, trace: Trace, example: list[Tensor]) -> None:
        """`example` holds the inputs, the state and the starts of a few steps. It shows the shape of each node."""
        self.trace = trace
        nodes = list(trace.graph.nodes)
        given = dict(zip(trace.arguments, example, strict=True)) | trace.held
        self.examples = dict(zip(nodes, trace.function(list(given), nodes)(*given.values()), strict=True))
        self.shapes = {node: item.shape[1:] for node, item in self.examples.items() if isinstance(item, Tensor)}
        """Each of one row."""
        self.inputs = trace.arguments[0]
        self.arrays = {self.inputs: self.inputs}
        """For each of the kernel's nodes, the array that holds it. Views and activations share that of their layer."""
        self.state: fx.Node | None = None
        """The LSTM's last state, if the kernel works it out."""
        self.layers: list[Layer] = []
        for node in nodes:
            if node.op != "placeholder":
                self._add(node)

    def _add(self, node: fx.Node) -> None:
        source: Any = node.args[0] if node.args else None
        if node.target is torch.cat:
            self._add_join(node, list(source))
        elif isinstance(source, fx.Node) and source in self.arrays:
            if node.target in (functional.linear, torch.conv1d, torch.conv2d):
                self._add_product(node, *node.args)
            elif node.target is torch.narrow and node.args[1] == 1 and len(self.shapes[source]) == 1:
                self._add_slice(node, *node.args)
            elif node.target is lstm_steps:
                self._add_lstm(node, *node.args)
            elif node.target in ACTIVATIONS:
                self._add_activation(node, source)
            elif self._is_view(self.examples[node], self.examples[source]):
                self.arrays[node] = self.arrays[source]

    def _is_view(self, view: Any, tensor: Tensor) -> bool:
        """Whether it has the same numbers in the same order, with the rows first."""
        if not isinstance(view, Tensor) or view.shape[:1] != tensor.shape[:1]:
            return False
        return view.data_ptr() == tensor.data_ptr() and view.numel() == tensor.numel() and view.is_contiguous()

    def _append(self, layer: Layer) -> None:
        self.layers.append(layer)
        self.arrays[layer.y] = layer.y

    def _add_product(self, node: fx.Node, x: Any, weight: Any = None, bias: Any = None, *options: Any) -> None:
        held = self.trace.held
        shape = self.shapes[x]
        if weight not in held or bias not in held or len(shape) != held[weight].dim() - 1 or node.kwargs:
            return
        layer = Layer(DENSE, self.arrays[x], node, held[weight], held[bias])
        if node.target is not functional.linear:
            if options[2:] != ((1,) * (len(shape) - 1), 1) or isinstance(options[1], str):  # dilation and groups
                return
            layer.kind = LINKED
            layer.links = convolution_links(shape, held[weight].shape[2:], *options[:2])
        self._append(layer)

    def _add_activation(self, node: fx.Node, x: fx.Node) -> None:
        """The kernel applies it within the layer, so nothing else may read that layer's result."""
        follows_layer = self.layers and self.layers[-1].y is x and self.layers[-1].kind in (DENSE, LINKED)
        same_slope = node.target is not functional.leaky_relu or node.kwargs.get("negative_slope") == LEAKY_SLOPE
        if follows_layer and same_slope and len(x.users) == 1:
            self.layers[-1].activation = ACTIVATIONS[node.target]  # type: ignore[index]
            self.arrays[node] = x

    def _add_slice(self, node: fx.Node, x: Any, _: Any, first: Any = 0, *__: Any) -> None:
        self._append(Layer(JOIN, self.arrays[x], node, column=first % self.shapes[x][0]))

    def _add_join(self, node: fx.Node, parts: list[fx.Node]) -> None:
        if node.args[1:] == (1,) and all(part in self.arrays for part in parts):
            column = 0
            for part in parts:
                self._append(Layer(JOIN, self.arrays[part], node, column=column))
                column += self.shapes[part].numel()

    def _add_lstm(self, node: fx.Node, gates: Any, weight: Any, bias: Any, *others: Any) -> None:
        """The kernel has room for one LSTM, which starts from the policy's own state and overwrites `gates`."""
        held = self.trace.held
        results = {user.args[1]: user for user in node.users if user.target is operator.getitem}
        if self.state or list(others) != self.trace.arguments[1:] or len(gates.users) > 1 or len(node.users) != 2:
            return
        if weight in held and bias in held and results.keys() == {0, 1} and self.layers[-1].y is gates:
            self._append(Layer(LSTM, gates, results[0], held[weight], held[bias]))
            self.state = results[1]
