"""What a log's columns and arrays mean, going by their names."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from hogwild.envs.spaces import leaves, size_of
from hogwild.errors import UsageError, suggestion
from hogwild.extensions.imitation import Settings
from hogwild.utils import MIB, format_bytes

MAX_BYTES = 128 * MIB
MAX_VALUES = MAX_BYTES // np.float64().nbytes
# The names that loggers and other libraries use, each also in the plural.
ROLES = {
    "observations": "observation obs state",
    "actions": "action act",
    "reward": "reward rew",
    "terminated": "terminated termination terminal isterminal term",
    "truncated": "truncated truncation timeout trunc",
    "done": "done isdone islast episodeend",
    "first": "episodestart isfirst",
    "episode": "episode episodeid episodeindex episodenumber ep",
}
CLOCKS = {"time", "t", "timestamp", "date", "datetime", "step", "timestep", "index", "row", "sample"}

Spaces = dict[str, spaces.Space]
"""Those of the observations and of the actions."""
Signals = dict[str, list[str]]
"""For each of those, the names that the environment gives its values, if it does."""


class Log(NamedTuple):
    values: dict[str, np.ndarray]
    """By role, as [rows, columns]."""
    place: Callable[[str, int, int], str]
    """Names a value, given its role, row and column."""


def width(space: spaces.Space) -> int:
    return sum(size_of(leaf) for _, leaf in leaves(space))


def check_size(name: object, size: int, values: float = 0) -> None:
    if size > MAX_BYTES or values > MAX_VALUES:
        raise UsageError(f"{name} is too large. A log may hold {format_bytes(MAX_BYTES)}, and {MAX_VALUES:,} values.")


def plain_name(name: object) -> str:
    """Without letter case, punctuation or a unit. An index in brackets stays."""
    return re.sub(r"[\W_]", "", re.sub(r",.*|\s*[(\[](?!\d+[)\]]).*", "", str(name))).casefold()


def role_of(name: str) -> str | None:
    return next((role for role, names in ROLES.items() if {name, name.removesuffix("s")} & {*names.split()}), None)


def known_names(config: Settings, parts: Spaces, signals: Signals) -> set[str]:
    """Those that the task's keys and the user's settings would have a header hold."""
    keys = [key for space in parts.values() for route, _ in leaves(space) for key in route]
    keys += [name for names in signals.values() for name in names]
    return {*map(plain_name, keys + ",".join(config.observations + config.actions).split(","))} - {""}


def _named_in(names: dict[int, str], stems: list[str], size: int) -> list[int]:
    """The columns that one of `stems` names, with a running number if there are several."""
    for stem in filter(None, stems):
        numbered = {column: re.fullmatch(rf"{re.escape(stem)}(\d*)", name) for column, name in names.items()}
        numbers = {column: int(match[1] or -1) for column, match in numbered.items() if match}
        if size == 1 and list(numbers.values()).count(-1) == 1:
            return [min(numbers, key=numbers.__getitem__)]
        if len(set(numbers.values())) == len(numbers) == size:
            return sorted(numbers, key=numbers.__getitem__)
    return []


def _by_keys(names: dict[int, str], part: str, space: spaces.Space) -> list[int | None]:
    """For each value of the space, the column that is named after it, which is taken out of `names`."""
    found: list[int | None] = []
    roots = [root + plural for root in ROLES[part].split() for plural in ("", "s")]
    for route, leaf in leaves(space):
        path = "".join(map(plain_name, route))
        keys = [plain_name(key) for key in route if isinstance(key, str)]
        stems = [root + path for root in roots] + [path, *keys[-1:]] * bool(keys)
        columns = _named_in(names, stems, size_of(leaf))
        found += [column for column in columns if names.pop(column)] or [None] * size_of(leaf)
    return found


def _called(name: str, header: list[str]) -> list[int]:
    """The columns that are most like this name. T and t may be two signals."""
    alike = [column for column, text in enumerate(header) if plain_name(text) == plain_name(name)]
    tests = rf"{re.escape(name)}$", rf"(?i){re.escape(name)}$", rf"{re.escape(name)}[\s(\[]", ""
    return next(filter(None, ([column for column in alike if re.match(test, header[column])] for test in tests)), [])


def _as_given(path: object, header: list[str], listed: list[str]) -> Iterator[int]:
    for name in (
        name for text in listed for name in ([text] if text.lower() in map(str.lower, header) else text.split(","))
    ):
        if len(columns := _called(name.strip(), header)) != 1:
            raise UsageError(
                f"{path} has {len(columns) or 'no'} columns named {name!r}.{suggestion(name, header) * (not columns)}"
            )
        yield columns[0]


def assign_columns(
    path: object, header: list[str], texts: set[int], config: Settings, parts: Spaces, signals: Signals
) -> dict[str, list[int]]:
    """By role. Values that no name claims take the remaining columns in order. `texts` hold no numbers."""
    names = {i: plain_name(name) or name for i, name in enumerate(header) if name and not name.startswith("Unnamed:")}
    found: dict[str, Any] = {}
    for part in parts:
        free = [text * (column in names) for column, text in enumerate(header)]
        by_signal = (own[0] if len(own := _called(name, free)) == 1 else None for name in signals[part])
        found[part] = [*_as_given(path, header, getattr(config, part))] or [*by_signal]
        names = {column: name for column, name in names.items() if column not in found[part]}
    for part, space in parts.items():
        found[part] = found[part] if set(found[part]) - {None} else _by_keys(names, part, space)
        if len(found[part]) != width(space):
            raise UsageError(f"demos.{part} names {len(found[part])} columns, and the task needs {width(space)}.")
    for column, name in list(names.items()):
        role = role_of(name)
        if role and role not in parts:
            if role in found:
                raise UsageError(f"{path} has two columns of {role}. Remove {header[column]!r} or the other.")
            found[role] = [column]
            del names[column]
    rest = [column for column in names if column not in texts]
    needed = sum(c.count(None) for c in found.values())
    if len(rest) > needed or len(rest) < len(names):
        # A capital T is a temperature, unless all names are in capitals.
        clocks = {column for column in rest if names[column] in CLOCKS}
        rest = [i for i in rest if i not in clocks or (re.match(r"T\b", header[i]) and not "".join(header).isupper())]
    if needed and len(rest) != needed:
        wanted = " and ".join(f"{found[part].count(None)} for the {part[:-1]}" for part in parts if None in found[part])
        unread = "".join(f", while {header[column]!r} holds no numbers" for column in sorted(texts & names.keys())[:3])
        raise UsageError(
            f"{path} has {len(rest)} columns of values ({', '.join(header[i] for i in rest):.300}){unread}, and the "
            f"task needs {wanted}. Name them with demos.observations=a,b and demos.actions=c."
        )
    if needed:
        for column in rest:
            if any(names[column] == plain_name(name) for own in signals.values() for name in own):
                raise UsageError(f"{path} has more than one column named {header[column]!r}. Remove all but one.")
    return {role: [rest.pop(0) if column is None else column for column in own] for role, own in found.items()}
