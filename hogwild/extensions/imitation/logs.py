"""Reads logs of a controller from CSV, NPZ or Minari, and holds them to the task's spaces."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.algorithms.replay.file import policy_codecs
from hogwild.config.schema import Config
from hogwild.envs.masks import with_mask
from hogwild.envs.spaces import (
    LARGEST_VALUE,
    ActionCodec,
    ObservationCodec,
    PolicySpec,
    leaves,
    pick,
    shape_of,
    size_of,
)
from hogwild.envs.spaces.actions import nest
from hogwild.envs.spaces.parts import bounds_of
from hogwild.errors import UsageError, refusing, require
from hogwild.extensions import imitation
from hogwild.extensions.imitation.examples import Demos
from hogwild.extensions.imitation.log_columns import Log, Spaces, check_size, plain_name, role_of, width
from hogwild.extensions.imitation.log_csv import read_csv
from hogwild.paths import user_path
from hogwild.utils import counted

# As a share of a bound, by which a logger's rounding may pass it.
TOLERANCE = 1e-4


def _from_arrays(name: object, arrays: dict[str, np.ndarray], parts: Spaces, roles: list[str]) -> Log:
    """`arrays` are by their roles."""
    for part in parts.keys() - arrays.keys():
        raise UsageError(f"{name} needs an array named {part}, and has {', '.join(roles) or 'none'}.")
    count = len(np.atleast_1d(arrays["actions"]))
    for role, given in arrays.items():
        values = np.atleast_1d(given)
        size = width(parts[role]) if role in parts else 1
        values = values[:-1] if role == "observations" and len(values) == count + 1 else values
        if not count or len(values) != count or values.size != count * size or values.dtype.kind not in "biuf":
            found = f"{values.dtype} of shape {values.shape}"
            raise UsageError(f"{role} in {name} is {found}, and must be {count} rows of {size}.")
        arrays[role] = values.reshape(count, size)
    return Log(arrays, lambda role, row, column: f"Row {row}, column {column} of {role} in {name}")


def _read_npz(path: Path, parts: Spaces, roles: list[str]) -> Log:
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(entry.file_size for entry in archive.infolist()))
    arrays: dict[str, np.ndarray] = {}
    with np.load(path) as file:
        for key in file:
            role = role_of(plain_name(key))
            if role in arrays:
                raise UsageError(f"{path} has two arrays of {role}. Remove {key!r} or the other.")
            roles.append(f"{key} ({role or 'not used'})")
            arrays |= {role: file[key]} if role else {}
    check_size(path, 0, sum(values.size for values in arrays.values()))
    return _from_arrays(path, arrays, parts, roles)


def _read_minari(name: str, parts: Spaces) -> Log:
    require("minari", "minari", f"There is no file {name}, and a Minari data set")
    import minari

    folder = user_path(name)
    try:
        data = minari.MinariDataset(folder / "data") if folder.is_dir() else minari.load_dataset(name, download=False)
    except FileNotFoundError:
        raise UsageError(f"{name} is neither a file nor a Minari data set on this machine.") from None
    check_size(name, 0, data.total_steps * sum(map(width, parts.values())))
    episodes = []
    for episode in data.iterate_episodes():
        count = len(episode.rewards)
        episodes.append({"first": np.arange(count) == 0})
        for part, space in parts.items():  # it holds one more observation than actions
            own = (pick(getattr(episode, part), route)[:count].reshape(count, -1) for route, _ in leaves(space))
            episodes[-1][part] = np.hstack([*own])
    return _from_arrays(
        name, {role: np.concatenate([own[role] for own in episodes]) for role in episodes[0]}, parts, []
    )


def _checked(log: Log, role: str, space: spaces.Space) -> Any:
    """Arrays of [rows, ...], in the space's nesting."""
    found = []
    first = 0
    for _, leaf in leaves(space):
        own = log.values[role][:, first : first + size_of(leaf)]
        low, high = bounds_of(leaf)
        whole = np.dtype(leaf.dtype).kind != "f"
        inside = own.clip(low, high).round() if whole else own.clip(low, high)
        for row, column in np.argwhere(~np.isclose(own, inside, TOLERANCE, TOLERANCE))[:1]:
            ends = (("from", low[column]), ("up to", high[column]))
            span = "".join(f" {word} {end:g}" for word, end in ends if abs(end) < LARGEST_VALUE)
            wanted = f"a {'whole' if whole else 'finite'} number{span}"
            raise UsageError(f"{log.place(role, row, first + column)} is {own[row, column]:g}, and must be {wanted}.")
        found.append((inside.astype(leaf.dtype) if whole else inside).reshape(-1, *shape_of(leaf)))
        first += size_of(leaf)
    return nest(space, iter(found), batched=True)


def _encode(log: Log, parts: Spaces, observations: ObservationCodec, actions: ActionCodec) -> Demos:
    """A log shows no masks, so every choice counts as legal in it."""
    count = len(log.values["actions"])

    def flags(role: str) -> np.ndarray:
        return _checked(log, role, spaces.Discrete(2)) != 0 if role in log.values else np.zeros(count, bool)

    ended = flags("terminated") | flags("truncated") | flags("done")
    starts = flags("first") | np.append(True, ended[:-1])
    starts[1:] |= np.diff(log.values["episode"][:, 0]) != 0 if "episode" in log.values else False
    seen, taken = (_checked(log, part, space) for part, space in parts.items())
    seen = with_mask(seen, np.ones((count, sum(actions.choices)), bool)) if observations.mask else seen
    return Demos(observations.encode_batch(seen), actions.from_units(actions.join(taken, count)), starts)


def read_demos(config: Config, spec: PolicySpec) -> Demos:
    name = str(config.get("demos.path"))
    codecs = policy_codecs(spec, config)
    parts = {
        "observations": pick(spec.observation_space, ("observation",) if codecs[0].mask else ()),
        "actions": spec.action_space,
    }
    path = user_path(name)
    roles = list[str]()
    with refusing(f"Cannot read {name} as a CSV, NPZ or Minari log"):
        if path.is_dir() or not (path.suffix or path.exists()):
            log = _read_minari(name, parts)
        else:
            check_size(path, path.stat().st_size)
            is_npz = path.suffix.lower() == ".npz"
            names = {"observations": config.facts.observation_names, "actions": config.facts.action_names}
            signals = {part: own * (len(own) == width(parts[part])) for part, own in names.items()}
            settings = config.section(imitation)
            log = _read_npz(path, parts, roles) if is_npz else read_csv(path, settings, parts, signals, roles)
        demos = _encode(log, parts, *codecs)
    counts = f"{counted(len(demos.starts), 'row')} in {counted(int(demos.starts.sum()), 'episode')}"
    return demos._replace(description=f"Read {counts} from {name}{': ' * bool(roles)}{', '.join(roles):.2000}.")
