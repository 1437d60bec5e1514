"""Translates between Gymnasium spaces and the flat vectors that a policy reads and writes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from hogwild.config.schema import EnvConfig
from hogwild.errors import UsageError

# Squares of anything larger could overflow the statistics, so it is treated like infinity.
LARGEST_VALUE = 1e30
# Bounds this wide stand for "no bound": scaling actions to them would make every action absurd.
WIDEST_BOUND = 1e9
SMALLEST_IMAGE_SIDE = 8
# Counting each choice of a discrete space as one. A 4K colour image just fits.
MAX_SPACE_VALUES = 25_000_000
MAX_SPACE_DEPTH = 32
# An image whose values all lie in the lowest eighth of their range holds codes, not brightness.
CODES_SHARE = 1 / 8
MASK = "action_mask"
LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)

Leaf = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
Route = tuple[str | int, ...]


@dataclass
class PolicySpec:
    """The agents that one policy controls, and the spaces that they have in common."""

    agents: list[str]
    observation_space: spaces.Space
    action_space: spaces.Space


def leaves(space: Any, role: str = "space", route: Route = ()) -> Iterator[tuple[Route, Leaf]]:
    if len(route) > MAX_SPACE_DEPTH:
        raise UsageError(f"The {role} is nested more deeply than the limit of {MAX_SPACE_DEPTH} levels.")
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


def check_size(space: spaces.Space, role: str) -> None:
    """Refuse a space that is too large, before anything of its size is made."""
    found = [leaf for _, leaf in leaves(space, role)]
    if (size := sum(map(size_of, found))) <= MAX_SPACE_VALUES:
        choices = [leaf for leaf in found if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)]
        size += sum(int(categories(leaf)[0].sum(dtype=float)) - size_of(leaf) for leaf in choices)
    if size > MAX_SPACE_VALUES:
        raise UsageError(f"The {role} has {size:,} values, and the limit is {MAX_SPACE_VALUES:,}. Use fewer.")


def is_image(leaf: Leaf) -> bool:
    """Bounded [H, W, C] or [C, H, W] arrays of up to four channels, and [H, W] or [C, H, W] arrays of bytes."""
    if not isinstance(leaf, spaces.Box) or len(leaf.shape) not in (2, 3):
        return False
    sides, is_bytes = leaf.shape, leaf.dtype == np.uint8
    if len(sides) == 2:
        return is_bytes and min(sides) >= SMALLEST_IMAGE_SIDE
    channels, *plane = (sides[2], *sides[:2]) if sides[2] <= 4 else sides
    bounded = -WIDEST_BOUND < float(leaf.low.min()) < float(leaf.high.max()) < WIDEST_BOUND
    return bounded and min(plane) >= SMALLEST_IMAGE_SIDE and (channels <= 4 or is_bytes)


def has_images(space: spaces.Space) -> bool:
    return any(is_image(leaf) for _, leaf in leaves(space))


def route_name(root: str, route: Route) -> str:
    return ".".join(map(str, (root, *route)))


def code_peaks(space: spaces.Space, observations: list[Any]) -> dict[str, float]:
    """The highest value seen in each image that holds only small codes, as a grid world's does."""
    peaks = {}
    for route, leaf in leaves(space):
        if isinstance(leaf, spaces.Box) and is_image(leaf) and observations:
            low, peak = float(leaf.low.min()), max(float(np.max(pick(item, route))) for item in observations)
            if 0 < peak - low <= CODES_SHARE * (float(leaf.high.max()) - low):
                peaks[route_name("observation", route)] = peak
    return peaks


def _area_weights(old: int, new: int) -> np.ndarray:
    """[new, old] weights that shrink an axis by averaging the pixels under each new one."""
    edges = np.linspace(0, old, new + 1)[:, None]
    overlap = np.minimum(edges[1:], np.arange(1, old + 1)) - np.maximum(edges[:-1], np.arange(old))
    return (overlap.clip(0) * new / old).astype(np.float32)


class ImageFormat:
    """Brings one image to [C, H, W] in [0, 1], optionally grey and smaller."""

    def __init__(self, leaf: spaces.Box, grayscale: bool, longest_side: int, peak: float | None = None) -> None:
        self.channels_last = len(leaf.shape) == 2 or leaf.shape[2] <= 4
        self.source_shape = (*leaf.shape, 1)[:3]
        channels, height, width = np.roll(self.source_shape, 1) if self.channels_last else self.source_shape
        self.gray = grayscale and channels == 3
        self.shape = (1 if self.gray else int(channels), min(int(height), longest_side), min(int(width), longest_side))
        self.shrinks = self.shape[1:] != (height, width)
        self.rows = _area_weights(height, self.shape[1])
        self.columns = _area_weights(width, self.shape[2]).T.copy()
        self.low = float(leaf.low.min())
        self.declared_span = float(leaf.high.max()) - self.low or 1.0
        self.span = self.declared_span if peak is None else peak - self.low or 1.0

    def convert(self, batch: np.ndarray) -> np.ndarray:
        if batch.shape[1:] != self.source_shape and batch.ndim == 4:
            # Stable-Baselines3 moves an image's channels to the front, and cameras put them last.
            moved = np.moveaxis(batch, 1, 3) if self.channels_last else np.moveaxis(batch, 3, 1)
            batch = moved if moved.shape[1:] == self.source_shape else batch
        images = batch.reshape(-1, *self.source_shape).astype(np.float32)
        if self.gray:
            images = images if self.channels_last else np.ascontiguousarray(images.transpose(0, 2, 3, 1))
            images = (images @ LUMINANCE)[:, None]
        elif self.channels_last:
            images = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
        if self.shrinks:
            images = self.rows @ images @ self.columns
        return (images - self.low) / self.span


