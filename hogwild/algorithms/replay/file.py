"""The replay buffers' memory. It is a file in the run folder that every process maps, so it outlasts any of them."""

import math
from pathlib import Path

import numpy as np

from hogwild import block
from hogwild.algorithms.replay.buffer import MARGIN, ReplayBuffer, buffer_layout, image_levels
from hogwild.algorithms.replay.goals import info_size
from hogwild.algorithms.replay.repair import drop_damaged, share_out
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
    damaged = sum(map(drop_damaged, old.values()))
    if damaged or stored != replay_layout(specs, config):
        _rewrite(path, specs, config, old)
    if before and not stored:
        return f"{path} is missing or damaged, so the replay buffer starts empty."
    return f"{path} is damaged in {damaged:,} rows, which are left out." if damaged else None


def _rewrite(path: Path, specs: dict[str, PolicySpec], config: Config, old: dict[str, ReplayBuffer]) -> None:
    draft = path.with_name(f".{path.name}.partial")
    size = block.size_of(replay_layout(specs, config))
    try:
        with draft.open("wb") as file:
            file.write(np.array(_shape(config), np.int64).tobytes())
            block.reserve(file, size)
        buffers = open_buffers(draft, specs, config)
        for name, buffer in old.items():
            share_out(buffer, buffers[name])
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
