"""The inputs that a policy has met in training, and the status of a decision on any others."""

import numpy as np

from hogwild.envs.spaces import LARGEST_VALUE, ObservationCodec, size_of
from hogwild.envs.spaces.parts import ROUNDING
from hogwild.nets.normalizer import Moments

STATUSES = ("ok", "out_of_range", "bad_input")
OK, OUT_OF_RANGE, BAD_INPUT = range(len(STATUSES))
NO_RANGE = "This model has no range of inputs, since an earlier release trained it."
# The range reaches this share of its width past what was met, since ordinary play now and then sets a new record.
MARGIN = 0.05
# A model that was trained on without a range has one again after this many samples.
ENOUGH_SAMPLES = 100_000


def has_range(moments: Moments) -> bool:
    return moments.ranged >= min(moments.count, ENOUGH_SAMPLES) and moments.ranged > 0


class InputRange:
    """Of encoded observations. Images and masks are always in range."""

    def __init__(self, moments: Moments, codec: ObservationCodec) -> None:
        self.known = has_range(moments)
        self.low = np.full(codec.size, -LARGEST_VALUE)
        self.high = np.full(codec.size, LARGEST_VALUE)
        self.gaps = np.array([[self.high, self.low]] * 2)
        """Below and above the usual values, the ends of the stretch that lies between those and the outliers."""
        self.met = np.zeros(codec.size)
        """1 for each choice that training met."""
        self.choices = 0
        for part in codec.parts:
            if part.one_hot:
                self.met[part.columns] = moments.ranges[1, 0, part.columns] < 0 if self.known else 1
                self.choices += size_of(part.leaf)
            elif self.known and not part.image and part.columns != codec.mask:
                self._add_range(part.columns, moments.ranges[..., part.columns])

    def _add_range(self, columns: slice, ranges: np.ndarray) -> None:
        lowest, low, next_above = ranges[0]
        highest, high, next_below = -ranges[1]
        margin = MARGIN * (high - low)
        margin = margin + ROUNDING * np.maximum(-low, high)
        # As a C header holds them, so that all formats draw the line in one place.
        self.low[columns], self.high[columns] = np.array([lowest - margin, highest + margin], np.float32)
        gaps = [next_below + margin, low - margin], [high + margin, next_above - margin]
        for side, (outlier, ends) in enumerate(zip((next_below, next_above), gaps, strict=True)):
            exists = np.abs(outlier) < LARGEST_VALUE
            self.gaps[side, :, columns] = np.where(exists, np.array(ends, np.float32), self.gaps[side, :, columns])

    def ends(self, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        return self.low[columns], self.high[columns]

    def statuses(self, encoded: np.ndarray) -> np.ndarray:
        """One for each row. Encoding has made every unusable value NaN."""
        in_gap = (encoded[:, None] >= self.gaps[:, 0]) & (encoded[:, None] <= self.gaps[:, 1])
        outside = ((encoded < self.low) | (encoded > self.high) | in_gap.any(1)).any(1)
        if self.choices:
            outside |= (encoded > 0) @ self.met < self.choices
        return np.where(np.isnan(encoded).any(1), BAD_INPUT, outside)
