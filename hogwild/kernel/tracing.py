"""Records what a module's `forward` does, as a graph of torch's operations."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

# A head's last few operations cost less in NumPy. Python's own operators are the same in both.
IN_NUMPY: dict[Any, Callable[..., Any]] = {
    torch.cat: np.concatenate,
    torch.where: np.where,
    torch.zeros_like: np.zeros_like,
}


class Trace(fx.proxy.GraphAppendingTracer):
    """`fx.symbolic_trace` is not used, because it changes `nn.Module` for every thread while it works."""

    def __init__(self, module: nn.Module, arguments: int) -> None:
        super().__init__(fx.Graph())
        self.arguments = [self.graph.placeholder(f"argument{index}") for index in range(arguments)]
        self.held: dict[fx.Node, Any] = {}
        """The module's parameters and buffers, and any of its parts that is called as a whole."""
        originals = {part: dict(part._parameters) for part in module.modules()}
        try:
            for part, parameters in originals.items():
                for name, parameter in parameters.items():
                    if parameter is not None:
                        part._parameters[name] = self.proxy(self.create_arg(parameter))  # type: ignore[assignment]
            self.results: list[fx.Node] = [result.node for result in module(*map(self.proxy, self.arguments))]
        finally:
            for part, parameters in originals.items():
                part._parameters.update(parameters)

    def create_arg(self, item: Any) -> Any:
        if not isinstance(item, Tensor | nn.Module):
            return super().create_arg(item)
        for node, tensor in self.held.items():
            if tensor is item:
                return node
        self.held[node := self.graph.placeholder(f"held{len(self.held)}")] = item
        return node

    def needed_for(self, results: Iterable[fx.Node], known: Collection[fx.Node] = ()) -> list[fx.Node]:
        """The nodes that the results come from, in order. The search ends at those that are `known`."""
        needed = set(results)
        for node in reversed(self.graph.nodes):
            if node in needed and node not in known:
                needed.update(node.all_input_nodes)
        return [node for node in self.graph.nodes if node in needed]

    def function(
        self, given: Sequence[fx.Node], results: Sequence[fx.Node], in_numpy: bool = False
    ) -> Callable[..., list[Any]]:
        """A Python function from the values of some nodes to those of others. Raises KeyError if NumPy cannot."""
        graph = fx.Graph()
        copies = {node: graph.placeholder(node.name) for node in given}
        for node in self.needed_for(results, given):
            if node not in copies:
                copies[node] = graph.node_copy(node, copies.__getitem__)
                if in_numpy and getattr(node.target, "__module__", "") != "_operator":
                    copies[node].op = "call_function"
                    copies[node].target = IN_NUMPY[node.target]
        graph.output([copies[node] for node in results])
        return fx.GraphModule(nn.Module(), graph).forward
