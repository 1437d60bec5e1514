"""From observations to the flat vectors that a policy reads."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from hogwild.config.schema import Config
from hogwild.envs.spaces.images import ImageFormat
from hogwild.envs.spaces.parts import (
    LARGEST_VALUE,
    MASK,
    Leaf,
    Route,
    categories,
    is_image,
    is_planes,
    leaves,
    options_of,
    pick,
    route_name,
    shape_of,
    size_of,
)
from hogwild.errors import UsageError


class ObservationPart(NamedTuple):
    route: Route
    leaf: Leaf
    columns: slice
    image: ImageFormat | None
    one_hot: tuple[np.ndarray, np.ndarray] | None
    """For each column, the element that it stands for, and the value of that element which sets it."""
    gains: np.ndarray | float
    """What each of those columns reads when it is set."""

    @property
    def is_measurement(self) -> bool:
        return isinstance(self.leaf, spaces.Box) and not self.image

    def arranged(self, batch: np.ndarray) -> np.ndarray:
        """For a batch that lacks the space's shape. Sides of 1, flat values and moved channels are all understood."""
        shape = shape_of(self.leaf)
        # Stable-Baselines3 moves an image's channels to the front, and cameras put them last.
        if self.image and batch.ndim == 4:
            moved = np.moveaxis(batch, 1, 3) if self.image.channels_last else np.moveaxis(batch, 3, 1)
            batch = moved if moved.shape[1:] == self.image.source_shape else batch
        given, wanted = ([side for side in sides if side != 1] for sides in (batch.shape[1:], shape))
        if given not in (wanted, [size_of(self.leaf)]):
            raise UsageError(f"An observation has shape {batch.shape[1:]}, but its space has {shape}.")
        return batch


class ObservationCodec:
    """Lays observations out as [measurements | one-hot and binary values | images].

    Only the first `measured` columns are standardised; the others already lie in [0, 1].
    """

    def __init__(self, space: spaces.Space, config: Config) -> None:
        env = config.env
        facts = config.facts
        found = dict(leaves(space, "observation space"))
        planes = {route for route, leaf in found.items() if facts.reads_planes and is_planes(leaf)}
        images = planes | {route for route, leaf in found.items() if is_image(leaf)}
        self.space = space
        self.routes = list(found)
        """The routes are in the space's own order."""
        self.parts: list[ObservationPart] = []
        self.size = self.measured = self.vector_size = 0
        for route in sorted(found, key=lambda route: (route in images, not isinstance(found[route], spaces.Box))):
            leaf: Any = found[route]
            image = None
            one_hot = None
            width = size_of(leaf)
            gains = 1.0
            if route in images:
                peak = facts.image_peaks.get(route_name("observation", route))
                image = ImageFormat(leaf, env.grayscale, env.resize, peak, route in planes)
                width = math.prod(image.shape)
            elif isinstance(leaf, spaces.Box):
                self.measured += width
            elif not isinstance(leaf, spaces.MultiBinary):
                counts, starts = categories(leaf)
                elements, options = options_of(counts)
                one_hot = (elements, options + starts[elements])
                width = len(options)
                # One input in hundreds would barely move a layer whose weights expect them all.
                gains = np.maximum(np.sqrt(counts[elements]) / 2, 1) if env.scale_one_hot else 1
            self.parts.append(ObservationPart(route, leaf, slice(self.size, self.size + width), image, one_hot, gains))
            self.size += width
            self.vector_size += 0 if image else width
        if not self.size:
            raise UsageError("The observation space is empty. Give it at least one value.")

        self.dtype = np.float32 if images and not self.measured else np.float64
        """A measurement needs 64 bits, since a small signal on a large offset would vanish in 32."""
        self.strict = True
        """Whether a choice outside its space is refused. Otherwise none of its one-hot columns is set."""
        self.mask = next((part.columns for part in self.parts if facts.mask_source and part.route == (MASK,)), None)
        """The columns of the action mask."""
        by_pixel = env.normalize_images and not self.vector_size
        self.scales_images = bool(images and env.scale_images and not (by_pixel or env.keep_obs))
        """Whether each image is standardised as a whole. All columns then have statistics."""
        self.measured = self.size if by_pixel or self.scales_images else self.measured

    def name(self, part: ObservationPart) -> str:
        return route_name(str(part.route[0]), part.route[1:]) if self.mask else route_name("observation", part.route)

    def encode(self, observations: Sequence[Any] | np.ndarray) -> np.ndarray:
        """[B, size]. Every unusable value becomes NaN."""
        try:
            batches = [
                np.asarray([pick(item, part.route) for item in observations] if part.route else observations)
                for part in self.parts
            ]
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(f"An observation does not match the observation space: {error!r:.200}.") from None
        return self._encode(batches, len(observations))

    def encode_batch(self, observations: Any) -> np.ndarray:
        """The same, for arrays with a row for each copy, in the space's nesting."""
        batches = [pick(observations, part.route) for part in self.parts]
        return self._encode(batches, len(batches[0]))

    def _one_hot(self, part: ObservationPart, choices: np.ndarray) -> np.ndarray:
        assert part.one_hot
        elements, values = part.one_hot
        hot = choices[:, elements] == values
        if np.count_nonzero(hot) < choices.size:
            if self.strict and np.count_nonzero(hot) < np.isfinite(choices).sum():
                unknown = choices[hot.sum(1) < np.isfinite(choices).sum(1)][0]
                raise UsageError(f"An observation lies outside its space {part.leaf}: {unknown}.")
            hot = np.where(np.isfinite(choices)[:, elements], hot, np.nan)
        return hot * part.gains

    def _encode(self, batches: list[np.ndarray], count: int) -> np.ndarray:
        encoded = np.empty((count, self.size), self.dtype)
        for part, batch in zip(self.parts, batches, strict=True):
            if batch.shape[1:] != part.leaf.shape:
                batch = part.arranged(batch)
            flat = (part.image.convert(batch) if part.image else batch).reshape(count, -1)
            encoded[:, part.columns] = self._one_hot(part, flat) if part.one_hot else flat
        only_whole_numbers = all(batch.dtype.kind in "biu" for batch in batches)
        if not (only_whole_numbers or np.abs(encoded).max() <= LARGEST_VALUE):
            encoded[~(np.abs(encoded) <= LARGEST_VALUE)] = np.nan
        return encoded
