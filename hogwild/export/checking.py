"""Holds an export to `Agent.act` before it is written."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hogwild.envs.spaces.actions import nest
from hogwild.envs.spaces.observations import ObservationPart
from hogwild.envs.spaces.parts import MASK, leaves, pick
from hogwild.errors import UsageError
from hogwild.export.program import Program
from hogwild.nets.input_range import STATUSES
from hogwild.player import Player
from hogwild.storage.checkpoint import Checkpoint

STEPS = 24
# As a share of each action's range.
TOLERANCE = 1e-3


class Written(NamedTuple):
    content: bytes
    remark: str = ""
    checked: bool = True


def flattened(value: Any, space: Any) -> np.ndarray:
    return np.concatenate([np.ravel(pick(value, route)) for route, _ in leaves(space)], dtype=float)


def act_arguments(program: Program, seen: Any) -> tuple[Any, ...]:
    return (seen["observation"], seen[MASK]) if program.mask else (seen,)


def _observations(program: Program) -> Iterator[Any]:
    """Made up, but of the size that the policy was trained on."""
    codec = program.policy.observations
    moments = program.saved.observations
    first_choices = program.policy.actions.first_choices
    random = np.random.default_rng(0)
    parts = {part.route: part for part in codec.parts}
    codec.space.seed(0)

    def draw(part: ObservationPart) -> Any:
        value: Any = part.leaf.sample()
        if part.is_measurement:
            value.flat = random.normal(moments.mean[part.columns], np.sqrt(moments.var[part.columns]))
        if part.columns == codec.mask:
            value[first_choices] |= ~np.logical_or.reduceat(value, first_choices)
        return value

    for _ in range(STEPS):
        yield nest(codec.space, (draw(parts[route]) for route in codec.routes))


def check(program: Program, exported: Callable[[Any], tuple[Any, int]]) -> None:
    """`exported` is given each observation of an episode, with any mask inside. It gives a flat action and status."""
    saved = program.saved
    codec = program.policy.actions
    wrong = 0
    alone = replace(saved, spec=replace(saved.spec, agents=["agent_0"]))
    agent = Player(Checkpoint(program.config, {"": alone}))
    ranges = np.concatenate([2 * codec.radius[part.columns] for part in codec.parts])
    for seen in _observations(program):
        expected = flattened(agent.act(*act_arguments(program, seen)), codec.space)
        found, status = exported(seen)
        wrong += STATUSES[status] != agent.status or not np.allclose(found, expected, 1e-6, TOLERANCE * ranges)
    # Rounding may tip one near tie between two choices.
    if wrong > min(program.config.env.frame_skip, STEPS // 4):
        raise UsageError(
            f"The export disagrees with Agent.act on {wrong} of {STEPS} steps, so nothing was written. "
            "32-bit floats may be too coarse for these observations."
        )
