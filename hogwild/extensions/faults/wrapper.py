"""Puts faults between a policy and its environments."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from hogwild.envs.batch import BatchEnv, Step
from hogwild.envs.spaces import size_of
from hogwild.envs.wrappers import Wrapper

SIZES: dict[str, tuple[float, ...]] = {
    "gain": (-0.2, -0.1, 0.1, 0.2),
    "offset": (-0.1, -0.03, 0.03, 0.1),
    "noise": (0.02, 0.05, 0.1),
    "delay": (1, 2, 3),
}
"""Those that a report tries: a share of the action, a share of each signal's deviation for the next two, and steps."""
GAIN, OFFSET, NOISE, DELAY = range(len(SIZES))


class Faults(Wrapper):
    """Every episode has the same `sizes`, and noise that follows from its seed. Choices and images are left alone."""

    def __init__(self, envs: BatchEnv, sizes: Sequence[float] = (0, 0, 0, 0), deviations: Any = 0) -> None:
        super().__init__(envs)
        self.random = np.random.default_rng()
        self.sizes = np.tile(np.array(sizes, float), (envs.slots, 1))
        counts = [sum(size_of(part.leaf) for part in seen.parts if part.is_measurement) for seen, _ in envs.codecs]
        self.measured = np.arange(max(counts)) < np.tile(counts, envs.copies)[:, None]
        self.deviations = np.full(self.measured.shape, deviations, float)
        self.offsets = np.ones(self.measured.shape)
        self.history = np.zeros((int(max(SIZES["delay"])) + 1, *self.measured.shape))
        """The true measurements, newest first."""
        self.sensed = self.history[0].copy()

    def begin(self, starting: np.ndarray) -> None:
        """Is called with the slots whose episodes begin."""

    def _sense(self, observations: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Only these slots get a new reading."""
        noise = self.sizes[:, NOISE, None] * self.random.normal(size=self.offsets.shape)
        late = self.history[self.sizes[:, DELAY].astype(int), np.arange(len(slots))]
        self.sensed[slots] = (late + self.deviations * (self.sizes[:, OFFSET, None] * self.offsets + noise))[slots]
        observations = observations.copy()
        np.copyto(observations[:, : self.sensed.shape[1]], self.sensed, where=self.measured)
        return observations

    def reset(self, copies: Sequence[int], seeds: Sequence[int] | None = None) -> np.ndarray:
        observations = self.envs.reset(copies, seeds)
        starting = self.slots_in(copies)
        self.random = np.random.default_rng([seeds[0], 4]) if seeds else self.random
        self.begin(starting)
        self.history[:, starting] = observations[starting, : self.sensed.shape[1]]
        return self._sense(observations, starting)

    def actuate(self, actions: np.ndarray, codec: Any, rows: slice) -> np.ndarray:
        """The gain multiplies continuous actions in the environment's own units."""
        values = actions[:, : codec.size] * (1 + self.sizes[rows, GAIN, None])
        return np.clip(np.where(codec.whole, values.round(), values), codec.low, codec.high)[:, : codec.continuous]

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        sent = actions.copy()
        for agent, (_, codec) in enumerate(self.codecs):
            rows = slice(agent, None, len(self.agents))
            sent[rows, : codec.continuous] = self.actuate(actions[rows], codec, rows)
        step = self.envs.step(sent, active)
        moved = step.acted | self.stepping(active)
        newest = step.observations[None, :, : self.sensed.shape[1]]
        self.history[:, moved] = np.concatenate([newest, self.history[:-1]])[:, moved]
        self.history[:, moved & ~step.acted] = newest[:, moved & ~step.acted]  # an episode begins there
        step.observations = self._sense(step.observations, moved)
        return step

    def shown(self, slot: int) -> tuple[Any, np.ndarray | None]:
        observation, mask = self.envs.shown(slot)
        codec = self.codecs[slot % len(self.agents)][0]
        for part in (part for part in codec.parts if part.is_measurement):
            leaf: Any = part.leaf
            values = self.sensed[slot, part.columns].reshape(leaf.shape)
            values = values if leaf.dtype.kind == "f" else values.round().clip(leaf.low, leaf.high)
            observation = _replaced(observation, part.route[bool(codec.mask) :], values.astype(leaf.dtype))
        return observation, mask


def _replaced(whole: Any, route: tuple[Any, ...], part: Any) -> Any:
    if not route:
        return part
    changed = list(whole) if isinstance(whole, tuple) else copy.copy(whole)
    changed[route[0]] = _replaced(whole[route[0]], route[1:], part)
    return tuple(changed) if isinstance(whole, tuple) else changed
