"""Reads logs of a controller from CSV, NPZ or Minari, and holds them to the task's spaces."""

import array
import csv
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from gymnasium import spaces

from hogwild.algorithms.replay.file import policy_codecs
from hogwild.config.schema import Config
from hogwild.envs.masks import with_mask
from hogwild.envs.spaces import LARGEST_VALUE, PolicySpec, categories, leaves, pick, shape_of, size_of
from hogwild.envs.spaces.actions import nest
from hogwild.errors import UsageError, one_line, require
from hogwild.extensions.imitation import Settings
from hogwild.extensions.imitation.demos import Demos
from hogwild.extensions.imitation.log_columns import BLOCK_VALUES, Rows, Spaces, check_size, plain_name, role_of, width
from hogwild.extensions.imitation.log_csv import read_csv
from hogwild.paths import user_path
from hogwild.utils import counted

# As a share of a bound, by which a logger's rounding may pass it.
TOLERANCE = 1e-4


def _from_arrays(name: object, arrays: dict[str, np.ndarray], parts: Spaces, roles: list[str]) -> Iterator[Rows]:
    """`arrays` are by their roles."""
    for part in parts.keys() - arrays.keys():
        raise UsageError(f"{name} needs an array named {part}, and has {', '.join(roles) or 'none'}.")
    count, tables = len(np.atleast_1d(arrays["actions"])), {}
    for role, given in arrays.items():
        values, size = np.atleast_1d(given), width(parts[role]) if role in parts else 1
        values = values[:-1] if role == "observations" and len(values) == count + 1 else values
        if not count or len(values) != count or values.size != count * size or values.dtype.kind not in "biuf":
            raise UsageError(
                f"{role} in {name} is {values.dtype} of shape {values.shape}, and must be {count} rows of {size}."
            )
        tables[role] = values.reshape(count, size)
    step = BLOCK_VALUES // sum(table.shape[1] for table in tables.values()) + 1
    for first in range(0, count, step):
        yield Rows(
            {role: table[first : first + step].astype(float) for role, table in tables.items()},
            lambda role, row, column, first=first: f"Row {first + row}, column {column} of {role} in {name}",  # type: ignore[misc]
        )


def _read_npz(path: Path, parts: Spaces, roles: list[str]) -> Iterator[Rows]:
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(entry.file_size for entry in archive.infolist()))
    arrays: dict[str, np.ndarray] = {}
    with np.load(path) as file:
        for key in file:
            if (role := role_of(plain_name(key))) in arrays:
                raise UsageError(f"{path} has two arrays of {role}. Remove {key!r} or the other.")
            roles.append(f"{key} ({role or 'not used'})")
            arrays |= {role: file[key]} if role else {}
    check_size(path, 0, sum(values.size for values in arrays.values()))
    return _from_arrays(path, arrays, parts, roles)


def _read_minari(name: str, parts: Spaces) -> Iterator[Rows]:
    require("minari", "minari", f"There is no file {name}, and a Minari data set")
    import minari

    folder = user_path(name)
    try:
        data = minari.MinariDataset(folder / "data") if folder.is_dir() else minari.load_dataset(name, download=False)
    except FileNotFoundError:
        raise UsageError(f"{name} is neither a file nor a Minari data set on this machine.") from None
    check_size(name, 0, data.total_steps * sum(map(width, parts.values())))
    for episode in data.iterate_episodes():
        count = len(episode.rewards)
        arrays = {"reward": episode.rewards, "terminated": episode.terminations, "first": np.arange(count) == 0}
        for part, space in parts.items():  # it holds one more observation than actions
            own = [pick(getattr(episode, part), route)[:count] for route, _ in leaves(space)]
            arrays[part] = np.hstack([values.reshape(count, -1) for values in own])
        yield from _from_arrays(f"episode {episode.id} of {name}", arrays, parts, [])


def _checked_leaves(rows: Rows, role: str, space: spaces.Space) -> list[np.ndarray]:
    """For each leaf of the space, its values as [rows, ...]."""
    found, first = [], 0
    for _, leaf in leaves(space):
        own = rows.values[role][:, first : first + size_of(leaf)]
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
            raise UsageError(f"{rows.place(role, row, first + column)} is {own[row, column]:g}, and must be {wanted}.")
        found.append((inside.astype(leaf.dtype) if whole else inside).reshape(-1, *shape_of(leaf)))
        first += size_of(leaf)
    return found


