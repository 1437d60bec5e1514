"""Reads logs of a controller from CSV, NPZ or Minari, and holds them to the task's spaces."""

import csv
import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from hogwild.config.schema import Config, DemosConfig
from hogwild.envs.batches.interface import policy_codecs
from hogwild.envs.masks import with_mask
from hogwild.envs.spaces import LARGEST_VALUE, PolicySpec, categories, leaves, pick, shape_of, size_of
from hogwild.envs.spaces.actions import nest_batch
from hogwild.errors import UsageError, one_line, require, suggestion
from hogwild.learning.imitation.demos import Demos
from hogwild.utils import format_bytes, user_path

MAX_BYTES, MAX_VALUES = 128 * 2**20, 2**24
# As a share of a bound, by which a logger's rounding may pass it.
TOLERANCE = 1e-4
OWN_COLUMNS = ("episode", "reward", "terminated", "truncated")
WORDS = {"true": "1", "false": "0"}


class Log(NamedTuple):
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray | None
    terminated: np.ndarray
    ended: np.ndarray
    place: Callable[[str, int, int], str]
    """Names a value, given its part, row and column."""


def _size(space: spaces.Space) -> int:
    return sum(size_of(leaf) for _, leaf in leaves(space))


def _limit(name: object, size: int, values: int = 0) -> None:
    if size > MAX_BYTES or values > MAX_VALUES:
        raise UsageError(f"{name} is too large. A log may hold {format_bytes(MAX_BYTES)}, and {MAX_VALUES:,} values.")


def _columns(path: Path, header: list[str], config: DemosConfig, sizes: dict[str, int]) -> dict[str, list[int]]:
    """Those of the observation and the action. One without a name, such as a table's index, is left out."""
    names = [name.casefold() for name in header]

    def find(name: str) -> int:
        if (count := names.count(name.strip().casefold())) != 1:
            hint = "" if count else suggestion(name, header)
            raise UsageError(f"{path} has {count or 'no'} columns named {name!r}.{hint}")
        return names.index(name.strip().casefold())

    given = {"observations": config.observations, "actions": config.actions}
    found = {
        part: [find(name) for text in listed for name in ([text] if text.casefold() in names else text.split(","))]
        for part, listed in given.items()
    }
    rest = [
        i
        for i, name in enumerate(names)
        if name not in ("", *OWN_COLUMNS) and not any(i in own for own in found.values())
    ]
    if (missing := [part for part in found if not found[part]]) and len(rest) != sum(map(sizes.__getitem__, missing)):
        wanted = " and ".join(f"{sizes[part]} for the {part[:-1]}" for part in missing)
        raise UsageError(
            f"{path} has {len(rest)} columns of values ({', '.join(header[i] for i in rest):.300}), and the task needs "
            f"{wanted}. Name them with demos.observations=a,b and demos.actions=c."
        )
    for part in found:
        if part in missing:
            found[part], rest = rest[: sizes[part]], rest[sizes[part] :]
        if len(found[part]) != sizes[part]:
            raise UsageError(f"demos.{part} names {len(found[part])} columns, and the task needs {sizes[part]}.")
    return found | {name: [find(name)] for name in OWN_COLUMNS if name in names}


