"""A pool whose workers are on Ray nodes: places them, and follows nodes as they go and come."""

import dataclasses
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hogwild.cluster.connection import PATIENCE_SECONDS, Machine, machines, pinned_to, ray_api
from hogwild.cluster.handover import Handover
from hogwild.cluster.hub import VISIT_SECONDS, Hub
from hogwild.cluster.node import Node
from hogwild.cluster.shipping import extra_code, pack_environment
from hogwild.config.schema import Config
from hogwild.errors import UsageError, one_line
from hogwild.runtime.pool import GRACE_SECONDS, HEALTHY_SECONDS, MAX_EARLY_ERRORS, ProcessPool, RecurringFault
from hogwild.shared.cells import POLL_SECONDS
from hogwild.shared.job import Job
from hogwild.shared.messages import Notice
from hogwild.shared.state import Phase, SharedState


def _capacity(machine: Machine, config: Config) -> int:
    """A worker cannot span two GPUs, so at 0.4 each, two GPUs hold four workers and not five."""
    if not (share := config.cluster.gpus_per_worker):
        return machine.cpus
    whole, part = divmod(machine.gpus + 1e-9, 1)
    return min(machine.cpus, int(whole) * int(1 / share + 1e-9) + int(part / share))


def gpus_for(workers: int, config: Config) -> float:
    """What to ask Ray for, which takes a share of one GPU or a number of whole ones."""
    share = config.cluster.gpus_per_worker
    return workers * share if workers * share <= 1 else math.ceil(workers / int(1 / share + 1e-9))


def check_resources(config: Config) -> int:
    """The number of workers to start with."""
    free = ray_api().available_resources()
    unused = Machine("", int(free.get("CPU", 0)), free.get("GPU", 0))
    room = min(sum(_capacity(machine, config) for machine in machines()), _capacity(unused, config))
    if room < (wanted := config.collector.workers or 1):
        raise UsageError(
            f"{wanted} worker(s) need 1 CPU and {config.cluster.gpus_per_worker:g} GPU each, but the Ray cluster has "
            f"{unused.cpus} CPU and {unused.gpus:g} GPU free. Add nodes, or lower --workers or --gpus-per-worker."
        )
    return config.collector.workers or room


@dataclass
class NodeSlot:
    """One Node actor: all of a machine's A3C workers, or one synchronous collector."""

    machine: str
    rank: int
    workers: int
    actor: Any
    result: Any
    started: float


