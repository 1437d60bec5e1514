"""Runs a policy's layers in the kernel, and the rest of its `forward` in torch."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, fx

from hogwild import kernel
from hogwild.config.schema import Config
from hogwild.engine import Engine
from hogwild.kernel.layers import Layers
from hogwild.kernel.tracing import Trace
from hogwild.kernel.workspace import Workspace
from hogwild.model import Policy

# A single learner gets through images of more values than this faster with torch's threads.
LARGE_IMAGE = 10_000
# A thread is worth waking for this many multiplications.
THREAD_WORK = 4_000_000
# A dense layer skips the inputs that are 0 if at least this share of them always are.
SPARSE_SHARE = 0.9


class Remainder(NamedTuple):
    """What torch does after the kernel. It is given the arguments, the `fixed` nodes and the kernel's `results`."""

    fixed: list[fx.Node]
    results: list[fx.Node]
    run: Callable[..., list[Any]]
    in_numpy: bool


class _KernelPass(torch.autograd.Function):
    """To autograd, all of the kernel's layers are one operation on their weights."""

    @staticmethod
    def forward(context: Any, results: list[Tensor], backward: Any, *weights: Tensor) -> tuple[Tensor, ...]:
        context.backward_pass = backward
        return tuple(results)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *slopes: Tensor) -> Any:
        return None, None, *context.backward_pass(slopes)


