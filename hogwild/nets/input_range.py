"""The inputs that a policy has met in training, and the status of a decision on any others."""

import numpy as np

from hogwild.envs.spaces import LARGEST_VALUE, ObservationCodec
from hogwild.nets.normalizer import Moments

STATUSES = ("ok", "out_of_range", "bad_input")
OK, OUT_OF_RANGE, BAD_INPUT = range(3)
NO_RANGE = "This model has no range of inputs, since an earlier release trained it."
# The range reaches this share of its width past what was met, since ordinary play now and then sets a new record.
MARGIN, ROUNDING = 0.05, 1e-6


class InputRange:
    """Of encoded observations. Only measurements have one: images and choices are always in range."""

    def __init__(self, moments: Moments, codec: ObservationCodec) -> None:
        self.known = moments.has_extremes
        self.low, self.high = np.full(codec.size, -LARGEST_VALUE), np.full(codec.size, LARGEST_VALUE)
        for columns in (part.columns for part in codec.parts if part.is_measurement and self.known):
            low, high = moments.extremes[:, columns]
            margin = MARGIN * (high - low) + ROUNDING * np.maximum(-low, high)
            # As a C header holds them, so that all formats draw the line in one place.
            self.low[columns], self.high[columns] = np.array([low - margin, high + margin], np.float32)

    def outside(self, encoded: np.ndarray) -> np.ndarray:
        return (encoded < self.low) | (encoded > self.high)

    def statuses(self, encoded: np.ndarray) -> np.ndarray:
        """One for each row. Encoding has made every unusable value NaN."""
        return np.where(np.isnan(encoded).any(1), BAD_INPUT, self.outside(encoded).any(1))
