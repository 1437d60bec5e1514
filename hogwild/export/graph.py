"""A list of simple operations on flat vectors, which C, NumPy and ONNX can all carry out."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hogwild.envs.spaces.parts import one_if_alike


class Vector(NamedTuple):
    """`size` values of the named input, state, constant or result, from `start`."""

    name: str
    size: int
    start: int = 0

    def part(self, start: int, size: int) -> "Vector":
        return Vector(self.name, size, self.start + start)


class Step(NamedTuple):
    operation: str
    result: Vector
    arguments: tuple[Any, ...]
    """Vectors, then whole numbers. In an operation on pairs of values, a vector of one value stands for all."""


class Graph:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.constants: dict[str, np.ndarray] = {}

    def constant(self, values: Any) -> Vector:
        """Only a NumPy array may have more than 32 bits."""
        array = np.ravel(values if isinstance(values, np.ndarray) else np.asarray(values).astype(np.float32))
        self.constants[name := f"k{len(self.constants)}"] = array
        return Vector(name, len(array))

    def do(self, operation: str, size: int, *arguments: Any) -> Vector:
        self.steps.append(Step(operation, result := Vector(f"v{len(self.steps)}", size), arguments))
        return result

    def each(self, operation: str, *arguments: Any) -> Vector:
        """An operation that works value by value. A constant whose values are all alike is stored once."""
        vectors = [item if isinstance(item, Vector) else self.constant(one_if_alike(item)) for item in arguments]
        return self.do(operation, max(vector.size for vector in vectors), *vectors)

    def join(self, parts: list[Vector]) -> Vector:
        return parts[0] if len(parts) == 1 else self.do("join", sum(part.size for part in parts), *parts)

    def linear(self, x: Vector, weight: Any, bias: Vector | None = None) -> Vector:
        """Applied to each run of the weight's inputs."""
        outputs, inputs = weight.shape
        constants = self.constant(weight), bias or self.constant([0] * outputs)
        return self.do("linear", x.size // inputs * outputs, x, *constants, outputs, inputs)

    def transpose(self, x: Vector, columns: int) -> Vector:
        return x if columns in (1, x.size) else self.do("transpose", x.size, x, columns)

    def one_hot(self, x: Vector, elements: np.ndarray, values: np.ndarray) -> Vector:
        """For each pair, whether that element has that value."""
        return self.each("equal", self.do("take", len(elements), x, self.constant(elements)), values)

    def keep_only(self, wanted: Iterable[Vector]) -> None:
        """Drops the steps and the constants that these do not need."""
        needed = {vector.name for vector in wanted}
        for step in reversed(self.steps):
            if step.result.name in needed:
                needed.update(item.name for item in step.arguments if isinstance(item, Vector))
        self.steps = [step for step in self.steps if step.result.name in needed]
        self.constants = {name: values for name, values in self.constants.items() if name in needed}
