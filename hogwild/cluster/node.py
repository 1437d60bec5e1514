"""The actor on each node: runs ordinary workers on shared memory of its own, and carries out the hub's orders.

The workers never touch the network. To them this is a run on one machine.
"""

import functools
import tempfile
import time
from pathlib import Path

import numpy as np

from hogwild import block
from hogwild.algorithms.algorithm import Rollout
from hogwild.algorithms.collector import Experience
from hogwild.cluster.connection import own_gpus
from hogwild.cluster.messages import Arrays, Order, Report, all_boards, copy_arrays, optimizer_arrays, set_arrays
from hogwild.cluster.shipping import Parcel, relocated, workers_code
from hogwild.nets.normalizer import Moments
from hogwild.runtime.pool import ProcessPool, RecurringFault
from hogwild.runtime.spawning import order_spares
from hogwild.shared.cells import POLL_SECONDS
from hogwild.shared.job import Job
from hogwild.shared.layout import run_layout
from hogwild.shared.restoring import clear
from hogwild.shared.state import SharedState

# The longest time between two exchanges.
EXCHANGE_SECONDS = 0.25


class Node:
    def start(self, job: Job, parcel: Parcel, workers: int) -> None:
        self.config = config = job.config
        config.collector.num_envs = config.num_envs
        config.collector.workers = workers
        config.training.gpu_ids = own_gpus()
        config.training.learner_gpu = None
        self.folder = tempfile.TemporaryDirectory(prefix="hogwild-")
        moved = parcel.unpack(Path(self.folder.name))
        job.source.id = relocated(job.source.id, moved)
        job.source.baseline = job.source.validation = None  # the evaluator stays on the first machine
        for code in workers_code(job):
            code.source = relocated(code.source, moved)
        job.memory = block.allocate(run_layout(job.specs, config))
        self.shared = shared = SharedState(job.memory, job.specs, config)
        clear(shared)
        self.messages: list[object] = []
        ranks = range(config.algorithm.shared_batch, config.ranks)  # a single learner stays on the first machine
        order_spares(len(ranks))
        self.pool = ProcessPool(job, shared, self.messages.append, ranks)
        self.counted: Arrays = {}
        self.sent_weights = copy_arrays(shared, "weights")
        self.optimizer_due = 0.0

    def _follow(self, order: Order) -> None:
        shared = self.shared
        set_arrays(shared, order.arrays)
        shared.cells.origin = time.monotonic() - order.seconds
        for name, board in all_boards(shared).items():
            if name in order.boards and order.boards[name] != board.read():
                board.post(order.boards[name])

    def _report(self) -> Report:
        shared = self.shared
        experience = Experience()
        cells = shared.cells
        for name, policy in shared.policies.items():
            waiting = {kind: policy.take_moments(kind) for kind in policy.boards}
            experience.moments[name] = {
                kind: functools.reduce(Moments.merge, new) for kind, new in waiting.items() if new
            }
        totals = copy_arrays(shared, "restarts", "reward_sizes") | {"nonfinite": cells.nonfinite.sum(0)}
        totals["frames"] = cells.frames.sum()
        counts = {name: total - self.counted.get(name, 0) for name, total in totals.items()}
        self.counted = totals
        messages = self.messages.copy()
        self.messages[:] = []
        states = {owner: state for owner in ("learner", "worker") if (state := shared.boards[owner].read())}
        return Report(experience, messages, counts, shared.recent_return, shared.outliers, states)

    def share_updates(self, order: Order) -> Report:
        """A3C. The workers may run only `max_staleness` rollouts each beyond this order."""
        shared = self.shared
        config = self.config
        sent_frames = self.counted.get("frames", 0)
        self._follow(order)
        for name, weights in order.weights.items():
            # Added, not assigned, to keep what the workers have learnt while the message was away.
            shared.cells.arrays[name] += weights - self.sent_weights[name]
        if not self.counted:
            shared.cells.warm = order.warm
        shared.cells.frames_elsewhere = order.frames - sent_frames
        allowance = config.cluster.max_staleness * config.workers * config.rollout_frames
        # There is no learning before the first statistics have come back from the evaluator.
        shared.cells.hold_at = min(order.hold_at, order.frames + (allowance if order.warm else not sent_frames))
        deadline = time.monotonic() + (POLL_SECONDS if shared.held else EXCHANGE_SECONDS)
        while time.monotonic() < deadline and shared.frames - order.frames < allowance / 2:
            self.pool.poll(0.01)

        done = self.pool.workers_done
        report = self._report()
        report.done = done
        self.sent_weights = copy_arrays(shared, "weights")
        report.changes = {name: weights - order.weights[name] for name, weights in self.sent_weights.items()}
        if any(change.any() for change in report.changes.values()):  # an idle node's are older than the hub's
            report.arrays = copy_arrays(shared, "buffer.")
        if done or time.monotonic() >= self.optimizer_due:  # only checkpoints need the moments
            report.arrays |= optimizer_arrays(shared)
            self.optimizer_due = time.monotonic() + config.training.checkpoint_seconds / 2
        return report

    def collect_round(self, order: Order) -> Report:
        """Synchronous algorithms. This stands in for the learner, towards one collector."""
        shared = self.shared
        cells = shared.cells
        self._follow(order)
        set_arrays(shared, order.weights)
        cells.warm = order.warm
        cells.round += 1
        while cells.delivered[1] < cells.round:
            self.pool.poll(0.002)
        report = self._report()
        report.experience.frames = int(cells.delivered_frames[1])
        if order.warm:
            for name, policy in shared.policies.items():
                report.experience.rollouts[name] = Rollout(*map(np.copy, policy.rollout))
        return report

    def stop(self) -> None:
        fault = self.pool.unresolved_error()
        self.pool.stop(impatient=lambda: False)
        self.folder.cleanup()
        if fault:
            raise RecurringFault(fault)
