"""Runs networks, and the on-policy losses, in the compiled kernel."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from torch import Tensor

from hogwild import kernel
from hogwild.config.schema import Config
from hogwild.kernel import structures
from hogwild.learning.engines.plain import Array, Engine
from hogwild.learning.engines.workspace import Workspace, aligned
from hogwild.model import Policy
from hogwild.nets.encoders import Encoder

# Rows that go through the network together where their activations need not be kept, so that those stay in the cache.
CHUNK_ROWS = 192
# A large batch is taped in pieces of about this many rows, so that the backward pass of each stays in the cache.
TAPE_ROWS = 2048
# A thread is worth waking for this many multiplications.
THREAD_WORK, WAKING_WORK = 2_000_000, 1_200_000
# The loss keeps a few vectors on the stack for each.
MOST_ACTIONS = 1024


def can_compile(policy: Policy) -> bool:
    has_layers = next(policy.encoder.parameters(), None) is not None
    one_stack = isinstance(policy.encoder, Encoder) and len(policy.encoder.branches) <= 1
    return bool(kernel.library()) and has_layers and one_stack and policy.actions.size <= MOST_ACTIONS


def _floats(array: Any) -> Array:
    return np.ascontiguousarray(array, np.float32)


class CompiledEngine(Engine):
    is_shortcut = True

    def __init__(self, policy: Policy, config: Config, device: str) -> None:
        super().__init__(policy, config, device)
        self.kernel: Any = kernel.library()
        self.activation, self.tape_steps, self.threads = config.network.activation, config.collector.num_steps, 1
        self.transposed: dict[int, Array] = {}
        self.packed_version, self.taped_rows, self.taping = -1, 0, False
        self.workspaces: dict[object, Workspace] = {}
        self.scratch: dict[tuple[str, int], Array] = {}
        self.pool: ThreadPoolExecutor | None = None
        self.has_loss = policy.actor.kind in structures.HEADS or not policy.actor.continuous

    def _workspace(self, purpose: object, rows: int) -> Workspace:
        """Each thread but the first has a gradient of its own."""
        if purpose not in self.workspaces or self.workspaces[purpose].rows < rows:
            gradient = aligned(len(self.gradient)) if isinstance(purpose, int) and purpose else self.gradient.numpy()
            scratch = {} if isinstance(purpose, int) else self.scratch
            self.workspaces[purpose] = Workspace(self.policy, self.activation, rows, gradient, self.transposed, scratch)
        if self.packed_version != self.weights._version:
            self.packed_version = self.weights._version
            self.kernel.pack(self.workspaces[purpose].address)
        return self.workspaces[purpose]

    def start_tape(self) -> None:
        self.taping, self.taped_rows = True, 0

    def _tapes(self, steps: int, slots: int) -> list[tuple[slice, Workspace]]:
        """Each piece's slots, and where their activations are kept."""
        width = min(max(TAPE_ROWS // steps, CHUNK_ROWS // 4), slots)
        return [
            (slice(first, min(first + width, slots)), self._workspace(("tape", first), steps * width))
            for first in range(0, slots, width)
        ]

    def _act(self, space: Workspace, step: int, inputs: Array, state: Array) -> tuple[Array, Array]:
        first = step * len(inputs)
        rows = slice(first, first + len(inputs))
        space.inputs[rows], space.before[:, rows] = inputs, state
        self.kernel.act(space.address, first, 1, len(inputs))
        return space.outputs[rows].copy(), space.after[:, rows].copy()

    def step(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        if not (self.taping and self.fast) or self.taped_rows >= self.tape_steps * len(inputs):
            return self.step_aside(inputs, state)
        step, self.taped_rows = self.taped_rows // len(inputs), self.taped_rows + len(inputs)
        tapes = self._tapes(self.tape_steps, len(inputs))
        if len(tapes) == 1:
            return self._act(tapes[0][1], step, inputs, state)
        outputs, states = zip(
            *(self._act(space, step, inputs[own], state[:, own]) for own, space in tapes), strict=True
        )
        return np.concatenate(outputs), np.concatenate(states, 1)

    def _fast_step(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        return self._act(self._workspace("aside", len(inputs)), 0, inputs, state)

    def _fast_values(self, inputs: Array, state: Array) -> Array:
        values, threads = np.empty(len(inputs), np.float32), self._threads_for(len(inputs) // 3)
        spaces = [self._workspace(thread, CHUNK_ROWS) for thread in range(threads)]

        def evaluate(thread: int) -> None:
            for first in range(thread * CHUNK_ROWS, len(inputs), threads * CHUNK_ROWS):
                rows, count, space = (
                    slice(first, first + CHUNK_ROWS),
                    min(len(inputs) - first, CHUNK_ROWS),
                    spaces[thread],
                )
                space.inputs[:count], space.before[:, :count] = inputs[rows], state[:, rows]
                self.kernel.evaluate(space.address, 1, count)
                values[rows] = space.values[:count]

        self._in_threads(evaluate, threads)
        return values

    def _threads_for(self, rows: int) -> int:
        return max(min(self.threads, rows * len(self.gradient) // THREAD_WORK), 1)

    def _in_threads(self, work: Callable[[int], Any], threads: int) -> list[Any]:
        self.pool = self.pool or ThreadPoolExecutor(max(self.threads - 1, 1))
        others = [self.pool.submit(work, thread) for thread in range(1, threads)]
        return [work(0), *(other.result() for other in others)]

    def unroll(self, inputs: Array, state: Array, starts: Array) -> Array:
        """The values [T, B] of a rollout, whose activations `rollout_gradient` then uses. A tape spares the work."""
        taped, self.taping = self.taping and self.taped_rows == starts.size, False
        values = np.empty(starts.shape, np.float32)
        for own, space in self._tapes(*starts.shape):
            kept = ~starts[:, own]
            space.keep[: kept.size] = kept.ravel()
            if not taped:
                space.inputs[: kept.size] = inputs[:, own].reshape(kept.size, -1)
                space.before[:, : kept.shape[1]] = state[:, own] * kept[0, :, None]
                self.kernel.act(space.address, 0, *kept.shape)
            self.kernel.criticise(space.address, kept.size)
            values[:, own] = space.values[: kept.size].reshape(kept.shape)
        return values

    def _loss(self, arrays: list[Array | None], coefficients: dict[str, float]) -> structures.Loss:
        addresses = (None if array is None else array.ctypes.data for array in arrays)
        return structures.Loss(*addresses, noise=self.policy.actor.noise, **coefficients)

    def log_probs(self, actions: Array) -> Array:
        """Of the actions [T, B, A] of the rollout that was last unrolled."""
        pieces = []
        for own, space in self._tapes(*actions.shape[:2]):
            taken = _floats(actions[:, own])
            loss, piece = self._loss([taken], {}), np.empty(taken.shape[:2], np.float32)
            self.kernel.log_probs(space.address, ctypes.addressof(loss), piece.ctypes.data, piece.size)
            pieces.append(piece)
        return np.concatenate(pieces, 1)

    def rollout_gradient(
        self, actions: Array, advantages: Array, returns: Array, valid: Array, coefficients: dict[str, float]
    ) -> dict[str, float]:
        """Fills `gradient` with the actor-critic loss's, and returns the means of its terms."""
        coefficients = coefficients | {"scale": 1 / max(int(np.count_nonzero(valid)), 1)}
        self.gradient.numpy()[:], sums = 0, np.zeros(3)
        for own, space in self._tapes(*valid.shape):
            *arrays, weights = (_floats(array[:, own]) for array in (actions, advantages, returns, valid))
            loss = self._loss([*arrays, None, weights], coefficients)
            self.kernel.learn(space.address, ctypes.addressof(loss), *weights.shape)
            sums += loss.sums[:3]
        return dict(zip(structures.SUMS, sums.tolist(), strict=False))

    def actor_gradient(
        self, inputs: Array, state: Array, starts: Array, loss_of: Callable[[Tensor], Tensor]
    ) -> tuple[float, Array]:
        if not self.fast:
            return super().actor_gradient(inputs, state, starts, loss_of)
        (steps, slots), rows, head = starts.shape, starts.size, self.policy.actor
        space = self._workspace("actor", rows)
        space.inputs[:rows], space.keep[:rows] = inputs.reshape(rows, -1), ~starts.ravel()
        space.before[:, :slots] = state * ~starts[0, :, None]
        self.kernel.act(space.address, 0, steps, slots)
        outputs = self.tensor(space.outputs[:rows]).requires_grad_()
        (loss := loss_of(outputs.view(steps, slots, -1))).backward()
        assert outputs.grad is not None
        slopes, count = outputs.grad.numpy(), head.continuous
        self.gradient.zero_()
        slopes[:, :count] *= head.gains()
        if head.log_std is not None:
            self.gradient.numpy()[self.span(head.log_std)] = slopes[:, count : 2 * count].sum(0)
            slopes = np.delete(slopes, slice(count, 2 * count), 1)
        space.of_outputs[: slopes.size] = slopes.ravel()
        self.kernel.learn_actor(space.address, steps, slots)
        return loss.item(), space.after[:, rows - slots : rows].copy()

    def load_sequences(self, starts: Array, *arrays: Array) -> None:
        """PPO's inputs, state, actions, advantages, returns, old log probabilities and validity, as [L, N, ...]."""
        self.held = [_floats(array) for array in (arrays[0], ~starts, *arrays[1:])]
        self.sequences = structures.Sequences(*starts.shape, *(array.ctypes.data for array in self.held))
        self.valid_steps = self.held[-1].sum(0)
        self.chunk = max(CHUNK_ROWS // len(starts), 12)
        widths = self.policy.actions.size, 1, 1, 1, 1
        self.gathered = [[aligned(self.chunk * len(starts), width) for width in widths] for _ in range(self.threads)]

    def minibatch_gradient(self, chosen: Array, coefficients: dict[str, float]) -> dict[str, float]:
        """Fills `gradient` with that of PPO's loss on these sequences, and returns the means of its terms."""
        steps = self.sequences.steps
        threads = self._threads_for(len(chosen) * steps)
        coefficients = coefficients | {"scale": 1 / max(float(self.valid_steps[chosen].sum()), 1)}
        spaces = [self._workspace(thread, self.chunk * steps) for thread in range(threads)]

        # The others take a while to wake, so this thread does more, and then finds them done.
        share = (len(chosen) - WAKING_WORK // (steps * len(self.gradient))) // threads
        edges = [0, *(len(chosen) - max(share, 0) * later for later in reversed(range(threads)))]

        def learn(thread: int) -> Array:
            own, loss = chosen[edges[thread] : edges[thread + 1]], losses[thread]
            spaces[thread].gradient[:] = 0
            addresses = spaces[thread].address, ctypes.addressof(loss), ctypes.addressof(self.sequences)
            self.kernel.learn_sequences(*addresses, own.ctypes.data, len(own), self.chunk)
            return np.array(loss.sums)

        losses = [self._loss([*arrays], coefficients) for arrays in self.gathered[:threads]]
        sums = np.sum(self._in_threads(learn, threads), 0)
        for space in spaces[1:]:
            spaces[0].gradient += space.gradient
        return dict(zip(structures.SUMS, sums.tolist(), strict=True))
