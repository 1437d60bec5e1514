"""The actor that nodes talk to. It runs beside the supervisor, and works directly on the run's shared memory."""

import copy
import os
import threading
import time
from dataclasses import dataclass, field

import numpy as np

from hogwild.algorithms.collector import Experience
from hogwild.cluster.handover import receive
from hogwild.nets.normalizer import Moments
from hogwild.shared.cells import wait_until
from hogwild.shared.job import Job
from hogwild.shared.messages import Tally
from hogwild.shared.restoring import add_outliers
from hogwild.shared.single_learner import deliver
from hogwild.shared.state import Phase, SharedState
from hogwild.shared.stores import Outbox
from hogwild.storage.score import Outliers

LONG_POLL_SECONDS = 0.25
# A node that has been silent this long no longer counts as part of the run.
SILENT_SECONDS = 5
# An update is dropped once the rest of the cluster has made this many times `max_staleness` updates a worker.
DROP_FACTOR = 2

Arrays = dict[str, np.ndarray]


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
    optimizers: dict[str, Arrays] = field(default_factory=dict)
    round: int = 0
    env_calls: int = 0
    """How many bytes of the callbacks' calls the node has."""
    buffers: dict[str, Arrays] = field(default_factory=dict)
    outliers: dict[str, Outliers] = field(default_factory=dict)
    reward_sizes: np.ndarray | int = 0
    states: dict[str, bytes] = field(default_factory=dict)
    """By owner, those that this node's first worker keeps."""


@dataclass
class Order:
    """The state of the run, as a node needs it."""

    phase: int
    frames: int
    seconds: float
    hold_at: float
    round: int = 0
    warm: bool = False
    weights: Arrays = field(default_factory=dict)
    statistics: dict[str, dict[str, Moments]] = field(default_factory=dict)
    optimizers: dict[str, Arrays] = field(default_factory=dict)
    saved_progress: float = 0.0
    env_calls: bytes = b""
    buffers: dict[str, Arrays] = field(default_factory=dict)
    saved_spent: float = 0.0
    states: dict[str, bytes] = field(default_factory=dict)
    reward_sizes: np.ndarray | int = 0


class Hub:
    def __init__(self, job: Job, supervisor: int | str) -> None:
        """`supervisor` is the address of its Handover, or on Linux its process id."""
        descriptor = (
            receive(supervisor)
            if isinstance(supervisor, str)
            else os.open(f"/proc/{supervisor}/fd/{job.memory}", os.O_RDWR)
        )
        self.shared, self.config = SharedState(descriptor, job.specs, job.config), job.config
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
        confirming = bool(shared.cells.confirming)
        order = Order(
            shared.cells.phase,
            shared.frames,
            shared.seconds,
            0 if confirming else min(shared.cells.hold_at, shared.cells.callbacks_at),
        )
        order.saved_progress, order.saved_spent = shared.cells.saved_progress, shared.cells.saved_spent
        order.states = {owner: shared.boards[owner].read() for owner in ("start", "evaluator")}
        order.env_calls = shared.env_calls.since(env_calls)
        if with_weights:
            order.buffers = {name: copy.deepcopy(policy.buffers) for name, policy in shared.policies.items()}
            order.weights = {name: policy.weights.copy() for name, policy in shared.policies.items()}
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
        self.shared.cells.reward_sizes[-1] += report.reward_sizes
        for owner, state in (
            report.states.items() if report.node == min(self.heard) else ()
        ):  # the oldest node's are saved
            self.shared.boards[owner].post(state)
        if returns := [item.recent_return for _, item in self.heard.values() if item.recent_return is not None]:
            self.shared.cells.recent_return[-1] = np.mean(returns)

    def join(self) -> Order:
        order = self._order(with_weights=True)
        order.states = {owner: board.read() for owner, board in self.shared.boards.items()}
        order.reward_sizes = self.shared.cells.reward_sizes.sum(0)
        for name, policy in self.shared.policies.items():
            order.optimizers[name] = {key: array.copy() for key, array in policy.optimizer.items()}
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
                for name, policy in shared.policies.items() if fresh else ():
                    policy.weights += report.deltas[name]
                    for key, array in report.buffers.get(name, {}).items():
                        policy.buffers[key][...] = array
                    for key, array in report.optimizers.get(name, {}).items():
                        policy.optimizer[key][:] = array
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
        shared, deadline = self.shared, time.monotonic() + LONG_POLL_SECONDS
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