class KernelEngine(Engine):
    """On networks this small, torch's cost for each call outweighs the arithmetic. The kernel needs only one call."""

    def trace(self) -> None:
        """Raises an error if `Policy.forward` cannot be traced."""
        policy = self.policy
        trace = Trace(policy, 3)
        self.found = found = Layers(trace, _example(policy), policy.observations.zero_share >= SPARSE_SHARE)
        outputs, values, state = trace.results
        # The layers that acting needs come first, so that the critic's can wait until a rollout is whole.
        acting = trace.needed_for([outputs, state])
        found.layers.sort(key=lambda layer: layer.y not in acting)
        self.acting_layers = sum(layer.y in acting for layer in found.layers)

        varying = set(trace.arguments)
        for node in trace.graph.nodes:
            if varying.intersection(node.all_input_nodes):
                varying.add(node)
        try:
            self.acting = self._remainder([outputs, state], set(trace.graph.nodes) - varying, in_numpy=True)
        except KeyError:
            self.acting = self._remainder([outputs, state], set(trace.graph.nodes) - varying)
        self.learning_rest = self._remainder([outputs, values, state], set(trace.held))
        self.work_out_fixed = trace.function(list(trace.held), self.acting.fixed)

        self.workspaces: dict[object, Workspace] = {}
        self.transposed: dict[Tensor, np.ndarray] = {}
        self.version, self.passes, self.taped_rows = -1, 0, 0
        self.pool: ThreadPoolExecutor | None = None

    def _remainder(self, wanted: list[fx.Node], fixed: set[fx.Node], in_numpy: bool = False) -> Remainder:
        found, trace = self.found, self.found.trace
        ours = {node for node, array in found.arrays.items() if array is not found.inputs}
        state = found.state or fx.Graph().placeholder("unused")
        needed = trace.needed_for(wanted, ours | fixed | {state})
        given = [node for node in needed if node in fixed], [node for node in needed if node in ours]
        return Remainder(
            *given, trace.function([*trace.arguments, state, *given[0], *given[1]], wanted, in_numpy), in_numpy
        )

    def _workspace(self, purpose: object, rows: int) -> Workspace:
        space = self.workspaces.get(purpose)
        if space is None or space.rows < rows:
            space = self.workspaces[purpose] = Workspace(self.found, rows, self.transposed)
        if self.version != self.weights._version:
            self.version, self.taped_rows = self.weights._version, 0
            space.transpose_weights()
            with torch.no_grad():
                fixed = self.work_out_fixed(*self.found.trace.held.values())
            self.fixed = [item.detach().numpy() for item in fixed] if self.acting.in_numpy else fixed
        return space

    def _results(self, space: Workspace, nodes: list[fx.Node], rows: slice) -> list[np.ndarray]:
        return [space.views[node][rows] for node in nodes]

    def act(self, inputs: np.ndarray, state: np.ndarray, starts: np.ndarray, step: int | None = None) -> Any:
        """The activations of a rollout's steps are kept, which spares `forward` most of its work."""
        slots = len(inputs)
        if step is None:
            space, first = self._workspace("aside", slots), 0
        else:
            space, first = self._workspace("tape", self.rollout_steps * slots), step * slots
            self.taped_rows = first + slots if first in (0, self.taped_rows) else 0
            if not step:
                self.taped_state = state.copy()
        after = space.forward(self.acting_layers, first, inputs, state, ~starts)
        if step == self.rollout_steps - 1:
            self.taped_end = after.copy()
        results = [array.copy() for array in self._results(space, self.acting.results, slice(first, first + slots))]
        if self.acting.in_numpy:
            return self.acting.run(inputs, state, starts[None], after, *self.fixed, *results)
        arguments = map(torch.from_numpy, (inputs, state, starts[None], after))
        with torch.no_grad():
            outputs, last = self.acting.run(*arguments, *self.fixed, *map(torch.from_numpy, results))
        return outputs.numpy(), last.numpy()

    def values(self, inputs: np.ndarray, state: np.ndarray) -> np.ndarray:
        if (node := self.found.trace.results[1]) not in self.found.arrays:
            return super().values(inputs, state)
        space = self._workspace("aside", len(inputs))
        space.forward(len(space.layers), 0, inputs, state, True)
        return space.views[node][: len(inputs)].copy()

    def _is_taped(self, inputs: np.ndarray, state: np.ndarray, starts: np.ndarray) -> bool:
        if self.taped_rows != starts.size or len(starts) != self.rollout_steps or self.version != self.weights._version:
            return False
        tape, rows = self.workspaces["tape"], slice(starts.size)
        pairs = (tape.keep[rows], ~starts.ravel()), (self.taped_state, state), (tape.inputs[rows], inputs)
        return all(np.array_equal(kept.ravel(), given.ravel()) for kept, given in pairs)

    def _in_threads(self, work: Callable[[int], Any], count: int) -> list[Any]:
        if count == 1:
            return [work(0)]
        self.pool = self.pool or ThreadPoolExecutor(self.threads - 1)
        others = [self.pool.submit(work, thread) for thread in range(1, count)]
        return [work(0), *(other.result() for other in others)]

    def forward(self, inputs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if inputs.requires_grad or state.requires_grad:
            return super().forward(inputs, state, starts)
        (steps, slots), rest, learns = starts.shape, self.learning_rest, torch.is_grad_enabled()
        seen, before, began = inputs.numpy(), state.numpy(), starts.numpy()
        taped = self._is_taped(seen, before, began)
        # Each thread takes some of the slots. A loss may make several passes, and each needs its own activations.
        count = 1 if taped else max(min(self.threads, slots, began.size * len(self.weights) // THREAD_WORK), 1)
        edges = [slots * thread // count for thread in range(count + 1)]
        self.passes += learns
        spaces = [
            self._workspace("tape" if taped else (self.passes * learns, thread), steps * (end - edges[thread]))
            for thread, end in enumerate(edges[1:])
        ]
        self.taped_rows *= not (taped and learns)

        def forward_piece(thread: int) -> list[np.ndarray]:
            own, space = slice(*edges[thread : thread + 2]), spaces[thread]
            keep = ~began[:, own]
            if taped:
                space.finish_forward(self.acting_layers, steps, slots)
                after = self.taped_end
            else:
                rows = seen[:, own].reshape(keep.size, -1)
                after = space.forward(len(space.layers), 0, rows, before[:, own], keep.ravel())
            results = self._results(space, rest.results, slice(keep.size))
            return [after, *(array.reshape(*keep.shape, *array.shape[1:]) for array in results)]

        def backward(slopes: tuple[Tensor, ...]) -> list[Tensor]:
            named = [
                (self.found.arrays[node], slope.numpy().reshape(steps, slots, -1))
                for node, slope in zip(rest.results, slopes, strict=True)
            ]

            def backward_piece(thread: int) -> list[Tensor]:
                first, end = edges[thread : thread + 2]
                return spaces[thread].backward(
                    [(name, slope[:, first:end]) for name, slope in named], steps, end - first
                )

            return [sum(parts[1:], parts[0]) for parts in zip(*self._in_threads(backward_piece, count), strict=True)]

        pieces = zip(*self._in_threads(forward_piece, count), strict=True)
        after, *joined = (np.concatenate(parts, 1) for parts in pieces)
        results: Any = [torch.from_numpy(array.reshape(-1, *array.shape[2:])) for array in joined]
        if learns:
            results = _KernelPass.apply(results, backward, *spaces[0].gradients)
        fixed = [self.found.trace.held[node] for node in rest.fixed]
        outputs, values, last = rest.run(inputs.flatten(0, 1), state, starts, torch.from_numpy(after), *fixed, *results)
        return outputs.view(steps, slots, -1), values.view(steps, slots), last

    def backward(self, loss: Tensor) -> Tensor:
        self.passes = 0
        return super().backward(loss)

    @torch.no_grad()
    def matches_policy(self) -> bool:
        """A trace misses what is done outside torch, or in place, and repeats what was drawn at random."""
        inputs, state, starts = _example(self.policy)
        inputs = inputs.unflatten(0, starts.shape)
        written = Engine.forward(self, inputs.clone(), state.clone(), starts)
        pairs = [*zip(self.forward(inputs, state, starts), written, strict=True)]
        step = inputs[0].numpy(), state.numpy(), starts[0].numpy()
        pairs += zip(self.act(*step), Engine.act(self, *step), strict=True)
        return all(np.allclose(ours, theirs, rtol=1e-3, atol=1e-4, equal_nan=True) for ours, theirs in pairs)


def _example(policy: Policy) -> list[Tensor]:
    """The arguments of `Policy.forward`, for two steps in three slots."""
    random = np.random.default_rng(0)
    inputs = random.standard_normal((6, policy.input_size), np.float32)
    state = random.standard_normal((2, 3, policy.state_size), np.float32)
    return [*map(torch.from_numpy, (inputs, state, np.eye(2, 3, dtype=bool)))]


def create_engine(policy: Policy, config: Config, device: str) -> Engine:
    """The kernel where it helps and gives what `Policy.forward` gives, and otherwise torch."""
    network = config.network
    large_images = config.algorithm.shared_batch and network.model == "CONV" and policy.input_size > LARGE_IMAGE
    suits = device == "cpu" and not (network.own_code or config.training.compile or large_images)
    if suits and config.training.kernel and kernel.library():
        engine = KernelEngine(policy, config, device)
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            try:
                engine.trace()
            except (fx.proxy.TraceError, TypeError, RuntimeError, AttributeError, NotImplementedError):
                pass  # as for a `forward` that branches on its inputs
            else:
                if engine.found.layers and engine.matches_policy():
                    return engine
    return Engine(policy, config, device)
