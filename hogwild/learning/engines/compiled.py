"""Runs dense networks, and the on-policy losses, in the compiled kernel."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from hogwild import kernel
from hogwild.config.schema import Config
from hogwild.kernel import structures
from hogwild.learning.engines.dense import DenseEngine
from hogwild.learning.engines.plain import Array
from hogwild.learning.engines.workspace import Workspace, aligned
from hogwild.model import Policy

# Rows that go through the network together where their activations need not be kept, so that those stay in the cache.
CHUNK_ROWS = 192
# A thread is worth waking for this many multiplications.
THREAD_WORK = 2_000_000
# The loss keeps a few vectors on the stack for each.
MOST_ACTIONS = 1024


def can_compile(policy: Policy) -> bool:
    plain_critic = not (policy.twins or (policy.critic_encoder and policy.lstm))
    has_layers = next(policy.encoder.parameters(), None) is not None
    return bool(kernel.library()) and plain_critic and has_layers and policy.actions.size <= MOST_ACTIONS


def _floats(array: Any) -> Array:
    return np.ascontiguousarray(array, np.float32)


class CompiledEngine(DenseEngine):
    """`forward` and `backward` stay the dense engine's, for a loss that the kernel does not have."""

    def __init__(self, policy: Policy, config: Config, device: str) -> None:
        super().__init__(policy, config, device)
        self.kernel: Any = kernel.library()
        self.activation, self.tape_steps, self.threads = config.network.activation, config.collector.num_steps, 1
        self.transposed: dict[int, Array] = {}
        self.packed_version, self.taped_rows, self.taping = -1, 0, False
        self.workspaces: dict[object, Workspace] = {}
        self.pool: ThreadPoolExecutor | None = None
        self.has_loss = policy.actor.kind in structures.HEADS or not policy.actor.continuous

    def _workspace(self, purpose: object, rows: int) -> Workspace:
        """Each thread but the first has a gradient of its own."""
        if purpose not in self.workspaces or self.workspaces[purpose].rows < rows:
            gradient = aligned(len(self.gradient)) if isinstance(purpose, int) and purpose else self.gradient.numpy()
            self.workspaces[purpose] = Workspace(self.policy, self.activation, rows, gradient, self.transposed)
        if self.packed_version != self.weights._version:
            self.packed_version = self.weights._version
            self.kernel.pack(self.workspaces[purpose].address)
        return self.workspaces[purpose]

    def start_tape(self) -> None:
        self.taping, self.taped_rows = True, 0

    def _act(self, space: Workspace, first: int, inputs: Array, state: Array) -> tuple[Array, Array]:
        rows = slice(first, first + len(inputs))
        space.inputs[rows], space.before[:, rows] = inputs, state
        self.kernel.act(space.address, first, 1, len(inputs))
        return space.outputs[rows].copy(), space.after[:, rows].copy()

    def step(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        if not self.taping or self.taped_rows >= self.tape_steps * len(inputs):
            return self.step_aside(inputs, state)
        self.taped_rows += len(inputs)
        return self._act(
            self._workspace("tape", self.tape_steps * len(inputs)), self.taped_rows - len(inputs), inputs, state
        )

    def step_aside(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        return self._act(self._workspace("aside", len(inputs)), 0, inputs, state)

    def values(self, inputs: Array, state: Array) -> Array:
        values = np.empty(len(inputs), np.float32)
        space = self._workspace("aside", min(len(inputs), CHUNK_ROWS))
        for first in range(0, len(inputs), CHUNK_ROWS):
            rows, count = slice(first, first + CHUNK_ROWS), min(len(inputs) - first, CHUNK_ROWS)
            space.inputs[:count], space.before[:, :count] = inputs[rows], state[:, rows]
            self.kernel.evaluate(space.address, 1, count)
            values[rows] = space.values[:count]
        return values

    def unroll(self, inputs: Array, state: Array, starts: Array) -> Array:
        """The values [T, B] of a rollout, whose activations `rollout_gradient` then uses. A tape spares the work."""
        rows, slots = starts.size, starts.shape[1]
        taped, self.taping = self.taping and self.taped_rows == rows, False
        space = self._workspace("tape", rows)
        space.keep[:rows] = ~starts.ravel()
        if not taped:
            space.inputs[:rows], space.before[:, :slots] = inputs.reshape(rows, -1), state * ~starts[0, :, None]
            self.kernel.act(space.address, 0, *starts.shape)
        self.kernel.criticise(space.address, rows)
        return space.values[:rows].reshape(starts.shape)

    def _loss(self, arrays: list[Array | None], coefficients: dict[str, float]) -> structures.Loss:
        addresses = (None if array is None else array.ctypes.data for array in arrays)
        return structures.Loss(*addresses, noise=self.policy.actor.noise, **coefficients)

    def rollout_gradient(
        self, actions: Array, advantages: Array, returns: Array, valid: Array, coefficients: dict[str, float]
    ) -> dict[str, float]:
        """Fills `gradient` with the actor-critic loss's, and returns the means of its terms."""
        arrays = [_floats(actions), _floats(advantages), _floats(returns), None, _floats(valid)]
        loss = self._loss(arrays, coefficients | {"scale": 1 / max(int(np.count_nonzero(valid)), 1)})
        (space := self.workspaces["tape"]).gradient[:] = 0
        self.kernel.learn(space.address, ctypes.addressof(loss), *valid.shape)
        return dict(zip(structures.SUMS[:3], loss.sums, strict=False))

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
        threads = max(min(self.threads, len(chosen) * steps * len(self.gradient) // THREAD_WORK), 1)
        coefficients = coefficients | {"scale": 1 / max(float(self.valid_steps[chosen].sum()), 1)}
        spaces = [self._workspace(thread, self.chunk * steps) for thread in range(threads)]

        def learn(thread: int) -> Array:
            own, loss = chosen[len(chosen) * thread // threads : len(chosen) * (thread + 1) // threads], losses[thread]
            spaces[thread].gradient[:] = 0
            addresses = spaces[thread].address, ctypes.addressof(loss), ctypes.addressof(self.sequences)
            self.kernel.learn_sequences(*addresses, own.ctypes.data, len(own), self.chunk)
            return np.array(loss.sums)

        losses = [self._loss([*arrays], coefficients) for arrays in self.gathered[:threads]]
        self.pool = self.pool or ThreadPoolExecutor(max(self.threads - 1, 1))
        others = [self.pool.submit(learn, thread) for thread in range(1, threads)]
        sums = learn(0)
        for space, other in zip(spaces[1:], others, strict=True):
            sums += other.result()
            spaces[0].gradient += space.gradient
        return dict(zip(structures.SUMS, sums.tolist(), strict=True))