class ClusterPool(ProcessPool):
    """The evaluator, and a synchronous algorithm's learner, stay on this machine as in any run."""

    def __init__(self, job: Job, shared: SharedState, deliver: Callable[[object], None], elastic: bool) -> None:
        config = job.config
        super().__init__(job, shared, deliver, [0, config.ranks] if config.algorithm.shared_batch else [config.ranks])
        self.job, self.config, self.ray = job, config, ray_api()
        self.limit = math.inf if elastic and not config.algorithm.shared_batch else config.workers
        self.code = pack_environment(job.source.id)
        self.extras = [pack_environment(code.id) for code in extra_code(job)]
        here = pinned_to(self.ray.get_runtime_context().get_node_id())
        threads = config.workers + 2 if config.algorithm.shared_batch else 1
        options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": 0, "max_concurrency": threads}
        self.handover = Handover(job.memory)
        self.hub = self.ray.remote(Hub).options(scheduling_strategy=here, **options).remote(job, self.handover.address)
        self.inbox = self.hub.drain.remote()
        self.node_slots: list[NodeSlot] = []
        self.losses: dict[str, int] = {}
        self.avoided_until: dict[str, float] = {}
        self.visit_at = self.survey_at = 0.0
        self.serial, self.no_workers = 0, False
        self.patient_until = time.monotonic() + PATIENCE_SECONDS if config.algorithm.shared_batch else math.inf

    @property
    def workers_done(self) -> bool:
        return super().workers_done and not self._training() and not self.node_slots

    def _training(self) -> bool:
        return self.shared.cells.phase == Phase.TRAINING and not self.shared.budget_spent

    def poll(self, seconds: float = POLL_SECONDS) -> None:
        super().poll(seconds)
        now = time.monotonic()
        if now >= self.visit_at:
            self.visit_at = now + VISIT_SECONDS
            self._read_messages(0)
            self._check_nodes()
        if now >= self.patient_until:
            self.patient_until = math.inf
            if pending := [rank for rank in range(1, self.config.ranks) if not self.shared.cells.pulled[rank]]:
                self.shared.cells.absent[pending] = True  # until each asks for its first round
                self.deliver(Notice(f"{len(pending)} worker(s) have not started. Rounds go on without them.", True))
        if now >= self.survey_at and self._training():
            self.survey_at = now + GRACE_SECONDS
            self._fill_slots()

    def _read_messages(self, patience: float) -> None:
        if self.ray.wait([self.inbox], timeout=patience)[0]:
            ready, self.inbox = self.inbox, self.hub.drain.remote()
            try:
                for message in self.ray.get(ready):
                    self.deliver(message)
            except self.ray.exceptions.RayActorError as error:
                # Ray restarts a hub that was killed, and all that it knew is in shared memory.
                if getattr(error, "actor_init_failed", False):
                    raise RecurringFault(f"The hub could not start beside this process:\n{error}") from None

    def _check_nodes(self) -> None:
        results = [slot.result for slot in self.node_slots]
        ended = self.ray.wait(results, num_returns=len(results), timeout=0)[0] if results else []
        for slot in [slot for slot in self.node_slots if slot.result in ended]:
            self.node_slots.remove(slot)
            try:
                if fault := self.ray.get(slot.result):
                    raise RecurringFault(f"On node {slot.machine[:8]}: {fault}")
            except self.ray.exceptions.RayError as error:
                self._lose(slot, error)
            finally:
                self.ray.kill(slot.actor)

    def _lose(self, slot: NodeSlot, error: Exception) -> None:
        self.shared.cells.absent[slot.rank] = self.config.algorithm.shared_batch
        self.shared.cells.restarts += 1
        early = time.monotonic() - slot.started < HEALTHY_SECONDS
        self.losses[slot.machine] = self.losses.get(slot.machine, 0) + 1 if early else 0
        is_ours = isinstance(error, self.ray.exceptions.RayTaskError)
        if is_ours and self.losses[slot.machine] >= MAX_EARLY_ERRORS:
            raise RecurringFault(f"Node {slot.machine[:8]} keeps failing:\n{error}")
        if not is_ours:  # Ray would go on accepting work for a dead node
            self.avoided_until[slot.machine] = time.monotonic() + PATIENCE_SECONDS
        cause = one_line(error).partition(": ")[0] if not is_ours else str(error).strip().splitlines()[-1]
        self.deliver(Notice(f"Lost node {slot.machine[:8]} and its unsent work; training goes on. {cause}", True))

    def _fill_slots(self) -> None:
        for machine in machines():
            while time.monotonic() >= self.avoided_until.get(machine.id, 0):
                here = sum(slot.workers for slot in self.node_slots if slot.machine == machine.id)
                vacant = self.limit - sum(slot.workers for slot in self.node_slots)
                room = int(min(_capacity(machine, self.config) - here, vacant))
                if room <= 0:
                    break
                self._start_node(machine, 1 if self.config.algorithm.shared_batch else room)
        if not self.node_slots and not self.no_workers:
            self.deliver(Notice("No node has room for a worker. Waiting for one to join.", warning=True))
        self.no_workers = not self.node_slots

    def _start_node(self, machine: Machine, workers: int) -> None:
        taken = {slot.rank for slot in self.node_slots}
        rank = min(set(range(1, self.config.ranks)) - taken) if self.config.algorithm.shared_batch else 0
        resources = {"num_cpus": workers, "num_gpus": gpus_for(workers, self.config)}
        actor = self.ray.remote(Node).options(scheduling_strategy=pinned_to(machine.id), **resources).remote()
        self.serial += 1
        result = actor.run.remote(
            dataclasses.replace(self.job, node=self.serial), self.code, self.hub, rank, workers, self.extras
        )
        self.node_slots.append(NodeSlot(machine.id, rank, workers, actor, result, time.monotonic()))
        self.deliver(Notice(f"Node {machine.id[:8]} joins with {workers} worker(s)."))

    def stop(self, impatient: Callable[[], bool]) -> None:
        try:
            super().stop(impatient)
            if results := [slot.result for slot in self.node_slots if not impatient()]:
                self.ray.wait(results, num_returns=len(results), timeout=2)
            for _ in range(2):  # the first answer may predate the nodes' last reports
                self._read_messages(0.5)
            for actor in (*(slot.actor for slot in self.node_slots), self.hub):
                self.ray.kill(actor)
        except (self.ray.exceptions.RayError, RecurringFault):
            pass  # the cluster is going down with us, and the save must still happen
        finally:
            self.handover.close()
