"""The actor that nodes talk to. It runs beside the supervisor, and works directly on the run's shared memory."""

import threading
import time
from dataclasses import dataclass, field

import numpy as np

from hogwild.algorithms.collector import Experience
from hogwild.cluster.handover import receive
from hogwild.nets.normalizer import Statistics
from hogwild.shared.cells import wait_until
from hogwild.shared.job import Job
from hogwild.shared.messages import Tally
from hogwild.shared.restoring import add_outliers
from hogwild.shared.single_learner import deliver
from hogwild.shared.state import Phase, SharedState
from hogwild.shared.stores import Outbox
from hogwild.shared_optim import moment_names
from hogwild.storage.score import Outliers

# How long a collector's request waits for its round, and how often the supervisor asks for messages.
VISIT_SECONDS = 0.25
# A node that has been silent this long no longer counts as part of the run.
SILENT_SECONDS = 5
# An update is dropped once the rest of the cluster has made this many times `max_staleness` updates a worker.
DROP_FACTOR = 2

Arrays = dict[str, np.ndarray]
"""Copies of shared arrays, by their names in the run's layout."""
SCHEDULE = ("phase", "saved_progress", "saved_spent", "rare_size")


def copy_arrays(shared: SharedState, *kinds: str) -> Arrays:
    """Those whose names begin with one of these, after any policy's number."""
    arrays = shared.cells.arrays
    return {name: array.copy() for name, array in arrays.items() if name.rpartition("/")[2].startswith(kinds)}


def set_arrays(shared: SharedState, arrays: Arrays) -> None:
    for name, array in arrays.items():
        shared.cells.arrays[name][...] = array


def optimizer_arrays(shared: SharedState) -> Arrays:
    return copy_arrays(shared, "step", *moment_names(shared.config.optimizer))


@dataclass
class Report:
    """What a node has done since its last exchange. Dictionaries are keyed by policy."""

    node: int
    workers: int
    experience: Experience = field(default_factory=Experience)
    messages: list[object] = field(default_factory=list)
    nonfinite: np.ndarray | int = 0
    restarts: int = 0
    recent_return: float | None = None
    deltas: Arrays = field(default_factory=dict)
    base_frames: int = 0
    """The run's frame count when the node took the weights that `deltas` are relative to."""
    arrays: Arrays = field(default_factory=dict)
    round: int = 0
    env_calls: int = 0
    """How many bytes of the callbacks' calls the node has."""
    outliers: dict[str, Outliers] = field(default_factory=dict)
    reward_sizes: np.ndarray | int = 0
    states: dict[str, bytes] = field(default_factory=dict)
    """By owner, those that this node's first worker keeps."""


@dataclass
class Order:
    """The state of the run, as a node needs it."""

    frames: int
    seconds: float
    hold_at: float
    env_calls: bytes
    arrays: Arrays
    states: dict[str, bytes]
    round: int = 0
    warm: bool = False
    weights: Arrays = field(default_factory=dict)
    statistics: dict[str, Statistics] = field(default_factory=dict)


class Hub:
    def __init__(self, job: Job, address: str) -> None:
        """`address` is that of the supervisor's Handover."""
        self.shared, self.config = SharedState(receive(address), job.specs, job.config), job.config
        self.outbox = Outbox(self.shared, 0)
        self.messages: list[object] = []
        self.heard: dict[int, tuple[float, Report]] = {}
        # Between this actor's threads only, so it cannot outlive a holder.
        self.lock = threading.Lock()

    def drain(self) -> list[object]:
        with self.lock:
            messages, self.messages = self.messages, []
        return messages

    def _order(self, with_weights: bool, env_calls: int = 0) -> Order:
        shared = self.shared
        hold_at = 0 if shared.cells.confirming else min(shared.cells.hold_at, shared.cells.callbacks_at)
        states = {owner: shared.boards[owner].read() for owner in ("start", "evaluator")}
        calls, arrays = shared.env_calls.since(env_calls), copy_arrays(shared, *SCHEDULE, "buffer.")
        order = Order(shared.frames, shared.seconds, hold_at, calls, arrays, states)
        if with_weights:
            order.weights = copy_arrays(shared, "weights")
            order.statistics = {name: policy.statistics() for name, policy in shared.policies.items()}
            order.warm = all(statistics["returns"].count for statistics in order.statistics.values())
        return order

    def _note(self, report: Report) -> None:
        now = time.monotonic()
        self.heard = {node: item for node, item in self.heard.items() if now - item[0] < SILENT_SECONDS}
        self.heard[report.node] = (now, Report(report.node, report.workers, recent_return=report.recent_return))
        self.messages += report.messages
        # The last worker's row, since a synchronous learner on this machine writes to the first.
        self.shared.cells.nonfinite[self.config.ranks - 1] += report.nonfinite
        self.shared.cells.restarts += report.restarts
        add_outliers(self.shared, report.outliers)
        self.shared.cells.reward_sizes += report.reward_sizes
        for owner, state in (
            report.states.items() if report.node == min(self.heard) else ()
        ):  # the oldest node's are saved
            self.shared.boards[owner].post(state)
        if returns := [item.recent_return for _, item in self.heard.values() if item.recent_return is not None]:
            self.shared.cells.recent_return[-1] = np.mean(returns)

    def join(self) -> Order:
        order = self._order(with_weights=True)
        order.states = {owner: board.read() for owner, board in self.shared.boards.items()}
        order.arrays |= order.weights | optimizer_arrays(self.shared)
        return order

    def exchange(self, report: Report) -> Order:
        """A3C: add a node's progress to the master weights, and return them."""
        with self.lock:
            began, shared, tally = time.thread_time(), self.shared, Tally()
            self._note(report)
            if shared.cells.phase == Phase.TRAINING and report.deltas:
                staleness = (shared.frames - report.base_frames) / self.config.rollout_frames
                workers = sum(item.workers for _, item in self.heard.values())
                fresh = staleness <= DROP_FACTOR * self.config.cluster.max_staleness * workers
                if fresh:
                    set_arrays(shared, report.arrays)
                    for name, delta in report.deltas.items():
                        shared.cells.arrays[name] += delta
                self.outbox.offer(report.experience)
                shared.cells.frames[0] += report.experience.frames
                tally.add("cluster/staleness", staleness if fresh else 0, int(fresh))
                tally.add("cluster/dropped_share", not fresh)
                tally.add("cluster/nodes", len(self.heard))
                tally.add("cluster/hub_seconds", time.thread_time() - began)
                self.messages.append(tally)
            return self._order(bool(report.deltas), report.env_calls)

    def next_round(self, rank: int, report: Report) -> Order:
        """Synchronous algorithms: take a collector's rollout, if it has one, and wait a while for its next round."""
        shared, deadline = self.shared, time.monotonic() + VISIT_SECONDS
        with self.lock:
            self._note(report)
        shared.cells.absent[rank] = False
        if shared.cells.consumed < report.round == shared.cells.round:
            deliver(shared, Outbox(shared, rank), report.round, report.experience)

        def due() -> bool:
            return bool(shared.cells.round > max(shared.cells.consumed, shared.cells.delivered[rank]))

        wait_until(lambda: due() or time.monotonic() > deadline)
        if not due():
            return self._order(False, report.env_calls)
        order = self._order(True, report.env_calls)
        order.warm = bool(shared.cells.warm[rank])
        order.round = shared.cells.pulled[rank] = shared.cells.round
        return order
