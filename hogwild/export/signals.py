"""What an export says of each value that it takes and gives."""

from typing import Any, NamedTuple

import numpy as np

from hogwild.envs.spaces.parts import LARGEST_VALUE, bounds_of
from hogwild.envs.spaces.signals import ROLES, signal_names
from hogwild.envs.task_id import TaskId
from hogwild.export.program import Program
from hogwild.storage.checkpoint import Checkpoint
from hogwild.utils import counted, format_score

# Thousands of pixels are not listed.
MOST_LISTED = 256


class Signal(NamedTuple):
    """One value of an observation, with the range of training, or of an action, with its bounds."""

    name: str
    unit: str
    low: float
    high: float
    usual: float

    def __str__(self) -> str:
        return f"{self.name}, {self.range_words} {self.unit}".rstrip()

    @property
    def range_words(self) -> str:
        return f"{self.low:.6g} to {self.high:.6g}" if max(-self.low, self.high) < LARGEST_VALUE else "no range"


def signals(program: Program, role: str) -> list[Signal]:
    """Of the "observation" or the "action", in the space's own order."""
    facts = program.config.facts
    seen = program.policy.observations
    parts = {part.route: part for part in seen.parts}
    codec = program.policy.actions if role == "action" else seen
    rows = []
    for part in codec.parts if role == "action" else map(parts.__getitem__, program.inputs):
        low, high = bounds_of(part.leaf)
        if getattr(part, "is_measurement", False):
            rows.append([*program.range.ends(part.columns), program.saved.observations.mean[part.columns]])
        else:
            rows.append([low, high, low])
    named = zip(signal_names(codec.space, role, facts), np.hstack(rows).T.tolist(), strict=True)
    return [Signal(name, facts.units.get(name, ""), *numbers) for name, numbers in named]


def signal_table(program: Program) -> dict[str, list[Any]]:
    """As plain data."""
    both = {role: signals(program, role) for role in ROLES}
    return {role: [list(signal[:4]) for signal in own] for role, own in both.items() if len(own) <= MOST_LISTED}


def score_words(model: Checkpoint) -> str:
    score = model.evaluation
    scored = f"scored {format_score(score.mean)} over {counted(score.episodes, 'episode')}" if score else "has no score"
    return f"This policy {scored} on {TaskId.of(model.config)}."