class ObservationPart(NamedTuple):
    route: Route
    leaf: Leaf
    columns: slice
    image: ImageFormat | None
    one_hot_offsets: np.ndarray | None
    one_hot: tuple[np.ndarray, np.ndarray] | None = None
    """For each column, the element that it stands for, and the value of that element which sets it."""
    gains: np.ndarray | None = None
    """What each of those columns reads when it is set, if not 1."""

    def encode(self, batch: np.ndarray) -> np.ndarray:
        flat = (self.image.convert(batch) if self.image else batch).reshape(batch.shape[0], -1)
        if self.one_hot is None:
            return flat
        elements, values = self.one_hot
        hot = flat.astype(np.int64)[:, elements] == values
        return hot if self.gains is None else hot * self.gains


class ObservationCodec:
    """Lays observations out as [measurements | one-hot and binary values | images].

    Only the first `measured` columns are standardised; the others already lie in [0, 1].
    """

    def __init__(
        self, space: spaces.Space, grayscale: bool, longest_side: int, peaks: dict[str, float] | None = None
    ) -> None:
        self.space = space
        self.parts: list[ObservationPart] = []
        self.size = self.measured = self.vector_size = 0
        self.mask: slice | None = None
        """The columns of the action mask."""
        self.scales_images = False
        """Whether each image is standardised as a whole. All columns then have statistics."""
        found = list(leaves(space, "observation space"))
        for route, leaf in sorted(found, key=lambda item: (is_image(item[1]), not isinstance(item[1], spaces.Box))):
            image, offsets, one_hot, width = None, None, None, size_of(leaf)
            if isinstance(leaf, spaces.Box) and is_image(leaf):
                image = ImageFormat(leaf, grayscale, longest_side, (peaks or {}).get(route_name("observation", route)))
                width = int(np.prod(image.shape))
            elif isinstance(leaf, spaces.Box):
                self.measured += width
            elif not isinstance(leaf, spaces.MultiBinary):
                counts, starts = categories(leaf)
                offsets, width = np.cumsum(counts) - counts, int(counts.sum())
                one_hot = (
                    np.repeat(np.arange(len(counts)), counts),
                    np.arange(width) + np.repeat(starts - offsets, counts),
                )
            self.parts.append(
                ObservationPart(route, leaf, slice(self.size, self.size + width), image, offsets, one_hot)
            )
            self.size += width
            self.vector_size += 0 if image else width
        if not self.size:
            raise UsageError("The observation space is empty. Give it at least one value.")

    @classmethod
    def configured(cls, space: spaces.Space, config: EnvConfig) -> "ObservationCodec":
        codec = cls(space, config.grayscale, config.resize, config.image_peaks)
        for index, part in enumerate(codec.parts):
            if part.one_hot and config.scale_one_hot:
                # One input in hundreds would barely move a layer whose weights expect them all.
                gains = np.maximum(np.sqrt(categories(part.leaf)[0]) / 2, 1)[part.one_hot[0]]
                codec.parts[index] = part._replace(gains=gains)
        if config.mask_source:
            codec.mask = next((part.columns for part in codec.parts if part.route == (MASK,)), None)
        if config.normalize_images and not codec.vector_size:
            codec.measured = codec.size
        elif config.scale_images and codec.vector_size < codec.size and not config.keep_obs:
            codec.measured, codec.scales_images = codec.size, True
        return codec

    @property
    def whole(self) -> bool:
        """Whether every value is a whole number."""
        return all(np.issubdtype(part.leaf.dtype, np.integer) for part in self.parts)

    def name(self, part: ObservationPart) -> str:
        return route_name(str(part.route[0]), part.route[1:]) if self.mask else route_name("observation", part.route)

    def encode(self, observations: Sequence[Any] | np.ndarray) -> np.ndarray:
        """[B, size] in float64, since a small signal on a large offset would vanish in float32.

        Every unusable value becomes NaN.
        """
        count = len(observations)
        encoded = np.zeros((count, self.size))
        for part in self.parts:
            route, leaf = part.route, part.leaf
            batch = np.asarray([pick(item, route) for item in observations] if route else observations)
            if batch.size != count * size_of(leaf):
                raise UsageError(f"An observation has shape {batch.shape[1:]}, but its space has {shape_of(leaf)}.")
            if part.one_hot_offsets is None:
                encoded[:, part.columns] = part.encode(batch)
                continue
            counts, starts = categories(leaf)
            choices = batch.reshape(count, -1) - starts
            if (known := (choices >= 0) & (choices < counts)).all():
                encoded[:, part.columns] = part.encode(batch)
                continue
            if (~known & np.isfinite(choices)).any():
                raise UsageError(f"An observation lies outside its space {leaf}: {batch[~known.all(1)][0]}.")
            encoded[:, part.columns] = part.encode(np.where(known, choices, 0) + starts)
            rows, elements = np.nonzero(~known)
            encoded[rows, part.columns.start + part.one_hot_offsets[elements]] = np.nan
        if not np.abs(encoded).max() <= LARGEST_VALUE:
            encoded[~(np.abs(encoded) <= LARGEST_VALUE)] = np.nan
        return encoded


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
        return [_assemble(self.space, (part[row, ...] for part in parts)) for row in range(len(actions))]


def _assemble(space: spaces.Space, values: Iterator[np.ndarray]) -> Any:
    if isinstance(space, spaces.Box):
        return next(values)
    if isinstance(space, spaces.Discrete):
        return int(next(values))
    if isinstance(space, spaces.Dict):
        return {key: _assemble(child, values) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(child, values) for child in space)
    return next(values)
