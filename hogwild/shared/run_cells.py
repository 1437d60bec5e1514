"""The counters and signals that a run's processes share. Each cell has one writer, named here."""

from typing import Any, Generic, TypeVar

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.outliers import Outliers
from hogwild.learning.rewards.rare import BINS
from hogwild.shared.block import Layout
from hogwild.shared.trial_board import BOARD_CELLS

NONFINITE_KINDS = ("observations", "rewards", "gradients")
ENV_CALLS_BYTES = 4 * 2**20
Number = TypeVar("Number", int, float)


class Scalar(Generic[Number]):
    """One number in shared memory, read and written as an attribute."""

    def __init__(self, kind: type[Number]) -> None:
        self.dtype = "int64" if kind is int else "float64"

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, cells: Any, owner: type) -> Number:
        return cells.arrays[self.name].item()

    def __set__(self, cells: Any, value: Number) -> None:
        cells.arrays[self.name][0] = value


class RunCells:
    # The supervisor's.
    phase = Scalar(int)
    restarts = Scalar(int)
    resumes = Scalar(int)
    first_frames = Scalar(int)
    """The run's frames when this start of it began."""
    origin = Scalar(float)
    """The clock's reading at which the run's seconds were 0."""
    saved_progress = Scalar(float)
    saved_spent = Scalar(float)
    frames_elsewhere = Scalar(int)
    """On a cluster's node, the frames of all the others."""
    absent: np.ndarray
    """For each rank, whether its node is lost."""
    env_calls: np.ndarray
    env_calls_size: np.ndarray

    # The single learner's.
    round = Scalar(int)
    consumed = Scalar(int)
    """The last round that has been taken for learning."""

    # The first worker's.
    training_trials: np.ndarray

    # Each worker's, at its rank.
    frames: np.ndarray
    warm: np.ndarray
    """Whether its random steps have reached the statistics."""
    pulled: np.ndarray
    delivered: np.ndarray
    delivered_frames: np.ndarray
    recent_return: np.ndarray
    reward_sizes: np.ndarray
    outliers: np.ndarray
    """For the return and then each limit, the fields of `Outliers`."""

    # Each process's, with the evaluator's last.
    healthy_frames: np.ndarray
    eval_frames: np.ndarray
    heartbeats: np.ndarray
    turn_wanted: np.ndarray
    nonfinite: np.ndarray

    # The evaluator's.
    hold_at = Scalar(float)
    """The frames at which training waits for a snapshot to be taken."""
    closing_seconds = Scalar(float)
    """What the last evaluation is expected to take."""
    limit_attempts = Scalar(int)
    evaluation_trials: np.ndarray
    confirmed: np.ndarray
    """The episodes that a confirmation has played, and those that it needs."""
    confirmation: np.ndarray
    """Its first seed, its players and its episodes."""
    confirmation_results: np.ndarray
    """A row for each seed, written by whoever played it."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays = arrays
        vars(self).update({name: arrays[name] for name in RunCells.__annotations__})

    @classmethod
    def layout(cls, config: Config) -> Layout:
        ranks, processes = config.ranks, config.ranks + 1
        layout: Layout = {name: ((1,), item.dtype) for name, item in vars(cls).items() if isinstance(item, Scalar)}
        layout |= dict.fromkeys(
            ("frames", "warm", "pulled", "delivered", "delivered_frames", "absent"), ((ranks,), "int64")
        )
        layout |= dict.fromkeys(("healthy_frames", "eval_frames", "turn_wanted"), ((processes,), "int64"))
        layout |= dict.fromkeys(("training_trials", "evaluation_trials"), ((2, 1 + BOARD_CELLS), "float64"))
        return layout | {
            "recent_return": ((ranks,), "float64"),
            "reward_sizes": ((ranks, BINS), "int64"),
            "outliers": ((ranks, 1 + config.limit_count, len(Outliers._fields)), "float64"),
            "heartbeats": ((processes, 8), "int64"),
            "nonfinite": ((processes, len(NONFINITE_KINDS)), "int64"),
            "confirmed": ((2,), "int64"),
            "confirmation": ((3,), "int64"),
            "confirmation_results": ((config.eval.solved_episodes, 8), "float64"),
            "env_calls": ((ENV_CALLS_BYTES,), "uint8"),
            "env_calls_size": ((1,), "int64"),
        }
