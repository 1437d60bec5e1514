"""What passes between a node and the machine that the command runs on. Each side has shared memory of its own."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hogwild.algorithms.collector import Experience
from hogwild.shared.cells import Board
from hogwild.shared.state import SharedState
from hogwild.shared_optim import moment_names
from hogwild.storage.score import Outliers

Arrays = dict[str, np.ndarray]
"""Copies of shared arrays, by their names in the run's layout."""


def copy_arrays(shared: SharedState, *kinds: str) -> Arrays:
    """Those whose names begin with one of these, after any policy's number."""
    arrays = shared.cells.arrays
    return {name: array.copy() for name, array in arrays.items() if name.rpartition("/")[2].startswith(kinds)}


def set_arrays(shared: SharedState, arrays: Arrays) -> None:
    for name, array in arrays.items():
        shared.cells.arrays[name][...] = array


def optimizer_arrays(shared: SharedState) -> Arrays:
    return copy_arrays(shared, "step", *moment_names(shared.config.optimizer))


def all_boards(shared: SharedState) -> dict[Any, Board]:
    """The extensions' states by owner, the statistics by policy and kind, and the callbacks' calls."""
    policies = shared.policies.items()
    statistics = {(name, kind): board for name, policy in policies for kind, board in policy.boards.items()}
    return {"env_calls": shared.env_calls} | statistics | shared.boards


@dataclass
class Order:
    """The state of the run, as a node needs it."""

    frames: int
    seconds: float
    hold_at: float
    warm: bool
    boards: dict[Any, bytes]
    arrays: Arrays
    weights: Arrays


@dataclass
class Report:
    """What a node has done since its last report."""

    experience: Experience
    messages: list[object]
    counts: Arrays
    """How much its counters have grown."""
    recent_return: float | None
    outliers: dict[str, Outliers]
    states: dict[str, bytes]
    """By owner, those that its first worker keeps."""
    arrays: Arrays = field(default_factory=dict)
    changes: Arrays = field(default_factory=dict)
    """Those of its weights."""
    done: bool = False
