"""The replay buffers' memory. It is a file in the run folder that every process maps, so it outlasts any of them."""

import math
import os
from pathlib import Path

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.batch import policy_codecs
from hogwild.envs.spaces import PolicySpec
from hogwild.learning.replay import MARGIN, ReplayBuffer, buffer_layout
from hogwild.shared import block
from hogwild.shared.block import Layout

Shape = tuple[int, int]
"""The environments, and the rows of each. The file begins with these."""


def _shape(config: Config) -> Shape:
    envs = config.workers * config.num_envs
    # Twice the budget, since an episode's end takes a row and one worker may outrun another.
    budget = 2 * ((config.collector.total_frames or math.inf) + config.env.warmup_steps)
    return envs, math.ceil(min(config.replay.size, budget) / envs) + MARGIN


def replay_layout(specs: dict[str, PolicySpec], config: Config, shape: Shape | None = None) -> Layout:
    envs, rows = shape or _shape(config)
    layout: Layout = {"shape": ((2,), "int64")}
    for index, spec in enumerate(specs.values()):
        own = buffer_layout(*policy_codecs(spec, config), envs * len(spec.agents), rows)
        layout |= {f"{index}/{name}": kind for name, kind in own.items()}
    return layout


def _stored_shape(path: Path, specs: dict[str, PolicySpec], config: Config) -> Shape | None:
    """None if the file is missing or damaged."""
    if not path.is_file() or len(shape := np.fromfile(path, np.int64, 2).tolist()) < 2 or min(shape) < 1:
        return None
    return tuple(shape) if block.size_of(replay_layout(specs, config, tuple(shape))) == path.stat().st_size else None


def open_buffers(path: Path, specs: dict[str, PolicySpec], config: Config) -> dict[str, ReplayBuffer]:
    with path.open("r+b") as file:
        arrays = block.attach(file.fileno(), replay_layout(specs, config, _stored_shape(path, specs, config)))
    return {
        name: ReplayBuffer(
            {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{index}/")}
        )
        for index, name in enumerate(specs)
    }


def prepare_buffers(path: Path, specs: dict[str, PolicySpec], config: Config, keep: bool) -> bool:
    """Make the file fit these settings. Returns whether its transitions were there to `keep`."""
    stored, shape = _stored_shape(path, specs, config) if keep else None, _shape(config)
    if stored == shape:
        return True
    draft, size = path.with_name(f".{path.name}.partial"), block.size_of(replay_layout(specs, config))
    try:
        with draft.open("wb") as file:
            file.write(np.array(shape, np.int64).tobytes())
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):  # or a full disk would kill a worker later, with SIGBUS
                os.posix_fallocate(file.fileno(), 0, size)
        buffers = open_buffers(draft, specs, config)
        for name, old in open_buffers(path, specs, config).items() if stored else ():
            new = buffers[name]
            for slot in range(len(old.written)):
                new.extend(slot % len(new.written), old, slot)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return bool(stored)
