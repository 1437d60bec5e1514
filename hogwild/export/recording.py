"""Writes what a policy's `forward` does into a graph, so that no export has to describe the network again.

The policy is run on float64 tensors that hold places in the graph's vectors, in the stead of numbers. Whatever only
moves values about, as slicing does, then moves those places, and needs no rule here. Its own weights are float32.
"""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from hogwild.export.graph import Graph, Vector
from hogwild.model import Policy
from hogwild.nets.own_encoder import OwnEncoder

# Torch's names for those that work value by value, where they differ from the graph's.
RENAMED_OPERATIONS = {"mul": "multiply", "sub": "subtract", "where": "select"}
BY_VALUE = ("add", "mul", "sub", "where", "relu", "leaky_relu", "tanh", "sigmoid", "elu", "silu")
# A place is this times the number of its vector, plus its index in that vector.
STRIDE = 1 << 32


def holds_places(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype == torch.float64


class Recording(TorchDispatchMode):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self.vectors = [graph.constant(0)]

    def places(self, vector: Vector, *shape: int) -> Tensor:
        self.vectors.append(vector)
        return (torch.arange(vector.size).double() + STRIDE * (len(self.vectors) - 1)).view(shape)

    def vector(self, tensor: Tensor) -> Vector:
        """The values at these places."""
        if not holds_places(tensor):
            return self.graph.constant(tensor)
        places = tensor.numpy().astype(int).ravel()
        runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
        return self.graph.join([self.vectors[run[0] // STRIDE].part(int(run[0] % STRIDE), len(run)) for run in runs])

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        name = function.overloadpacket.__name__
        graph = self.graph
        operation = name.rstrip("_")
        if name == "scalar_tensor":
            return torch.tensor(arguments[0])
        if not any(map(holds_places, arguments)):
            return function(*arguments, **options or {})
        if name == "gt":  # a mask, which `select` compares with 0 by itself
            return arguments[0]
        if operation in BY_VALUE:
            tensors = torch.broadcast_tensors(*map(torch.as_tensor, arguments[: 1 if name == "elu" else None]))
            if name == "mul" and tensors[1].dtype == torch.bool:  # no episode starts within one step
                return tensors[0]
            operands = [self.vector(item) if holds_places(item) else item.flatten() for item in tensors]
            result = self.places(graph.each(RENAMED_OPERATIONS.get(operation, operation), *operands), *tensors[0].shape)
            return result if name == operation else arguments[0].copy_(result)
        if name == "addmm":
            bias, x, weight = arguments
            return self.places(graph.linear(self.vector(x), weight.T, self.vector(bias)), len(x), -1)
        if name == "mean":  # over the rows of a table
            _, rows, columns = arguments[0].shape
            x = graph.transpose(self.vector(arguments[0]), columns)
            return self.places(graph.linear(x, torch.ones(1, rows) / rows), 1, -1)
        if name == "native_layer_norm":
            x, _, weight, bias, _ = arguments
            return self.places(graph.each("scale", graph.each("layer_norm", self.vector(x)), weight, bias), 1, -1), x, x
        if name == "convolution":
            x, weight, bias, stride, padding = arguments[:5]
            result = function(*arguments)
            # One along a vector is one over an image with a single row.
            sides = [1, *x.shape[2:]][-2:] + [1, *weight.shape[2:]][-2:] + [0, *padding][-2:]
            vectors = map(self.vector, (x, weight.float(), bias.float()))
            return self.places(
                graph.do("convolve", result.numel(), *vectors, x.shape[1], *sides, stride[0]), *result.shape
            )
        return function(*arguments, **options or {})


def record(graph: Graph, policy: Policy, inputs: Vector, memory: list[Vector]) -> list[Vector]:
    """One step. Returns the action head's outputs, and what each part of the recurrent `memory` becomes."""
    recording = Recording(graph)
    policy = copy.deepcopy(policy)
    for module in policy.modules():
        if isinstance(module, torch.nn.Conv1d | torch.nn.Conv2d):  # which refuse inputs of another type
            module.double()
    state = policy.initial_state(1).double()
    for index, vector in enumerate(memory):
        state[index] = recording.places(vector, -1)
    given = recording.places(inputs, 1, -1)
    if isinstance(encoder := policy.encoder, OwnEncoder):  # which stays one operation, for ONNX to trace
        features = recording.places(graph.do("own_encoder", encoder.features, inputs), 1, -1)
        vars(policy)["encoder"] = lambda _: features
    with recording:
        outputs, _, state = policy(given, state, torch.zeros(1, 1, dtype=torch.bool), with_values=False)
    means, _, logits = outputs.tensor_split([policy.actor.continuous, 2 * policy.actor.continuous], 1)
    return list(map(recording.vector, (torch.cat([means, logits], 1), *state[: len(memory)])))
