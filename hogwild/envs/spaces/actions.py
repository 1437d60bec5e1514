"""From the flat vectors that a policy writes to actions of the environment's own space."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from hogwild.envs.spaces.parts import (
    WIDEST_BOUND,
    Leaf,
    Route,
    categories,
    leaves,
    pick,
    size_of,
)
from hogwild.errors import UsageError


class ActionPart(NamedTuple):
    route: Route
    leaf: Leaf
    columns: slice
    centre: np.ndarray
    radius: np.ndarray | None  # None for discrete choices, whose centre is their first value

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """[B, ...], certain to lie inside the leaf."""
        values, leaf = actions[:, self.columns], self.leaf
        if isinstance(leaf, spaces.Box) and self.radius is not None:
            values = self.centre + self.radius * values
            values = values if leaf.low.dtype.kind == "f" else values.round()
            values = np.minimum(np.maximum(values, leaf.low.ravel()), leaf.high.ravel())
        else:
            values = self.centre + values.astype(np.int64)
        return values.astype(leaf.dtype).reshape(-1, *(leaf.shape or ()))


class ActionCodec:
    """Lays actions out as [continuous values, nominally in [-1, 1] | indices of choices]."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.parts: list[ActionPart] = []
        self.bounded: list[bool] = []
        self.choices: list[int] = []
        found = list(leaves(space, "action space"))
        self.continuous = sum(size_of(leaf) for _, leaf in found if isinstance(leaf, spaces.Box))
        for route, leaf in found:
            if isinstance(leaf, spaces.Box):
                start = len(self.bounded)
                centre, radius = self._scale(leaf)
            else:
                start = self.continuous + len(self.choices)
                (counts, centre), radius = categories(leaf), None
                self.choices += counts.tolist()
            self.parts.append(ActionPart(route, leaf, slice(start, start + size_of(leaf)), centre, radius))
        self.size = self.continuous + len(self.choices)
        self.first_choices = np.cumsum([0, *self.choices])[:-1]
        if not self.size:
            raise UsageError("The action space is empty. Give it at least one value.")

    @property
    def origin(self) -> list[float]:
        """For each continuous value, where the environment's zero lies, or the bound that is nearest to it."""
        boxes = [(part.centre, part.radius) for part in self.parts if part.radius is not None]
        return [
            zero for centre, radius in boxes for zero in (-centre / np.maximum(radius, 1e-300)).clip(-1, 1).tolist()
        ]

    @property
    def kind(self) -> str:
        return "mixed" if self.continuous and self.choices else "continuous" if self.continuous else "discrete"

    def _scale(self, box: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
        low, high = box.low.ravel().astype(np.float64), box.high.ravel().astype(np.float64)
        has_low, has_high = low > -WIDEST_BOUND, high < WIDEST_BOUND
        self.bounded += (has_low & has_high).tolist()
        # A missing bound is replaced by one at unit scale; the policy is free to go past it.
        low = np.where(has_low, low, np.where(has_high, np.minimum(high - 2, -1), -1))
        high = np.where(has_high, high, np.maximum(low + 2, 1))
        return (high + low) / 2, (high - low) / 2

    def sample(self, random: np.random.Generator, count: int, masks: np.ndarray | None = None) -> np.ndarray:
        """Uniformly random legal actions, ready to decode."""
        continuous, choices = np.split(random.random((count, self.size)), [self.continuous], axis=1)
        choices = np.floor(choices * self.choices)
        if masks is not None:
            draws = np.split(random.random(masks.shape) + masks, self.first_choices[1:], axis=1)
            choices = np.stack([draw.argmax(1) for draw in draws], 1)
        return np.concatenate([2 * continuous - 1, choices], 1)

    def decode_parts(self, actions: np.ndarray) -> list[np.ndarray]:
        """One [B, ...] array for each leaf."""
        if not math.isfinite(actions.sum()):
            actions = np.nan_to_num(actions, posinf=0, neginf=0)
        return [part.decode(actions) for part in self.parts]

    def decode(self, actions: np.ndarray) -> list[Any]:
        """One action of the environment's own space for each row."""
        parts = self.decode_parts(actions)
        if isinstance(self.space, spaces.Discrete):
            return parts[0].tolist()
        if isinstance(self.space, Leaf) and self.space.shape:
            return list(parts[0])
        return [_assemble(self.space, (part[row, ...] for part in parts)) for row in range(len(actions))]

    def flatten(self, actions: Any, count: int) -> list[np.ndarray]:
        """For each leaf, the values [count, size] of actions that are in the space's nesting and units."""
        return [np.reshape(pick(actions, part.route), (count, -1)).astype(float) for part in self.parts]

    def encode_parts(self, parts: list[np.ndarray]) -> np.ndarray:
        """The inverse of `decode_parts`."""
        encoded = np.empty((len(parts[0]), self.size), np.float32)
        for part, values in zip(self.parts, parts, strict=True):
            radius = 1 if part.radius is None else np.maximum(part.radius, 1e-300)
            encoded[:, part.columns] = (values.reshape(len(encoded), -1) - part.centre) / radius
        return encoded

    def encode(self, action: Any) -> np.ndarray:
        """One action, as a batch of one."""
        return self.encode_parts(self.flatten(action, 1))

    def assemble_batch(self, parts: list[np.ndarray]) -> Any:
        return nest_batch(self.space, parts)

    def decode_batch(self, actions: np.ndarray) -> Any:
        """For a batched simulator: arrays with a row for each copy, in the space's nesting."""
        return self.assemble_batch(self.decode_parts(actions))


def nest_batch(space: spaces.Space, parts: list[np.ndarray]) -> Any:
    """One array for each leaf, put into the space's nesting."""
    return _assemble(space, iter(parts), batched=True)


def _assemble(space: spaces.Space, values: Iterator[np.ndarray], batched: bool = False) -> Any:
    if isinstance(space, spaces.Discrete) and not batched:
        return int(next(values))
    if isinstance(space, spaces.Dict):
        return {key: _assemble(child, values, batched) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(child, values, batched) for child in space)
    return next(values)
