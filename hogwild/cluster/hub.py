"""The hub is the command's own process. For each node, a thread sends it orders and adds its reports to the run."""

import threading
import time
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from hogwild.cluster.connection import ray_api
from hogwild.cluster.messages import Order, Report, all_boards, copy_arrays, optimizer_arrays, set_arrays
from hogwild.cluster.shipping import Parcel, workers_code
from hogwild.shared.cells import wait_until
from hogwild.shared.job import Job
from hogwild.shared.messages import Tally
from hogwild.shared.restoring import add_outliers
from hogwild.shared.single_learner import deliver
from hogwild.shared.state import Phase, SharedState
from hogwild.shared.stores import Outbox

# An update is dropped once the rest of the cluster has made this many times `max_staleness` updates a worker.
DROP_FACTOR = 2


class Hub:
    def __init__(self, job: Job, shared: SharedState) -> None:
        self.job = job
        self.shared = shared
        self.outbox = Outbox(shared, 0)
        self.parcel = Parcel([job.source.id, *(code.id for code in workers_code(job))])
        self.links: list[Link] = []
        self.messages: deque[object] = deque()
        # It is only between this process's threads, so it cannot outlive a holder.
        self.lock = threading.Lock()

    @property
    def training(self) -> bool:
        return self.shared.cells.phase == Phase.TRAINING and not self.shared.budget_spent


class Link(threading.Thread):
    """To one node: all of a machine's A3C workers, or the synchronous collector of that `rank`."""

    def __init__(self, hub: Hub, actor: Any, machine: str, rank: int, workers: int) -> None:
        super().__init__(daemon=True)
        self.hub = hub
        self.actor = actor
        self.machine = machine
        self.rank = rank
        self.workers = workers
        self.shared = hub.shared
        self.cells = hub.shared.cells
        self.config = hub.job.config
        hub.job = self.job = replace(hub.job, node=hub.job.node + 1)
        self.started = time.monotonic()
        self.recent_return: float | None = None
        self.error: Exception | None = None
        self.has_workers = False
        """Ray may never find room for the actor."""

    def run(self) -> None:
        ray = ray_api()
        try:
            ray.get(self.actor.start.remote(self.job, self.hub.parcel, self.workers))
            self.has_workers = True
            self._collect_rounds() if self.config.algorithm.shared_batch else self._share_updates()
            ray.get(self.actor.stop.remote())
        except Exception as error:
            self.error = error

    def _order(self, first: bool) -> Order:
        shared = self.shared
        cells = self.cells
        warm = all(policy.statistics()["returns"].count for policy in shared.policies.values())
        hold_at = 0 if cells.confirming else min(cells.hold_at, cells.callbacks_at)
        boards = {
            name: item.read() for name, item in all_boards(shared).items() if first or name not in ("learner", "worker")
        }
        arrays = copy_arrays(shared, "phase", "saved_", "rare_size", "buffer.") | (
            optimizer_arrays(shared) if first else {}
        )
        return Order(shared.frames, shared.seconds, hold_at, warm, boards, arrays, copy_arrays(shared, "weights"))

    def _note(self, report: Report) -> None:
        self.hub.messages += report.messages
        # The last worker's row, since a synchronous learner on this machine writes to the first.
        self.cells.nonfinite[-2] += report.counts["nonfinite"]
        self.cells.restarts += report.counts["restarts"]
        self.cells.reward_sizes += report.counts["reward_sizes"]
        add_outliers(self.shared, report.outliers)
        if self in self.hub.links[:1]:  # the oldest node's are saved
            for owner, state in report.states.items():
                self.shared.boards[owner].post(state)
        self.recent_return = report.recent_return
        if returns := [link.recent_return for link in self.hub.links if link.recent_return is not None]:
            self.cells.recent_return[-1] = np.mean(returns)

    def _share_updates(self) -> None:
        """A3C: adds the node's progress to the master weights, unless it is too stale."""
        hub = self.hub
        report = None
        while not (report and report.done):
            report = ray_api().get(self.actor.share_updates.remote(order := self._order(first=not report)))
            with hub.lock:
                staleness = (self.shared.frames - order.frames) / self.config.rollout_frames
                self._note(report)
                set_arrays(self.shared, report.arrays)  # a node's last report holds the moments to save
                if self.cells.phase != Phase.TRAINING:
                    continue
                workers = sum(link.workers for link in hub.links)
                if fresh := staleness <= DROP_FACTOR * self.config.cluster.max_staleness * workers:
                    for name, change in report.changes.items():
                        self.cells.arrays[name] += change
                hub.outbox.offer(report.experience)
                self.cells.frames[0] += report.counts["frames"]
            metrics: Any = {"dropped_share": not fresh, "nodes": len(hub.links)}
            metrics |= {"staleness": staleness} if fresh else {}
            if report.counts["frames"]:
                hub.messages.append(Tally({f"cluster/{name}": (value, 1) for name, value in metrics.items()}))

    def _collect_rounds(self) -> None:
        """Synchronous algorithms: has the node collect each round that the learner opens."""
        cells = self.cells
        rank = self.rank
        report = None
        cells.absent[rank] = False
        while True:
            wait_until(lambda: cells.round > max(cells.consumed, cells.delivered[rank]) or not self.hub.training)
            if not self.hub.training:
                return
            order = replace(self._order(first=not report), warm=bool(cells.warm[rank]))
            cells.pulled[rank] = number = cells.round
            report = ray_api().get(self.actor.collect_round.remote(order))
            with self.hub.lock:
                self._note(report)
            if cells.consumed < number == cells.round:
                deliver(self.shared, Outbox(self.shared, rank), number, report.experience)