def _endings(rows: Rows, last_episode: float) -> dict[str, np.ndarray]:
    """`done` is an ending of either kind: a time limit where another column says so, and otherwise a true one."""

    def flags(role: str) -> np.ndarray:
        given = _checked_leaves(rows, role, spaces.Discrete(2))[0] if role in rows.values else 0
        return np.broadcast_to(given, len(rows.values["actions"])) != 0

    terminated = flags("terminated") if "terminated" in rows.values else flags("done") & ~flags("truncated")
    new_episode = (
        np.diff(rows.values["episode"][:, 0], prepend=last_episode) != 0 if "episode" in rows.values else False
    )
    return {
        "terminated": terminated,
        "ended": terminated | flags("truncated") | flags("done"),
        "starts": flags("first") | new_episode,
    }


def _encode(log: Iterator[Rows], parts: Spaces, config: Config, spec: PolicySpec) -> Demos:
    """Block by block, into buffers that grow in place. A log shows no masks, so every choice counts as legal in it."""
    (observations, actions), seen, episode = policy_codecs(spec, config), parts["observations"], 0.0
    kinds = {"observations": "d", "actions": "f", "rewards": "d", "terminated": "b", "ended": "b", "starts": "b"}
    buffers = {name: array.array(kind) for name, kind in kinds.items()}
    for rows in log:
        nested = nest(seen, iter(_checked_leaves(rows, "observations", seen)), batched=True)
        block = _endings(rows, episode)
        if observations.mask:
            nested = with_mask(nested, np.ones((len(block["ended"]), sum(actions.choices)), bool))
        block["observations"] = observations.encode_batch(nested)
        taken = nest(spec.action_space, iter(_checked_leaves(rows, "actions", spec.action_space)), batched=True)
        block["actions"] = actions.from_units(actions.join(taken, len(block["ended"])))
        if "reward" in rows.values:
            (block["rewards"],) = _checked_leaves(rows, "reward", spaces.Box(-np.inf, np.inf, ()))
        episode = rows.values["episode"][-1, 0] if "episode" in rows.values else 0
        for name, values in block.items():
            buffers[name].frombytes(values.tobytes())
    columns = {name: np.asarray(buffer) for name, buffer in buffers.items()}
    return Demos(
        columns["observations"].reshape(-1, observations.size),
        columns["actions"].reshape(-1, actions.size),
        columns["rewards"] if len(columns["rewards"]) else None,
        (columns["starts"] != 0) | np.append(True, columns["ended"][:-1] != 0),
        columns["terminated"] != 0,
    )


def read_demos(config: Config, spec: PolicySpec) -> Demos:
    name, masked = str(config.get("demos.path")), policy_codecs(spec, config)[0].mask
    parts = {
        "observations": pick(spec.observation_space, ("observation",) if masked else ()),
        "actions": spec.action_space,
    }
    path, roles = user_path(name), list[str]()
    try:
        if path.is_dir() or not (path.suffix or path.exists()):
            log = _read_minari(name, parts)
        else:
            check_size(path, path.stat().st_size)
            is_npz = path.suffix.lower() == ".npz"
            names = {"observations": config.facts.observation_names, "actions": config.facts.action_names}
            signals = {part: own * (len(own) == width(parts[part])) for part, own in names.items()}
            settings = config.section(Settings)
            log = _read_npz(path, parts, roles) if is_npz else read_csv(path, settings, parts, signals, roles)
        demos = _encode(log, parts, config, spec)
    except UsageError:
        raise
    except (OSError, ValueError, LookupError, csv.Error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or one_line(error)
        raise UsageError(f"Cannot read {name} as a CSV, NPZ or Minari log: {reason}.") from None
    counts = f"{counted(len(demos.starts), 'row')} in {counted(int(demos.starts.sum()), 'episode')}"
    return demos._replace(description=f"Read {counts} from {name}{': ' * bool(roles)}{', '.join(roles):.2000}.")
