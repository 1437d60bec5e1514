"""Divides a policy's `forward` between the kernel, which takes its layers, and torch, which does the rest."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, fx

from hogwild.kernel.layers import Layers
from hogwild.kernel.tracing import Trace
from hogwild.model import Policy


class Remainder(NamedTuple):
    """What is left after the kernel. It is given the arguments, the `fixed` nodes and the kernel's `results`."""

    fixed: list[fx.Node]
    results: list[fx.Node]
    run: Callable[..., list[Any]]
    in_numpy: bool


def example_arguments(policy: Policy) -> list[Tensor]:
    """Those of `Policy.forward`, for two steps in three slots."""
    random = np.random.default_rng(0)
    inputs = random.standard_normal((6, policy.input_size), np.float32)
    state = random.standard_normal((2, 3, policy.state_size), np.float32)
    return [*map(torch.from_numpy, (inputs, state, np.eye(2, 3, dtype=bool)))]


class Compiled:
    def __init__(self, policy: Policy) -> None:
        """Raises an error if `Policy.forward` cannot be traced."""
        self.trace = trace = Trace(policy, 3)
        self.found = Layers(trace, example_arguments(policy))
        outputs, self.values, state = trace.results
        # The layers that acting needs come first, so that the critic's can wait until a rollout is whole.
        acting = trace.needed_for([outputs, state])
        self.found.layers.sort(key=lambda layer: layer.y not in acting)
        self.acting_layers = sum(layer.y in acting for layer in self.found.layers)

        # What depends only on the weights is worked out once for a rollout.
        fixed = set(trace.graph.nodes) - set(trace.arguments)
        for node in trace.graph.nodes:
            if not fixed.issuperset(node.all_input_nodes):
                fixed.remove(node)
        try:
            self.acting = self._remainder([outputs, state], fixed, in_numpy=True)
        except KeyError:
            self.acting = self._remainder([outputs, state], fixed)
        self.learning = self._remainder(trace.results, set(trace.held))
        self.work_out_fixed = trace.function(list(trace.held), self.acting.fixed)

    def _remainder(self, wanted: list[fx.Node], fixed: set[fx.Node], in_numpy: bool = False) -> Remainder:
        found = self.found
        trace = self.trace
        ours = {node for node, array in found.arrays.items() if array is not found.inputs}
        state = found.state or fx.Graph().placeholder("unused")
        needed = trace.needed_for(wanted, ours | fixed | {state})
        given = [node for node in needed if node in fixed]
        results = [node for node in needed if node in ours]
        run = trace.function([*trace.arguments, state, *given, *results], wanted, in_numpy)
        return Remainder(given, results, run, in_numpy)
