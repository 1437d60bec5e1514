"""The few operations that NumPy and torch spell differently, so that the codecs are written once for both."""

from typing import Any

import numpy as np


class Arrays:
    """NumPy's spelling. An export subclasses it."""

    minimum: Any = np.minimum
    maximum: Any = np.maximum

    def constant(self, array: np.ndarray) -> Any:
        return array

    def cast(self, values: Any, dtype: Any) -> Any:
        return values.astype(dtype)

    def permute(self, values: Any, axes: tuple[int, ...]) -> Any:
        return np.ascontiguousarray(values.transpose(axes))


NUMPY = Arrays()
