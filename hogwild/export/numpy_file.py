"""Writes a policy as one Python file that needs only NumPy."""

import base64
import io
import pprint
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.spaces import MASK, leaves, pick
from hogwild.envs.task_id import TaskId
from hogwild.export.checking import check, write
from hogwild.export.program import Program, Vector, portable
from hogwild.nets.input_range import STATUSES
from hogwild.storage.checkpoint import Checkpoint

TEMPLATE = """\
\"""A trained policy, exported by hogwild: agent = Agent(); agent.reset(); action = agent.act(observation).\"""
{runtime}

class Agent(Runner):
    def __init__(self) -> None:
        super().__init__(PROGRAM, load(CONSTANTS))


TASK = {task!a}
HAS_RANGE = {has_range}
# The name, the unit, and the lowest and highest value of each input and each action.
SIGNALS = {signals}
PROGRAM = {program}
CONSTANTS = \"""
{constants}\"""
"""


def _plain(item: Any) -> Any:
    """Only literals, so that whatever a user named stays text."""
    if isinstance(item, dict):
        return {_plain(key): _plain(value) for key, value in item.items()}
    if isinstance(item, tuple | list):
        return (tuple if isinstance(item, tuple) else list)(map(_plain, item))
    return item if item is None else str.__str__(item) if isinstance(item, str) else int(item)


def _action_layout(space: spaces.Space, vectors: Iterator[Vector]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _action_layout(child, vectors) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return [_action_layout(child, vectors) for child in space]
    return next(vectors), space.shape, None if isinstance(space, spaces.Discrete) else str(space.dtype)


def _describe(program: Program) -> dict[str, Any]:
    blocks = zip(("start", "hold", "decide", "finish"), program.blocks, strict=True)
    return {name: (block.steps, block.updates) for name, block in blocks} | {
        "inputs": [(route[bool(program.mask) :], program.inputs[route]) for route in program.observation_routes],
        "mask": program.mask,
        "first_choices": list(program.policy.actions.first_choices),
        "state": program.state,
        "status": program.status,
        "holding": program.holding,
        "action": _action_layout(program.policy.actions.space, iter(program.actions)),
    }


def export_numpy(model: Checkpoint, path: Path, policy: str | None = None) -> None:
    program, constants = portable(model, policy, "--numpy"), io.BytesIO()
    np.savez_compressed(constants, **program.constants)  # type: ignore[arg-type]
    text = TEMPLATE.format(
        runtime=Path(__file__).with_name("numpy_runtime.py").read_text().partition("\n")[2],
        task=str(TaskId.of(model.config)),
        has_range=program.range.known,
        signals=pprint.pformat(program.signal_table, width=120, sort_dicts=False),
        program=pprint.pformat(_plain(_describe(program)), width=120, compact=True, sort_dicts=False),
        constants=base64.encodebytes(constants.getvalue()).decode(),
    )
    module: dict[str, Any] = {}
    exec(text, module)
    agent = module["Agent"]()

    def act(seen: Any) -> tuple[list[Any], int]:
        action = agent.act(seen["observation"], seen[MASK]) if program.mask else agent.act(seen)
        return [pick(action, route) for route, _ in leaves(program.policy.actions.space)], STATUSES.index(agent.status)

    check(model, policy, act)
    write(path, text.encode())
