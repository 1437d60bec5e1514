"""Fills a run's shared memory from the state that it starts with."""

import math
import pickle
import time

import numpy as np

from hogwild.shared.layout import NONFINITE_KINDS
from hogwild.shared.state import SharedPolicy, SharedState
from hogwild.storage.checkpoint import Checkpoint, PolicyState
from hogwild.storage.score import NO_OUTLIERS, Outliers


def clear(shared: SharedState) -> None:
    """New memory is all zeros, and these cells must begin otherwise."""
    shared.cells.recent_return = np.nan
    shared.cells.outliers = NO_OUTLIERS
    shared.cells.hold_at = shared.cells.callbacks_at = math.inf


def add_outliers(shared: SharedState, outliers: dict[str, Outliers]) -> None:
    """From an earlier start or another machine. No worker here may be writing to the last row."""
    for row, name in zip(shared.cells.outliers[-1], shared.outlier_names, strict=True):
        row[:] = Outliers(*row).merge(outliers.get(name, NO_OUTLIERS))


def _restore_policy(policy: SharedPolicy, saved: PolicyState) -> None:
    policy.weights[:] = np.concatenate([saved.weights[name].numpy().ravel() for name in policy.shapes])
    for name, array in policy.buffers.items():
        array[...] = saved.weights[name].numpy()
    for kind, board in policy.boards.items():
        board.post(pickle.dumps(getattr(saved, kind)))
    for name, array in policy.learner.items():
        array[:] = np.asarray(saved.learner.get(name, 0))
    if saved.optimizer.keys() >= policy.optimizer.keys():
        for name, array in policy.optimizer.items():
            array[:] = saved.optimizer[name].numpy()


def restore(shared: SharedState, saved: Checkpoint) -> None:
    cells = shared.cells
    counters = saved.counters
    clear(shared)
    for name, policy in shared.policies.items():
        _restore_policy(policy, saved.policies[name])
    cells.frames[0] = cells.first_frames = counters.steps
    cells.restarts = counters.restarts
    cells.resumes = counters.resumes
    cells.attempts = counters.attempts
    cells.nonfinite[0] = [counters.nonfinite.get(kind, 0) for kind in NONFINITE_KINDS]
    cells.eval_frames[0] = counters.eval_steps
    cells.reward_sizes = saved.reward_sizes or 0
    cells.saved_progress = saved.progress
    cells.saved_spent = saved.spent
    cells.origin = time.monotonic() - counters.seconds
    cells.warm = all(policy.returns.count for policy in saved.policies.values())
    add_outliers(shared, saved.outliers)
    if saved.extensions:
        shared.post_states("start", saved.extensions)
    shared.merge_statistics()
    shared.schedule_next_hold()
