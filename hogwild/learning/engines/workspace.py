"""The memory in which the compiled kernel makes one pass through a policy."""

import ctypes
import math
from typing import Any, cast

import numpy as np
from torch import Tensor, nn

from hogwild.kernel import structures
from hogwild.learning.engines.links import Links, links_of
from hogwild.model import Policy
from hogwild.nets.encoders import Encoder

CACHE_LINE = 64


def aligned(*shape: int) -> np.ndarray:
    """Zeros that begin on a cache line, since a vector that straddles two takes twice as long to load."""
    size = math.prod(shape)
    memory = np.zeros(size + CACHE_LINE // 4, np.float32)
    first = -memory.ctypes.data % CACHE_LINE // 4
    return memory[first : first + size].reshape(shape)


class Workspace:
    """Room for `rows` rows. The kernel adds to `gradient`. `transposed` holds each weight's transpose, by its id.

    Workspaces that never go backward at the same time may share their `scratch`.
    """

    def __init__(
        self,
        policy: Policy,
        activation: str,
        rows: int,
        gradient: np.ndarray,
        transposed: dict[int, np.ndarray],
        scratch: dict[tuple[str, int], np.ndarray],
    ) -> None:
        self.rows, self.gradient, self.transposed = rows, gradient, transposed
        self.activation = structures.ACTIVATIONS[activation]
        self.kept: list[np.ndarray] = []
        sizes = [parameter.numel() for parameter in policy.parameters()]
        self.gradients = dict(zip(map(id, policy.parameters()), np.split(gradient, np.cumsum(sizes)), strict=False))
        self.network = net = structures.Network()
        self.address = ctypes.addressof(net)
        net.encoder, net.actor = self._stack(policy.encoder, False), self._stack(policy.actor, True)
        net.critic_encoder = self._stack(policy.critic_encoder or nn.Sequential(), False)
        net.critic = self._stack(policy.critic, True)
        self.values = self.kept[-1][:, 0]
        if cell := policy.lstm:
            layers = self._layer(cell.weight_ih, cell.bias_ih, 0, rows), self._layer(cell.weight_hh, cell.bias_hh, 0, 0)
            net.lstm = structures.Stack(2, (structures.Layer * 2)(*layers))
        if policy.skips_lstm:
            net.skipped = self._own(aligned(rows, policy.features))
        self._describe_actions(policy)

        size, widest = policy.state_size, max(array.shape[1] for array in self.kept if array.ndim == 2)
        net.input_size, net.state_size = policy.input_size, size
        self.inputs, self.outputs, self.keep = (
            aligned(rows, policy.input_size),
            aligned(rows, policy.actor.size),
            aligned(rows),
        )
        self.before, self.after = aligned(2, rows, size), aligned(2, rows, size)
        net.inputs, net.outputs, net.keep = (array.ctypes.data for array in (self.inputs, self.outputs, self.keep))
        net.hidden_before, net.cell_before, net.hidden, net.cell = (
            part.ctypes.data for part in (*self.before, *self.after)
        )
        widths = {"of_outputs": policy.actor.size, "of_values": 1, "of_gates": 4 * size, "carried": 2 * size}
        if policy.critic_encoder and policy.lstm:
            widths["of_joined"] = policy.critic_encoder.features + policy.features
            net.joined = self._own(aligned(rows, widths["of_joined"]))
        for name, width in (widths | dict.fromkeys(("of_features", "scratch", "other_scratch"), widest)).items():
            setattr(net, name, self._own(scratch.setdefault((name, rows), aligned(rows, width))))
        self.of_outputs = scratch["of_outputs", rows].reshape(-1)

    def _own(self, array: np.ndarray) -> int:
        self.kept.append(array)
        return array.ctypes.data

    def _layer(self, weight: Tensor, bias: Tensor, activation: int, rows: int, links: Links | None = None) -> Any:
        filters, weights = weight.flatten(1).shape
        inputs, outputs = (len(links.first) - 1, filters * links.positions) if links else (weights, filters)
        if id(weight) not in self.transposed:
            self.transposed[id(weight)] = aligned(weights, filters)
        arrays = self.transposed[id(weight)], self.gradients[id(weight)], self.gradients[id(bias)]
        places = weight.data_ptr(), bias.data_ptr(), *(array.ctypes.data for array in arrays)
        layer = structures.Layer(inputs, outputs, activation, *places, self._own(aligned(rows, outputs)))
        if links:
            tables = links.first, links.pairs * filters, aligned(outputs), aligned(weights * filters)
            layer.linked = structures.Links(filters, weights, *(self._own(table.ravel()) for table in tables))
        return layer

    def _stack(self, module: nn.Module, linear_end: bool) -> structures.Stack:
        found = [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d)]
        links, layers = links_of(module) if isinstance(module, Encoder) else {}, []
        for layer in found:
            activation = 0 if linear_end and layer is found[-1] else self.activation
            layers.append(self._layer(layer.weight, cast(Tensor, layer.bias), activation, self.rows, links.get(layer)))
        return structures.Stack(len(layers), (structures.Layer * len(layers))(*layers))

    def _describe_actions(self, policy: Policy) -> None:
        net, codec, mask = self.network, policy.actions, policy.observations.mask
        net.continuous, net.choices, net.logits = codec.continuous, len(codec.choices), sum(codec.choices)
        net.options, net.bounded = (
            self._own(np.array(codec.choices, np.int64)),
            self._own(np.array(codec.bounded, np.float32)),
        )
        net.head = structures.HEADS.get(policy.actor.kind, -1)
        net.mask_at = -1 if mask is None else policy.input_size - policy.observations.size + mask.start
        if (log_std := policy.actor.log_std) is not None:
            net.log_std, net.log_std_gradient = log_std.data_ptr(), self.gradients[id(log_std)].ctypes.data

        if (gain := policy.actor.gain) is not None:
            net.gain, net.gain_gradient = gain.data_ptr(), self.gradients[id(gain)].ctypes.data
            net.origin, net.gain_rate = policy.actor.origin.data_ptr(), policy.actor.gain_rate
