"""What it takes to declare a setting and its flag. The schema uses this, and so does each extension."""

import copy
import functools
import importlib
import inspect
import re
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType, UnionType
from typing import Annotated, Any, Literal, Union, dataclass_transform, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter

# Of anything that nests: settings, spaces, layers, and the objects that a user's code reaches.
MAX_DEPTH = 32


def between(low: float, high: float) -> Any:
    return Field(ge=low, le=high)


Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, between(0, 1)]
Decay = Annotated[float, Field(ge=0, lt=1)]
Frames = Annotated[int, between(1, 10**15)]
Width = Annotated[int, between(1, 65_536)]
Widths = Annotated[list[Width], Field(max_length=MAX_DEPTH)]
Episodes = Annotated[int, between(1, 100_000)]
Copies = Annotated[int, between(1, 16_777_216)]
Name = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
"""Of a file, or of the user's code."""


@dataclass_transform()
def section(kind: Any) -> Any:
    """Makes a group of settings a dataclass, in which each instance has its own copy of a default."""
    for name in kind.__annotations__:
        setattr(kind, name, field(default_factory=functools.partial(copy.deepcopy, getattr(kind, name))))
    return dataclass(kind)


class Declared:
    """One setting. Its annotation gives its type and range, and the docstring under it gives its meaning."""

    def __init__(self, owner: type, name: str) -> None:
        self.owner = owner
        self.name = name
        self.annotation = owner.__annotations__[name]
        self.type = _types(owner)[name]
        self.default = owner.__dataclass_fields__[name].default_factory()  # type: ignore[attr-defined]
        kind = get_args(self.type)[0] if get_origin(self.type) in (Union, UnionType) else self.type
        self.choices = get_args(kind) if get_origin(kind) is Literal else ()
        if self.choices:
            self.type = str if kind is self.type else str | None

    @functools.cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.annotation, config=ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False))

    @property
    def meaning(self) -> str:
        return re.findall(rf'(?s)\n    {self.name}: .*?"""(.*?)\.?"""', inspect.getsource(self.owner))[0]


_types = functools.cache(get_type_hints)


@functools.cache
def extension_modules() -> list[ModuleType]:
    """Each folder under extensions/ declares its `Settings`. Its extension.py is only imported if they ask for it."""
    folders = sorted(path.parent.name for path in Path(__file__).parents[1].glob("extensions/*/__init__.py"))
    return [importlib.import_module(f"hogwild.extensions.{name}") for name in folders]
