"""What it takes to declare a setting and its flag. The schema uses this, and so does each extension."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import field
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple


class Rule(NamedTuple):
    wording: str
    holds: Callable[[Any], bool]
    choices: tuple[str, ...] = ()


def between(low: float, high: float) -> Rule:
    return Rule(f"between {low:,} and {high:,}", lambda value: low <= value <= high)


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(choices)}", lambda value: value in choices, choices)


# Of anything that nests: settings, spaces, layers, and the objects that a user's code reaches.
MAX_DEPTH = 32

POSITIVE = Rule("above 0", lambda value: value > 0)
NOT_NEGATIVE = Rule("0 or more", lambda value: value >= 0)
FRACTION = between(0, 1)
DECAY = Rule("at least 0 and below 1", lambda value: 0 <= value < 1)
FRAMES = between(1, 10**15)
WIDTH = between(1, 65_536)
EPISODES = between(1, 100_000)
COPIES = between(1, 16_777_216)
PATH = Rule("a path", lambda value: bool(value) and "\0" not in value)


def setting(default: Any, meaning: str, rule: Rule | None = None, **more: Any) -> Any:
    """Declare a key. A list's rule applies to each item, and no rule applies to null.

    A `flag` is its short name, and then any name for its value. An extension also gives the `key`.
    """
    metadata = {"meaning": meaning, "rule": rule} | more
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


@functools.cache
def extension_modules() -> list[ModuleType]:
    """Each folder under extensions/ declares its `Settings`. Its extension.py is only imported if they ask for it."""
    folders = sorted(path.parent.name for path in Path(__file__).parents[1].glob("extensions/*/__init__.py"))
    return [importlib.import_module(f"hogwild.extensions.{name}") for name in folders]
