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
    bounds_of,
    leaves,
    one_if_alike,
    options_of,
    pick,
    size_of,
)
from hogwild.errors import UsageError


class ActionPart(NamedTuple):
    route: Route
    leaf: Leaf
    columns: slice


class ActionCodec:
    """Lays actions out as [continuous values, nominally in [-1, 1] | indices of choices].

    In the environment's units, each value is its `centre` + its `radius` * the policy's, within `low` and `high`.
    """

    def __init__(self, space: spaces.Space) -> None:
        found = list(leaves(space, "action space"))
        self.space = space
        self.size = sum(size_of(leaf) for _, leaf in found)
        if not self.size:
            raise UsageError("The action space is empty. Give it at least one value.")
        self.continuous = count = sum(size_of(leaf) for _, leaf in found if isinstance(leaf, spaces.Box))
        self.parts: list[ActionPart] = []
        self.low, self.high, self.whole = low, high, whole = *np.zeros((2, self.size)), np.zeros(self.size, bool)
        next_columns = {True: 0, False: count}
        for route, leaf in found:
            start = next_columns[is_box := isinstance(leaf, spaces.Box)]
            next_columns[is_box] += size_of(leaf)
            self.parts.append(ActionPart(route, leaf, columns := slice(start, next_columns[is_box])))
            low[columns], high[columns] = bounds_of(leaf)
            whole[columns] = is_box and np.dtype(leaf.dtype).kind != "f"
        self.choices: list[int] = (high - low + 1)[count:].astype(int).tolist()
        self.first_choices = np.cumsum([0, *self.choices])[:-1]

        has_low = low > -WIDEST_BOUND
        has_high = high < WIDEST_BOUND
        self.bounded: list[bool] = (has_low & has_high)[:count].tolist()
        # A missing bound is replaced by one at unit scale; the policy is free to go past it.
        least = np.where(has_low, low, np.where(has_high, np.minimum(high - 2, -1), -1))
        most = np.where(has_high, high, np.maximum(least + 2, 1))
        self.centre = (most + least) / 2
        self.radius = (most - least) / 2
        self.centre[count:] = low[count:]
        self.radius[count:] = 1
        self.rounds = bool(whole.any())
        self.scaling = tuple(map(one_if_alike, (self.centre, self.radius, low, high)))

    @property
    def options(self) -> tuple[np.ndarray, np.ndarray]:
        """For each option of each choice, the column of that choice, and its value there."""
        choices, options = options_of(self.choices)
        return choices + self.continuous, options

    @property
    def origin(self) -> list[float]:
        """For each continuous value, where the environment's zero lies, or the bound that is nearest to it."""
        return (-self.centre / np.maximum(self.radius, 1e-300)).clip(-1, 1)[: self.continuous].tolist()

    @property
    def kind(self) -> str:
        return "mixed" if self.continuous and self.choices else "continuous" if self.continuous else "discrete"

    def sample(self, random: np.random.Generator, count: int, masks: np.ndarray | None = None) -> np.ndarray:
        """Uniformly random legal actions, ready to decode."""
        continuous, choices = np.split(random.random((count, self.size)), [self.continuous], axis=1)
        choices = np.floor(choices * self.choices)
        if masks is not None:
            draws = np.split(random.random(masks.shape) + masks, self.first_choices[1:], axis=1)
            choices = np.stack([draw.argmax(1) for draw in draws], 1)
        return np.concatenate([2 * continuous - 1, choices], 1)

    def to_units(self, actions: np.ndarray) -> np.ndarray:
        """From a policy's actions [B, size] to the environment's own units, certain to lie inside the space."""
        if not math.isfinite(actions.sum()):
            actions = np.nan_to_num(actions, posinf=0, neginf=0)
        centre, radius, low, high = self.scaling
        values = centre + radius * actions
        if self.rounds:
            values = np.where(self.whole, values.round(), values)
        return np.minimum(np.maximum(values, low), high) if self.continuous else values

    def from_units(self, values: np.ndarray) -> np.ndarray:
        return ((values[:, : self.size] - self.centre) / np.maximum(self.radius, np.finfo(float).tiny)).astype(
            np.float32
        )

    def allowed(self, values: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """For each row of values in the environment's units, whether its mask allows all of its choices."""
        chosen = (values[:, : self.size] - self.centre)[:, self.continuous :].astype(int) + self.first_choices
        return np.asarray(np.take_along_axis(masks, chosen, 1).all(1))

    def typed_parts(self, values: np.ndarray) -> list[np.ndarray]:
        """For each leaf, a new array [B, ...] of its own type."""
        return [
            values[:, part.columns].astype(part.leaf.dtype).reshape(-1, *part.leaf.shape or ()) for part in self.parts
        ]

    def split(self, values: np.ndarray) -> list[Any]:
        """One action of the environment's own space for each row."""
        parts = self.typed_parts(values)
        if isinstance(self.space, spaces.Discrete):
            return parts[0].tolist()
        if isinstance(self.space, Leaf) and self.space.shape:
            return list(parts[0])
        return [nest(self.space, (part[row, ...] for part in parts)) for row in range(len(values))]

    def batch(self, values: np.ndarray) -> Any:
        """For a batched simulator: arrays with a row for each copy, in the space's nesting."""
        return nest(self.space, iter(self.typed_parts(values)), batched=True)

    def join(self, actions: Any, count: int = 1) -> np.ndarray:
        """The inverse of `batch`. One action counts as a batch of one."""
        values = np.empty((count, self.size))
        for part in self.parts:
            values[:, part.columns] = np.reshape(pick(actions, part.route), (count, -1))
        return values

    def decode(self, actions: np.ndarray) -> list[Any]:
        return self.split(self.to_units(actions))


def nest(space: spaces.Space, values: Iterator[np.ndarray], batched: bool = False) -> Any:
    """One array for each leaf, put into the space's nesting."""
    if isinstance(space, spaces.Discrete) and not batched:
        return int(next(values))
    if isinstance(space, spaces.Dict):
        return {key: nest(child, values, batched) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(child, values, batched) for child in space)
    return next(values)
