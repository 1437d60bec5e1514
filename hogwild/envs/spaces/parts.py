"""The parts of a nested space: finding them, and their kinds and sizes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.config.declaring import MAX_DEPTH
from hogwild.errors import UsageError

# Squares of anything larger could overflow the statistics, so it is treated like infinity.
LARGEST_VALUE = 1e30
# Bounds this wide stand for "no bound": scaling actions to them would make every action absurd.
WIDEST_BOUND = 1e9
# The share by which a value may be off for having been held in 32 bits.
ROUNDING = 1e-6
SMALLEST_IMAGE_SIDE = 8
# Counting each choice of a discrete space as one. A 4K colour image just fits.
MAX_SPACE_VALUES = 25_000_000
MASK = "action_mask"

Leaf = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
Route = tuple[str | int, ...]


@dataclass
class PolicySpec:
    """The agents that one policy controls, and the spaces that they have in common."""

    agents: list[str]
    observation_space: spaces.Space
    action_space: spaces.Space


def leaves(space: Any, role: str = "space", route: Route = ()) -> Iterator[tuple[Route, Leaf]]:
    if len(route) > MAX_DEPTH:
        raise UsageError(f"The {role} is nested more deeply than the limit of {MAX_DEPTH} levels.")
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(child, role, (*route, key))
    elif isinstance(space, Leaf):
        yield route, space
    elif type(space).__module__.startswith("gym."):
        raise UsageError(f"The {role} comes from the old gym package. Use `import gymnasium as gym` instead.")
    else:
        place = "".join(f"[{key!r}]" for key in route)
        raise UsageError(
            f"The {role}{place} is {type(space).__name__}, which is not supported. Wrap the environment so that "
            "it uses Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them."
        )


def pick(value: Any, route: Route) -> Any:
    for key in route:
        value = value[key]
    return value


def shape_of(leaf: Leaf) -> tuple[int, ...]:
    return tuple(int(side) for side in leaf.shape or ())


def size_of(leaf: Leaf) -> int:
    return math.prod(leaf.shape or ())


def categories(leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
    """The number of choices and the first choice, for each element of a discrete space."""
    if isinstance(leaf, spaces.Discrete):
        return np.array([leaf.n], np.int64), np.array([leaf.start], np.int64)
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.nvec.ravel().astype(np.int64), leaf.start.ravel().astype(np.int64)
    return np.full(size_of(leaf), 2), np.zeros(size_of(leaf), np.int64)


def bounds_of(leaf: Leaf) -> np.ndarray:
    """[2, size]: the lowest and the highest of each element, within what counts as a number."""
    if isinstance(leaf, spaces.Box):
        return np.array([leaf.low.ravel(), leaf.high.ravel()], float).clip(-LARGEST_VALUE, LARGEST_VALUE)
    counts, starts = categories(leaf)
    return np.array([starts, starts + counts - 1], float)


def options_of(counts: Any) -> tuple[np.ndarray, np.ndarray]:
    """For each one-hot column of some choices, the choice that it belongs to, and the option that sets it."""
    choices = np.repeat(np.arange(len(counts)), counts)
    return choices, np.arange(len(choices)) - choices.searchsorted(choices)


def check_size(space: spaces.Space, role: str) -> None:
    """Refuse a space that is too large, before anything of its size is made."""
    found = [leaf for _, leaf in leaves(space, role)]
    size = sum(map(size_of, found))
    if size <= MAX_SPACE_VALUES:
        choices = [leaf for leaf in found if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)]
        size += sum(int(categories(leaf)[0].sum(dtype=float)) - size_of(leaf) for leaf in choices)
    if size > MAX_SPACE_VALUES:
        raise UsageError(f"The {role} has {size:,} values, and the limit is {MAX_SPACE_VALUES:,}. Use fewer.")


def is_image(leaf: Leaf) -> bool:
    """Bounded [H, W, C] or [C, H, W] arrays of up to four channels, and [H, W] or [C, H, W] arrays of bytes."""
    if not isinstance(leaf, spaces.Box) or len(leaf.shape) not in (2, 3):
        return False
    sides = leaf.shape
    is_bytes = leaf.dtype == np.uint8
    if len(sides) == 2:
        return is_bytes and min(sides) >= SMALLEST_IMAGE_SIDE
    channels, *plane = (sides[2], *sides[:2]) if sides[2] <= 4 else sides
    bounded = -WIDEST_BOUND < float(leaf.low.min()) < float(leaf.high.max()) < WIDEST_BOUND
    return bounded and min(plane) >= SMALLEST_IMAGE_SIDE and (channels <= 4 or is_bytes)


def is_planes(leaf: Leaf) -> bool:
    """An image of zeros and ones, with a channel for each of any number of kinds of thing."""
    if not isinstance(leaf, spaces.Box) or len(leaf.shape) != 3 or leaf.low.dtype.kind == "f":
        return False
    sides = leaf.shape[:2] if has_channels_last(leaf) else leaf.shape[1:]
    return min(sides) >= SMALLEST_IMAGE_SIDE and (leaf.low.min(), leaf.high.max()) == (0, 1)


def has_channels_last(leaf: spaces.Box) -> bool:
    """Of planes."""
    return leaf.shape[0] == leaf.shape[1] or leaf.shape[2] < min(leaf.shape[:2])


def has_images(space: spaces.Space) -> bool:
    return any(is_image(leaf) or is_planes(leaf) for _, leaf in leaves(space))


def route_name(root: str, route: Route) -> str:
    return ".".join(map(str, (root, *route)))


def one_if_alike(values: Any) -> Any:
    """NumPy applies one number to a batch far faster than a short row of them."""
    return values[:1] if np.ndim(values) and (np.asarray(values) == np.asarray(values)[:1]).all() else values
