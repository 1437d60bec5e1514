"""Translates between Gymnasium spaces and the flat vectors that a policy reads and writes."""

from hogwild.envs.spaces.actions import ActionCodec
from hogwild.envs.spaces.observations import ObservationCodec, ObservationPart
from hogwild.envs.spaces.parts import (
    LARGEST_VALUE,
    MASK,
    Leaf,
    PolicySpec,
    Route,
    check_size,
    has_images,
    is_image,
    leaves,
    pick,
    shape_of,
    size_of,
)

__all__ = [
    "LARGEST_VALUE",
    "MASK",
    "ActionCodec",
    "Leaf",
    "ObservationCodec",
    "ObservationPart",
    "PolicySpec",
    "Route",
    "check_size",
    "has_images",
    "is_image",
    "leaves",
    "pick",
    "shape_of",
    "size_of",
]
