"""The actor on each node: runs ordinary workers on shared memory of its own, and relays for them to the hub.

The workers never touch the network. To them this is a run on one machine.
"""

import copy
import dataclasses
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hogwild import block
from hogwild.algorithms.algorithm import Rollout
from hogwild.cluster.connection import ray_api
from hogwild.cluster.hub import VISIT_SECONDS, Order, Report, copy_arrays, optimizer_arrays, set_arrays
from hogwild.cluster.shipping import extra_code, unpack_environment, unpack_extras
from hogwild.errors import UsageError
from hogwild.nets.normalizer import Moments
from hogwild.runtime.pool import ProcessPool, RecurringFault
from hogwild.shared.cells import POLL_SECONDS
from hogwild.shared.job import Job
from hogwild.shared.layout import run_layout
from hogwild.shared.messages import Tally
from hogwild.shared.restoring import clear
from hogwild.shared.state import Phase, SharedState


class Relay:
    def __init__(self, job: Job, hub: Any) -> None:
        self.job, self.hub, self.ray = job, hub, ray_api()
        self.shared = SharedState(job.memory, job.specs, job.config)
        clear(self.shared)
        self.messages: list[object] = []
        first = int(job.config.dedicated_learner)
        self.pool = ProcessPool(job, self.shared, self.messages.append, range(first, job.config.ranks))
        self.sent, self.sent_sizes = self.shared.counters(), self.shared.cells.reward_sizes.copy()
        self.sent_nonfinite = self.shared.cells.nonfinite.sum(0)

    def _report(self) -> Report:
        shared, nonfinite, restarts = self.shared, self.shared.cells.nonfinite.sum(0), self.shared.cells.restarts
        report = Report(self.job.node, self.job.config.workers, messages=self.messages.copy())
        report.nonfinite, report.restarts = nonfinite - self.sent_nonfinite, restarts - self.sent.restarts
        report.recent_return, self.sent_nonfinite, self.sent.restarts = shared.recent_return, nonfinite, restarts
        report.env_calls, report.outliers = len(shared.env_calls), shared.outliers
        report.states = {owner: state for owner in ("learner", "worker") if (state := shared.boards[owner].read())}
        sizes = shared.cells.reward_sizes.copy()
        report.reward_sizes, self.sent_sizes = sizes - self.sent_sizes, sizes
        self.messages.clear()
        for name, policy in shared.policies.items():
            for kind, mailboxes in policy.mailboxes.items():
                for packed in [packed for mailbox in mailboxes if (packed := mailbox.take()) is not None]:
                    by_kind, moments = report.experience.moments.setdefault(name, {}), Moments.unpack(packed)
                    by_kind[kind] = by_kind[kind].merge(moments) if kind in by_kind else moments
        return report

    def _follow(self, order: Order) -> None:
        set_arrays(self.shared, order.arrays)
        self.shared.cells.origin = time.monotonic() - order.seconds
        for owner, state in order.states.items():
            if state != self.shared.boards[owner].read():
                self.shared.boards[owner].post(state)
        self.shared.env_calls.append(order.env_calls)
        order.env_calls, order.arrays = b"", {}
        for name, statistics in order.statistics.items():
            for kind, moments in statistics.items():
                self.shared.policies[name].boards[kind].post(moments.pack())

    def share_updates(self) -> None:
        """A3C. The workers may run only `max_staleness` rollouts each beyond the last exchange."""
        shared, config = self.shared, self.job.config
        allowance = config.cluster.max_staleness * config.workers * config.rollout_frames
        order = self.ray.get(self.hub.join.remote())
        shared.cells.warm[:] = order.warm
        base, base_frames, sent_frames, optimizer_due = order.weights, order.frames, 0, 0.0
        while True:
            self._follow(order)
            shared.cells.frames_elsewhere = order.frames - sent_frames
            # No learning before the first statistics have come back from the evaluator.
            waiting = not order.warm and sent_frames > 0
            shared.cells.hold_at = 0 if waiting else min(order.hold_at, order.frames + (allowance if order.warm else 1))
            deadline = time.monotonic() + (POLL_SECONDS if shared.held else VISIT_SECONDS)
            while time.monotonic() < deadline and shared.frames - order.frames < allowance / 2:
                self.pool.poll(0.01)
            last, frames, report = self.pool.workers_done, int(shared.cells.frames.sum()), self._report()
            report.experience.frames, report.base_frames, sent_frames = frames - sent_frames, base_frames, frames
            current = copy_arrays(shared, "weights")
            if report.experience.frames or report.experience.moments or not order.warm or last:
                report.deltas = {name: weights - base[name] for name, weights in current.items()}
                report.arrays = copy_arrays(shared, "buffer.")
                if last or time.monotonic() >= optimizer_due:
                    report.arrays |= optimizer_arrays(shared)
                    optimizer_due = (
                        time.monotonic() + config.training.checkpoint_seconds / 2
                    )  # only checkpoints need them
            began, warm = time.monotonic(), order.warm
            order = self.ray.get(self.hub.exchange.remote(report))
            if last:
                return
            if not order.weights:
                order.warm = warm
                continue
            for name, weights in order.weights.items():
                # Added, not assigned, to keep what the workers have learnt while the message was away.
                shared.cells.arrays[name] += weights - current[name]
            base, base_frames, tally = order.weights, order.frames, Tally()
            tally.add("cluster/round_trip_seconds", time.monotonic() - began)
            tally.add("cluster/exchange_bytes", sum(2 * array.nbytes for array in base.values()))
            self.messages.append(tally)

    def collect_rounds(self, rank: int) -> None:
        """Synchronous algorithms. This stands in for the learner, towards one collector."""
        shared, report = self.shared, self._report()
        budget = self.job.config.collector.total_frames or np.inf
        while True:
            order = self.ray.get(self.hub.next_round.remote(rank, report))
            if order.arrays["phase"] != Phase.TRAINING or order.frames >= budget:
                return
            self._follow(order)
            self.pool.poll(0)
            if order.round:
                set_arrays(shared, order.weights)
                shared.cells.warm[:] = order.warm
                shared.cells.round += 1
                while shared.cells.delivered[1] < shared.cells.round:
                    self.pool.poll(0.002)
            report = self._report()
            if order.round:
                report.round, report.experience.frames = order.round, int(shared.cells.delivered_frames[1])
                for name, policy in shared.policies.items() if order.warm else ():
                    report.experience.rollouts[name] = Rollout(*map(np.copy, policy.rollout or ()))


