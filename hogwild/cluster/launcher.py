"""A pool whose workers are on Ray nodes: places them, and follows nodes as they go and come."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable

from hogwild.cluster.connection import PATIENCE_SECONDS, Machine, connected, machines, pinned_to, ray_api
from hogwild.cluster.hub import Hub, Link
from hogwild.cluster.node import Node
from hogwild.config.schema import Config
from hogwild.errors import UsageError, one_line
from hogwild.runtime.pool import GRACE_SECONDS, HEALTHY_SECONDS, MAX_EARLY_ERRORS, ProcessPool, RecurringFault
from hogwild.shared.cells import POLL_SECONDS
from hogwild.shared.job import Job
from hogwild.shared.messages import Notice
from hogwild.shared.state import SharedState


def capacity(machine: Machine, config: Config) -> int:
    """A worker cannot span two GPUs, so at 0.4 each, two GPUs hold four workers and not five."""
    share = config.cluster.gpus_per_worker
    if not share:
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
    room = min(sum(capacity(machine, config) for machine in machines()), capacity(unused, config))
    if room < (wanted := config.collector.workers or 1):
        raise UsageError(
            f"{wanted} worker(s) need 1 CPU and {config.cluster.gpus_per_worker:g} GPU each, but the Ray cluster has "
            f"{unused.cpus} CPU and {unused.gpus:g} GPU free. Add nodes, or lower --workers or --gpus-per-worker."
        )
    return config.collector.workers or room


class ClusterPool(ProcessPool):
    """The evaluator, and a synchronous algorithm's learner, stay on this machine as in any run."""

    connected = staticmethod(connected)
    room = staticmethod(check_resources)

    def __init__(self, job: Job, shared: SharedState, deliver: Callable[[object], None]) -> None:
        self.config = config = job.config
        self.synchronous = config.algorithm.shared_batch
        super().__init__(job, shared, deliver, [0, config.ranks] if self.synchronous else [config.ranks])
        self.hub = Hub(job, shared)
        self.ray = ray_api()
        self.limit = math.inf if job.elastic and not self.synchronous else config.workers
        self.losses: Counter[str] = Counter()
        self.avoided_until: dict[str, float] = {}
        self.survey_at = 0.0
        self.patient_until = time.monotonic() + PATIENCE_SECONDS

    @property
    def workers_done(self) -> bool:
        return super().workers_done and not self.hub.training and not any(link.has_workers for link in self.hub.links)

    def poll(self, seconds: float = POLL_SECONDS) -> None:
        super().poll(seconds)
        self._read_messages()
        now = time.monotonic()
        cells = self.shared.cells
        for link in self.hub.links.copy():
            if not link.is_alive():
                self._dismiss_node(link)
        if self.synchronous and now >= self.patient_until:
            self.patient_until = math.inf
            if pending := [rank for rank in range(1, self.config.ranks) if not cells.pulled[rank]]:
                cells.absent[pending] = True  # until each has started
                self.deliver(Notice(f"{len(pending)} worker(s) have not started. Rounds go on without them.", True))
        if now >= self.survey_at and self.hub.training:
            self.survey_at = now + GRACE_SECONDS
            self._fill_nodes()

    def _read_messages(self) -> None:
        while self.hub.messages:
            self.deliver(self.hub.messages.popleft())

    def _dismiss_node(self, link: Link) -> None:
        self.hub.links = [other for other in self.hub.links if other is not link]
        self.ray.kill(link.actor)
        error = link.error
        if not error:
            return
        name = link.machine[:8]
        if isinstance(error, RecurringFault | UsageError):
            raise RecurringFault(f"On node {name}: {getattr(error, 'cause', error)}")
        self.shared.cells.absent[link.rank] = self.synchronous
        self.shared.cells.restarts += 1
        self.losses[name] = (self.losses[name] + 1) * (time.monotonic() - link.started < HEALTHY_SECONDS)
        if isinstance(error, self.ray.exceptions.RayActorError):  # Ray would go on accepting work for a dead node
            self.avoided_until[link.machine] = time.monotonic() + PATIENCE_SECONDS
        elif self.losses[name] >= MAX_EARLY_ERRORS:
            raise RecurringFault(f"Node {name} keeps failing:\n{error}")
        self.deliver(Notice(f"Lost node {name} and its unsent work; training goes on. {one_line(error):.100}", True))

    def _fill_nodes(self) -> None:
        links = self.hub.links
        for machine in machines():
            while time.monotonic() >= self.avoided_until.get(machine.id, 0):
                here = sum(link.workers for link in links if link.machine == machine.id)
                room = min(capacity(machine, self.config) - here, self.limit - sum(link.workers for link in links))
                if room <= 0:
                    break
                workers = 1 if self.synchronous else int(room)
                rank = min(set(range(1, self.config.ranks)) - {link.rank for link in links}) if self.synchronous else 0
                options = {"num_cpus": workers, "num_gpus": gpus_for(workers, self.config)}
                actor = self.ray.remote(Node).options(scheduling_strategy=pinned_to(machine.id), **options).remote()
                links.append(Link(self.hub, actor, machine.id, rank, workers))
                links[-1].start()
                self.deliver(Notice(f"Node {machine.id[:8]} joins with {workers} worker(s)."))
        if not links:
            self.deliver(Notice("No node has room for a worker. Waiting for one to join.", warning=True, once=True))

    def stop(self, impatient: Callable[[], bool]) -> None:
        super().stop(impatient)
        deadline = time.monotonic() + GRACE_SECONDS * (not impatient())
        for link in self.hub.links:
            link.join(deadline - time.monotonic())
            with contextlib.suppress(self.ray.exceptions.RayError):  # the cluster may be going down with us
                self.ray.kill(link.actor)
        self._read_messages()
