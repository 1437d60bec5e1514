"""Holds an export to `Agent.act` before it is written."""

import dataclasses
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.sources import named_code
from hogwild.envs.spaces import MASK, ObservationCodec, Route, leaves, pick
from hogwild.errors import UsageError, writing
from hogwild.export.program import choose_policy
from hogwild.nets.input_range import STATUSES
from hogwild.nets.normalizer import Moments
from hogwild.paths import is_fmu
from hogwild.player import Player
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.run_folder import RunFolder
from hogwild.utils import write_atomically

STEPS = 24
# As a share of each action's range.
TOLERANCE = 1e-3

Exported = Callable[[Any], tuple[list[Any], int]]
"""From the next observation of one episode, with any mask inside it, to the parts of the action and its status."""


def _observations(codec: ObservationCodec, moments: Moments, first_choices: np.ndarray) -> Iterator[Any]:
    """Made up, but of the size that the policy was trained on."""
    random, parts = np.random.default_rng(0), {part.route: part for part in codec.parts}
    codec.space.seed(0)

    def draw(space: Any, route: Route) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: draw(child, (*route, key)) for key, child in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(draw(child, (*route, index)) for index, child in enumerate(space))
        part, value = parts[route], space.sample()
        if isinstance(space, spaces.Box) and not part.image:
            usual = random.normal(moments.mean[part.columns], np.sqrt(moments.var[part.columns]))
            return usual.reshape(space.shape).astype(space.dtype)
        if codec.mask and route == (MASK,):
            value[first_choices] |= ~np.logical_or.reduceat(value, first_choices)
        return value

    for _ in range(STEPS):
        yield draw(codec.space, ())


def check(model: Checkpoint, policy: str | None, player: Exported) -> None:
    saved = choose_policy(model, policy)
    alone = dataclasses.replace(saved, spec=dataclasses.replace(saved.spec, agents=["agent_0"]))
    agent = Player(Checkpoint(model.config, {"": alone}))
    network, wrong = agent.policies["agent_0"].policy, 0
    ranges = np.concatenate(
        [np.ones_like(p.centre) if p.radius is None else 2 * p.radius for p in network.actions.parts]
    )
    for seen in _observations(network.observations, saved.observations, network.actions.first_choices):
        action = agent.act(seen["observation"], seen[MASK]) if network.observations.mask else agent.act(seen)
        theirs, status = player(seen)
        parts = [pick(action, route) for route, _ in leaves(network.actions.space)], theirs
        expected, found = (np.concatenate([np.ravel(part) for part in both], dtype=float) for both in parts)
        wrong += (
            STATUSES[status] != agent.status
            or not (np.abs(found - expected) <= TOLERANCE * ranges + 1e-6 * np.abs(expected)).all()
        )
    # Rounding may tip one near tie between two choices.
    if wrong > model.config.env.frame_skip or wrong > STEPS // 4:
        raise UsageError(
            f"The export disagrees with Agent.act on {wrong} of {STEPS} steps, so nothing was written. "
            "32-bit floats may be too coarse for these observations."
        )


def check_target(model: Checkpoint, path: Path) -> None:
    """An export never takes the place of a model, of a run's own files, or of the code that the model names."""
    path = path.resolve()
    sources = [
        Path(name.partition(".py:")[0] + ".py" * (".py:" in name)).resolve() for _, name in named_code(model.config)
    ]
    if path.suffix.lower() == ".dat" or (path.is_file() and zipfile.is_zipfile(path) and not is_fmu(path.name)):
        raise UsageError(f"An export to {path} would overwrite a model, or pass for one. Choose another name.")
    if path in sources or RunFolder(path.parent).owns(path):
        raise UsageError(f"An export to {path} would overwrite a file that the run needs. Choose another name.")


def write(path: Path, content: bytes) -> None:
    with writing(path):
        write_atomically(path, content)