class Node:
    def run(
        self, job: Job, code: bytes | None, hub: Any, rank: int, workers: int, extras: Sequence[bytes | None] = ()
    ) -> str | None:
        """Work until the run ends. Returns what went wrong, if this node cannot go on.

        `code` is the environment's, and `extras` that of the wrappers, the opponent and the encoder.
        """
        config = copy.deepcopy(job.config)
        config.collector.num_envs, config.collector.workers = job.config.num_envs, workers
        config.training.gpu_ids = list(range(len(ray_api().get_gpu_ids()))) or [-1]
        with tempfile.TemporaryDirectory(prefix="hogwild-") as folder:
            source = copy.copy(job.source)
            source.baseline = source.validation = None  # the evaluator stays on the first machine
            unpack_extras(extra_code(job), extras, Path(folder))
            source.id = unpack_environment(source.id, code, Path(folder))
            try:
                memory = block.allocate(run_layout(job.specs, config))
            except UsageError as error:
                return str(error)
            relay = Relay(dataclasses.replace(job, config=config, source=source, memory=memory), hub)
            try:
                relay.collect_rounds(rank) if config.algorithm.shared_batch else relay.share_updates()
                return relay.pool.unresolved_error()
            except RecurringFault as fault:
                return str(fault)
            finally:
                relay.pool.stop(impatient=lambda: False)
