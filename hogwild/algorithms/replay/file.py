"""The replay buffers' memory. It is a file in the run folder that every process maps, so it outlasts any of them."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hogwild import block
from hogwild.algorithms.replay.buffer import MARGIN, Places, ReplayBuffer, buffer_layout, image_levels
from hogwild.algorithms.replay.goals import info_size
from hogwild.block import Layout
from hogwild.config.schema import Config
from hogwild.envs.spaces import ActionCodec, ObservationCodec, PolicySpec
from hogwild.extension import built_in_extensions

Shape = tuple[int, int]
"""The environments, and the rows of each. The file begins with these."""


def policy_codecs(spec: PolicySpec, config: Config) -> tuple[ObservationCodec, ActionCodec]:
    return ObservationCodec(spec.observation_space, config), ActionCodec(spec.action_space)


def _shape(config: Config) -> Shape:
    envs = config.workers * config.num_envs
    # Twice the budget, since an episode's end takes a row and one worker may outrun another.
    budget = 2 * (config.most_frames + config.env.warmup_steps)
    return envs, math.ceil(min(config.replay.size, budget) / envs) + MARGIN


def replay_layout(specs: dict[str, PolicySpec], config: Config, shape: Shape | None = None) -> Layout:
    envs, rows = shape or _shape(config)
    layout: Layout = {"shape": ((2,), "int64")}
    for index, spec in enumerate(specs.values()):
        extras = sum(sum(extension.replayed.values()) for extension in built_in_extensions(config))
        numbers = info_size(config.facts.info_shapes) + extras
        own = buffer_layout(*policy_codecs(spec, config), envs * len(spec.agents), rows, numbers)
        layout |= block.grouped(f"{index}/", own)
    return layout


def _without_checksums(layout: Layout) -> Layout:
    """Format 2's layout."""
    kept = {name: kind for name, kind in layout.items() if not name.endswith(("/infos", "/checksums"))}
    return {name: (shape, "uint8" if name.endswith("/images") else dtype) for name, (shape, dtype) in kept.items()}


def _stored_layout(path: Path, specs: dict[str, PolicySpec], config: Config) -> Layout | None:
    """None if the file is missing, or has a size that no layout gives."""
    if not path.is_file() or len(shape := np.fromfile(path, np.int64, 2).tolist()) < 2 or min(shape) < 1:
        return None
    layout = replay_layout(specs, config, tuple(shape))
    fitting = (item for item in (layout, _without_checksums(layout)) if block.size_of(item) == path.stat().st_size)
    return next(fitting, None)


def open_buffers(path: Path, specs: dict[str, PolicySpec], config: Config) -> dict[str, ReplayBuffer]:
    with path.open("r+b") as file:
        arrays = block.attach(file.fileno(), _stored_layout(path, specs, config) or replay_layout(specs, config))
    buffers = {}
    for index, (name, spec) in enumerate(specs.items()):
        own = block.group(arrays, f"{index}/")
        levels = image_levels(policy_codecs(spec, config)[0], own["images"].dtype) if "checksums" in own else 255
        buffers[name] = ReplayBuffer(own, levels)
    return buffers


def restore_buffers(path: Path, specs: dict[str, PolicySpec], config: Config, before: Config | None) -> str | None:
    """Make the file fit these settings, keeping what a run with the settings `before` put there. Returns any loss."""
    stored = before and _stored_layout(path, specs, before)
    old = open_buffers(path, specs, before) if before and stored else {}
    found = {name: [*map(buffer.sound_transitions, range(len(buffer.written)))] for name, buffer in old.items()}
    damaged = sum(count for slots in found.values() for _, count in slots)
    if damaged or stored != replay_layout(specs, config):
        with _draft(path, specs, config) as new:
            for name, slots in found.items():
                _refill(new[name], old[name], [rows for rows, _ in slots])
    if before and not stored:
        return f"{path} is missing or damaged, so the replay buffer starts empty."
    return f"{path} is damaged in {damaged:,} rows, which are left out." if damaged else None


@contextlib.contextmanager
def _draft(path: Path, specs: dict[str, PolicySpec], config: Config) -> Iterator[dict[str, ReplayBuffer]]:
    """Empty buffers, which take the place of the file once they have been filled."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        with draft.open("wb") as file:
            file.write(np.array(_shape(config), np.int64).tobytes())
            block.reserve(file, block.size_of(replay_layout(specs, config)))
        yield open_buffers(draft, specs, config)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _refill(new: ReplayBuffer, old: ReplayBuffer, rows_by_slot: list[np.ndarray]) -> None:
    """Deals these transitions evenly among the new slots. If they do not all fit, the oldest are left."""
    rows_by_slot = [rows[-new.arrays["acted"].size // len(rows_by_slot) :] for rows in rows_by_slot]
    slots = np.repeat(np.arange(len(rows_by_slot)), [*map(len, rows_by_slot)])
    rows = np.concatenate(rows_by_slot)
    ends = np.concatenate([~np.isin(own + 1, own) for own in rows_by_slot])
    same_infos = np.shape(old.arrays.get("infos", 0))[2:] == new.arrays["infos"].shape[2:]
    length = math.ceil(len(rows) / len(new.written))
    for step in range(length):
        chosen = np.arange(step, len(rows), length)
        places = Places(slots[chosen], rows[chosen])
        seen = old.observations(places)
        done = old.at("actions", places), old.at("rewards", places)
        endings = old.at("terminated", places), ends[chosen] | (step == length - 1)
        infos = old.at("infos", places) if same_infos else None
        new.add_rows(chosen // length, seen, *done, old.observations(places.later(1)), *endings, infos)
