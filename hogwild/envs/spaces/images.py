"""Brings an image to the form that a policy reads."""

import functools
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.spaces.parts import has_channels_last

LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)


def _area_weights(old: int, new: int) -> np.ndarray:
    """[new, old] weights that shrink an axis by averaging the pixels under each new one."""
    edges = np.linspace(0, old, new + 1)[:, None]
    overlap = np.minimum(edges[1:], np.arange(1, old + 1)) - np.maximum(edges[:-1], np.arange(old))
    return (overlap.clip(0) * new / old).astype(np.float32)


class ImageFormat:
    """Brings one image to [C, H, W] in [0, 1], optionally grey and smaller."""

    def __init__(self, leaf: spaces.Box, grayscale: bool, longest_side: int, peak: float | None, planes: bool) -> None:
        self.planes = planes
        self.channels_last = len(leaf.shape) == 2 or leaf.shape[2] <= 4 or (planes and has_channels_last(leaf))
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

    @functools.cached_property
    def _sparse_weights(self) -> tuple[Any, Any]:
        from scipy.sparse import csr_array  # which is slow to import, and seldom needed

        return csr_array(self.rows), csr_array(self.columns.T)

    def _shrink(self, image: np.ndarray) -> np.ndarray:
        """From [H, W, C] to [C * h, w]. Nearly all weights are 0, so sparse products are several times as fast."""
        rows, columns = self._sparse_weights
        height, width, _ = image.shape
        return (columns @ (rows @ image.reshape(height, -1)).T.reshape(width, -1)).T

    def convert(self, batch: np.ndarray) -> np.ndarray:
        """Frames keep their own type, which is mostly bytes, until they are small."""
        images = batch.reshape(-1, *self.source_shape)
        if self.shrinks:
            images = np.array([*map(self._shrink, images if self.channels_last else np.moveaxis(images, 1, 3))])
        elif self.channels_last:
            images = np.moveaxis(images, 3, 1)
        planes = images.astype(np.float32, order="C").reshape(len(images), -1, self.shape[1] * self.shape[2])
        return ((LUMINANCE @ planes if self.gray else planes).reshape(-1, *self.shape) - self.low) / self.span