def _read_csv(path: Path, config: DemosConfig, sizes: dict[str, int]) -> Log:
    content = path.read_bytes()
    text = content.decode(json.detect_encoding(content), "replace").rstrip("\x1a")
    # Rows keep the numbers that an editor shows. Empty ones, comments and Excel's sep= line hold no step.
    lines = {n: line for n, line in enumerate(text.splitlines(), 1) if not re.match(r'[\s,;|"]*$|\s*#|"?sep=', line)}
    if len(lines) < 2:
        raise UsageError(f"{path} needs a header and at least one row.")
    separator = csv.Sniffer().sniff(next(iter(lines.values())), ",;\t| ").delimiter
    header, *rows = csv.reader(map(str.rstrip, lines.values()), delimiter=separator, skipinitialspace=True)
    header, numbers = [name.strip() for name in header], list(lines)[1:]
    if all(re.fullmatch(r"[-+\d.,eE]*", name) for name in header) and header != [*map(str, range(len(header)))]:
        raise UsageError(f"The first row of {path} holds numbers. It must be a header, with a name for each column.")
    _limit(path, 0, len(rows) * len(header))
    columns, marks = _columns(path, header, config, sizes), dict[str, str]()
    for number, row in zip(numbers, rows, strict=False):
        if any(row[len(header) :]):
            raise UsageError(f"Row {number} of {path} has {len(row)} values, and the header has {len(header)}.")
        row += [""] * (len(header) - len(row))

    def place(part: str, row: int, column: int) -> str:
        return f"Row {numbers[row]}, column {header[columns[part][column]]!r} of {path}"

    def cell(part: str, row: int, column: int) -> Any:
        if not (given := rows[row][columns[part][column]].strip()):
            raise UsageError(f"{place(part, row, column)} is empty.")
        if part == "episode":
            return given
        for mark in ",.":
            if mark in given and mark not in marks:
                marks[mark] = f"{given} in row {numbers[row]}"
        try:
            return float(WORDS.get(given.lower(), given).replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            raise UsageError(f"{place(part, row, column)} is {given!r:.50}, which is not a number.") from None

    table = {
        part: np.array([[cell(part, row, column) for column in range(len(own))] for row in range(len(rows))])
        for part, own in columns.items()
    }
    if len(marks) > 1:
        raise UsageError(
            f"{path} has {marks['.']} and {marks[',']}, so a comma may mark thousands or decimals. Use one mark."
        )
    none = np.zeros((len(rows), 1))
    terminated, truncated = (table.get(name, none)[:, 0] != 0 for name in ("terminated", "truncated"))
    episodes = table.get("episode", none)[:, 0]
    ended = terminated | truncated | np.append(episodes[1:] != episodes[:-1], True)
    return Log(table["observations"], table["actions"], table.get("reward"), terminated, ended, place)


def _from_arrays(name: object, arrays: dict[str, np.ndarray], sizes: dict[str, int]) -> Log:
    for part in sizes.keys() - arrays.keys():
        raise UsageError(f"{name} needs an array named {part}, and has {', '.join(arrays) or 'none'}.")
    count, tables = len(np.atleast_1d(arrays["actions"])), {}
    for part, size in (sizes | dict.fromkeys(("rewards", "terminations", "truncations"), 1)).items():
        array = np.atleast_1d(arrays.get(part, np.zeros(count)))
        array = array[:-1] if part == "observations" and len(array) == count + 1 else array
        if not count or len(array) != count or array.size != count * size or array.dtype.kind not in "biuf":
            raise UsageError(
                f"{part} in {name} is {array.dtype} of shape {array.shape}, and must be {count} rows of {size}."
            )
        tables[part] = array.reshape(count, size).astype(float)
    terminated, truncated = tables["terminations"][:, 0] != 0, tables["truncations"][:, 0] != 0

    def place(part: str, row: int, column: int) -> str:
        return f"Row {row}, column {column} of {part.removesuffix('s')}s in {name}"

    rewards = tables["rewards"] if "rewards" in arrays else None
    return Log(tables["observations"], tables["actions"], rewards, terminated, terminated | truncated, place)


def _read_npz(path: Path, sizes: dict[str, int]) -> Log:
    with zipfile.ZipFile(path) as archive:
        _limit(path, sum(entry.file_size for entry in archive.infolist()))
    with np.load(path) as file:
        wanted = *sizes, "rewards", "terminations", "truncations"
        arrays = {key.lower(): file[key] if key.lower() in wanted else np.empty(0) for key in file}
    _limit(path, 0, sum(array.size for array in arrays.values()))
    return _from_arrays(path, arrays, sizes)


def _read_minari(name: str, parts: dict[str, spaces.Space], sizes: dict[str, int]) -> Log:
    require("minari", "minari", f"There is no file {name}, and a Minari data set")
    import minari

    folder = user_path(name)
    try:
        data = minari.MinariDataset(folder / "data") if folder.is_dir() else minari.load_dataset(name, download=False)
    except FileNotFoundError:
        raise UsageError(f"{name} is neither a file nor a Minari data set on this machine.") from None
    _limit(name, 0, data.total_steps * sum(sizes.values()))
    columns: dict[str, list[np.ndarray]] = {}
    for episode in data.iterate_episodes():
        count = len(episode.rewards)
        arrays = {
            "rewards": episode.rewards,
            "terminations": episode.terminations,
            "truncations": np.arange(count) == count - 1,
        }
        for part, space in parts.items():  # it holds one more observation than actions
            own = [pick(getattr(episode, part), route)[:count] for route, _ in leaves(space)]
            arrays[part] = np.hstack([array.reshape(count, -1) for array in own])
        for key, array in arrays.items():
            columns.setdefault(key, []).append(array)
    return _from_arrays(name, {key: np.concatenate(pieces) for key, pieces in columns.items()}, sizes)


def _checked_leaves(log: Log, part: str, values: np.ndarray, space: spaces.Space) -> list[np.ndarray]:
    """For each leaf of the space, its values as [rows, ...]."""
    found, first = [], 0
    for _, leaf in leaves(space):
        own = values[:, first : first + size_of(leaf)]
        if isinstance(leaf, spaces.Box):
            low, high = (
                np.ravel(bound).astype(float).clip(-LARGEST_VALUE, LARGEST_VALUE) for bound in (leaf.low, leaf.high)
            )
        else:
            counts, low = categories(leaf)
            high = low + counts - 1
        whole = np.dtype(leaf.dtype).kind != "f"
        inside = own.clip(low, high).round() if whole else own.clip(low, high)
        for row, column in np.argwhere(~(np.abs(own - inside) <= TOLERANCE * np.maximum(np.abs(inside), 1)))[:1]:
            ends = (("from", low[column]), ("up to", high[column]))
            span = "".join(f" {word} {end:g}" for word, end in ends if abs(end) < LARGEST_VALUE)
            wanted = f"a {'whole' if whole else 'finite'} number{span}"
            raise UsageError(f"{log.place(part, row, first + column)} is {own[row, column]:g}, and must be {wanted}.")
        found.append((inside.astype(leaf.dtype) if whole else inside).reshape(-1, *shape_of(leaf)))
        first += size_of(leaf)
    return found


def read_demos(config: Config, spec: PolicySpec) -> Demos:
    """A log shows no masks, so every choice counts as legal in it."""
    (observations, actions), name = policy_codecs(spec, config), str(config.demos.path)
    seen = pick(spec.observation_space, ("observation",) if observations.mask else ())
    parts, path = {"observations": seen, "actions": spec.action_space}, user_path(name)
    sizes = {part: _size(space) for part, space in parts.items()}
    try:
        if path.is_dir() or not (path.suffix or path.exists()):
            log = _read_minari(name, parts, sizes)
        else:
            _limit(path, path.stat().st_size)
            log = _read_npz(path, sizes) if path.suffix.lower() == ".npz" else _read_csv(path, config.demos, sizes)
    except UsageError:
        raise
    except (OSError, ValueError, LookupError, csv.Error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or one_line(error)
        raise UsageError(f"Cannot read {name} as a CSV, NPZ or Minari log: {reason}.") from None
    nested = nest_batch(seen, _checked_leaves(log, "observations", log.observations, seen))
    if observations.mask:
        nested = with_mask(nested, np.ones((len(log.ended), sum(actions.choices)), bool))
    taken = actions.encode_parts(_checked_leaves(log, "actions", log.actions, spec.action_space))
    rewards = (
        None if log.rewards is None else _checked_leaves(log, "reward", log.rewards, spaces.Box(-np.inf, np.inf, ()))[0]
    )
    return Demos(observations.encode_batch(nested), taken, rewards, np.append(True, log.ended[:-1]), log.terminated)
