"""An environment that is made anew for each episode, with some of its arguments drawn at random."""

import copy
import math
import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild.config.values import parse_env_kwargs, read_typed, split_values
from hogwild.envs.batch import close_env
from hogwild.envs.masks import attribute
from hogwild.errors import UnusableEnvironment, UsageError

MAX_ARGUMENTS = 8
MAX_VALUES = 100
RANGE_POINTS = 5


@dataclass(frozen=True)
class Variation:
    name: str
    values: tuple[Any, ...]
    is_range: bool
    """Whether `values` are the two ends of a range, and not a list."""
    whole: bool = False
    """Whether the range holds only whole numbers."""

    @classmethod
    def parse(cls, text: str, whole_arguments: Container[str] = ()) -> "Variation":
        name, _, given = (part.strip() for part in text.partition("="))
        complaint = UsageError(f"--vary takes name=low..high or name=a,b,c, not {text!r}.")
        if not (re.fullmatch(r"[^\W\d][\w.\[\]]*", name) and given):
            raise complaint
        ends = [read_typed(name, end, float) for end in given.split("..")]
        if len(ends) > 1 and any(isinstance(end, float) for end in ends):
            if (
                len(ends) > 2
                or "..." in given
                or not all(isinstance(end, float) and math.isfinite(end) for end in ends)
            ):
                raise complaint
            typed_whole = all(end.is_integer() for end in ends) and not re.search(r"[.,]", given.replace("..", ""))
            return cls(name, tuple(sorted(ends)), is_range=True, whole=typed_whole and name in whole_arguments)
        items = given.split(";") if ";" in given else split_values(given)
        if len(items) == 1 and given[0] + given[-1] in ("[]", "()"):
            items = split_values(given[1:-1])
        if len(items) > MAX_VALUES:
            raise UsageError(
                f"--vary lists {len(items):,} values of {name}, and the most is {MAX_VALUES}. Use a range."
            )
        values = [parse_env_kwargs([f"x={item.strip()}"])["x"] for item in items if item.strip()]
        if not values:
            raise complaint
        return cls(name, tuple(values), False)

    @property
    def points(self) -> list[Any]:
        """Those that a table shows."""
        if not self.is_range:
            return list(self.values)
        points = np.linspace(self.values[0], self.values[1], RANGE_POINTS).tolist()
        return sorted(set(map(round, points))) if self.whole else [float(f"{point:.12g}") for point in points]

    @property
    def middle(self) -> Any:
        return self.points[len(self.points) // 2]

    def draw(self, random: np.random.Generator) -> Any:
        if self.whole:
            return int(random.integers(self.points[0], self.points[-1], endpoint=True))
        return float(random.uniform(*self.values)) if self.is_range else self.values[random.integers(len(self.values))]


def as_variations(given: str | Sequence[str] | Mapping[str, Any]) -> list[str]:
    """As the flag takes them. In a mapping from Python, a pair in a tuple is a range, and a list is a list."""
    if not isinstance(given, Mapping):
        return [given] if isinstance(given, str) else list(given)
    marks = {name: ".." if type(values) is tuple and len(values) == 2 else "," for name, values in given.items()}
    return [
        f"{name}={item if isinstance(item, str) else marks[name].join(map(str, item))}" for name, item in given.items()
    ]


def read_variations(texts: Sequence[str], whole_arguments: Container[str] = ()) -> list[Variation]:
    if len(texts) > MAX_ARGUMENTS:
        raise UsageError(f"--vary names {len(texts):,} arguments, and the most is {MAX_ARGUMENTS}.")
    return list({item.name: item for item in (Variation.parse(text, whole_arguments) for text in texts)}.values())


class Varied:
    """`make` is given the arguments. A seed decides them too, so episodes on the same seed stay paired."""

    def __init__(self, make: Callable[[dict[str, Any]], Any], variations: Sequence[Variation]) -> None:
        self.make = make
        self.variations = variations
        self.random = np.random.default_rng(0)
        self.current = make({item.name: item.middle for item in variations})
        self.calls_to_repeat: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = []
        """What callbacks have asked of it, which each new one is asked again."""

    def _spaces(self) -> tuple[Any, Any]:
        seen, actions = (getattr(self.current, name, None) for name in ("observation_space", "action_space"))
        return getattr(seen, "shape", None), None if callable(actions) else actions

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.random = self.random if seed is None else np.random.default_rng([seed, 2])
        drawn = {item.name: item.draw(self.random) for item in self.variations}
        spaces = self._spaces()
        self.close()
        self.current = self.make(drawn)
        if self._spaces() != spaces:
            raise UnusableEnvironment(f"With {drawn}, the environment has other spaces. --vary needs them to stay.")
        for name, arguments, keywords in copy.deepcopy(self.calls_to_repeat):
            attribute(self.current, name)(*arguments, **keywords)
        return self.current.reset(seed=int(self.random.integers(2**31)) if seed is None else seed)

    def close(self) -> None:
        close_env(self.current)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.current, name)
