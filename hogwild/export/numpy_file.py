"""Writes a policy as one Python file that needs only NumPy."""

import base64
import io
import pprint
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.task_id import TaskId
from hogwild.export.checking import Written, act_arguments, check, flattened
from hogwild.export.program import Program
from hogwild.export.signals import signal_table
from hogwild.nets.input_range import STATUSES
from hogwild.storage.checkpoint import Checkpoint

TEMPLATE = """\
\"""A trained policy, exported by hogwild: agent = Agent(); agent.reset(); action = agent.act(observation).\"""
import base64
import io
{runtime}

class Agent(Runner):
    def __init__(self) -> None:
        super().__init__(PROGRAM, np.load(io.BytesIO(base64.b64decode(CONSTANTS))))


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


def _action_layout(space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _action_layout(child) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return list(map(_action_layout, space))
    return space.shape, None if isinstance(space, spaces.Discrete) else str(space.dtype)


def numpy_file(model: Checkpoint, program: Program, path: Path) -> Written:
    codec = program.policy.actions
    constants = io.BytesIO()
    np.savez_compressed(constants, **program.constants)  # type: ignore[arg-type]
    described = {name: vars(program)[name] for name in ("steps", "updates", "mask", "status", "action")}
    described["inputs"] = [(route[bool(program.mask) :], vector.size) for route, vector in program.inputs.items()]
    described |= {"first_choices": list(codec.first_choices), "layout": _action_layout(codec.space)}
    text = TEMPLATE.format(
        runtime=Path(__file__).with_name("numpy_runtime.py").read_text().partition("\n")[2],
        task=str(TaskId.of(model.config)),
        has_range=program.range.known,
        signals=pprint.pformat(signal_table(program), width=120),
        program=pprint.pformat(_plain(described), width=120, compact=True, sort_dicts=False),
        constants=base64.encodebytes(constants.getvalue()).decode(),
    )
    module: dict[str, Any] = {}
    exec(text, module)
    agent = module["Agent"]()

    def act(seen: Any) -> tuple[Any, int]:
        action = agent.act(*act_arguments(program, seen))
        return flattened(action, codec.space), STATUSES.index(agent.status)

    check(program, act)
    return Written(text.encode())
