"""Runs a policy's layers in the kernel, and the rest of its `forward` in torch."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.engine import Engine
from hogwild.kernel.compiling import Compiled
from hogwild.kernel.workspace import Workspace
from hogwild.model import Policy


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

    def __init__(self, policy: Policy, config: Config, device: str) -> None:
        super().__init__(policy, config, device)
        self.compiled = Compiled(policy)
        self.workspaces: dict[object, Workspace] = {}
        self.transposed: dict[Tensor, np.ndarray] = {}
        self.version = -1
        """That of the weights from which `transposed` and `fixed` were made."""
        self.passes = self.taped_rows = 0

    def _workspace(self, purpose: object, rows: int) -> Workspace:
        compiled = self.compiled
        space = self.workspaces.get(purpose)
        if space is None or space.rows < rows:
            space = self.workspaces[purpose] = Workspace(compiled.found, rows, self.transposed)
        if self.version != self.weights._version:
            self.version = self.weights._version
            self.taped_rows = 0
            self.passes = 0
            space.library.transpose_weights(space.address, len(space.layers))
            with torch.no_grad():
                fixed = compiled.work_out_fixed(*compiled.trace.held.values())
            self.fixed = [item.detach().numpy() for item in fixed] if compiled.acting.in_numpy else fixed
        return space

    def act(self, inputs: np.ndarray, state: np.ndarray, starts: np.ndarray, step: int | None = None) -> Any:
        """The activations of a rollout's steps are kept on a tape, which spares `forward` most of its work."""
        slots = len(inputs)
        rest = self.compiled.acting
        if step is None:
            space = self._workspace("aside", slots)
            first = 0
        else:
            space = self._workspace("tape", self.rollout_steps * slots)
            first = step * slots
            self.taped_rows = first + slots if first in (0, self.taped_rows) else 0
            if not step:
                self.taped_state = state.copy()
        after = space.forward(self.compiled.acting_layers, first, inputs, state, ~starts)
        if step == self.rollout_steps - 1:
            self.taped_end = after.copy()
        results = [space.views[node][first : first + slots].copy() for node in rest.results]
        if rest.in_numpy:
            return rest.run(inputs, state, starts[None], after, *self.fixed, *results)
        arguments = map(torch.from_numpy, (inputs, state, starts[None], after))
        with torch.no_grad():
            outputs, last = rest.run(*arguments, *self.fixed, *map(torch.from_numpy, results))
        return outputs.numpy(), last.numpy()

    def values(self, inputs: np.ndarray, state: np.ndarray) -> np.ndarray:
        if self.compiled.values not in self.compiled.found.arrays:
            return super().values(inputs, state)
        space = self._workspace("aside", len(inputs))
        space.forward(len(space.layers), 0, inputs, state, True)
        return space.views[self.compiled.values][: len(inputs)].copy()

    def _is_taped(self, inputs: np.ndarray, state: np.ndarray, starts: np.ndarray) -> bool:
        if self.taped_rows != starts.size or len(starts) != self.rollout_steps or self.version != self.weights._version:
            return False
        tape = self.workspaces["tape"]
        rows = slice(starts.size)
        pairs = (tape.keep[rows], ~starts.ravel()), (self.taped_state, state), (tape.inputs[rows], inputs)
        return all(np.array_equal(kept.ravel(), given.ravel()) for kept, given in pairs)

    def forward(self, inputs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if inputs.requires_grad or state.requires_grad:
            return super().forward(inputs, state, starts)
        steps, slots = starts.shape
        rest = self.compiled.learning
        learns = torch.is_grad_enabled()
        inputs = inputs.flatten(0, 1)
        # A loss may make several passes with the same weights, and each needs its own activations.
        passes = self.passes * (self.version == self.weights._version) + learns
        if self._is_taped(inputs.numpy(), state.numpy(), starts.numpy()):
            space = self.workspaces["tape"]
            after = self.taped_end.copy()
            space.finish_forward(self.compiled.acting_layers, steps, slots)
            self.taped_rows *= not learns
        else:
            space = self._workspace(passes * learns, len(inputs))
            after = space.forward(len(space.layers), 0, inputs.numpy(), state.numpy(), ~starts.numpy().ravel())
        self.passes = passes
        results: Any = [torch.from_numpy(space.views[node][: len(inputs)].copy()) for node in rest.results]
        if learns:
            backward = functools.partial(space.backward, rest.results, steps, slots)
            results = _KernelPass.apply(results, backward, *space.gradients)
        fixed = [self.compiled.trace.held[node] for node in rest.fixed]
        outputs, values, last = rest.run(inputs, state, starts, torch.from_numpy(after), *fixed, *results)
        return outputs.view(steps, slots, -1), values.view(steps, slots), last
