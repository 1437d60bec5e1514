"""A crew whose workers are on Ray nodes: places them, and follows nodes as they go and come."""

import dataclasses
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hogwild.cluster.connection import Machine, machines, pinned_to, ray_api
from hogwild.cluster.hub import Hub
from hogwild.cluster.node import Node
from hogwild.cluster.shipping import pack_environment
from hogwild.config import Config
from hogwild.crew import POLL_SECONDS, Crew, RecurringFault
from hogwild.errors import UsageError, one_line
from hogwild.job import Job, Notice
from hogwild.shared_state import Phase, SharedState

VISIT_SECONDS = 0.25
SURVEY_SECONDS = 2.0
# Losses on one node that stays in the cluster, each within HEALTHY_SECONDS of a start, before the run fails.
MAX_EARLY_LOSSES = 3
HEALTHY_SECONDS = 60
# Ray takes about this long to admit that a node is dead, and would accept work for it meanwhile.
QUARANTINE_SECONDS = 25


def _capacity(machine: Machine, config: Config) -> int:
    share = config.cluster.gpus_per_worker
    return min(machine.cpus, int(machine.gpus / share + 1e-9)) if share else machine.cpus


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
class Posting:
    """One Node actor: all of a machine's A3C workers, or one synchronous collector."""

    machine: str
    rank: int
    workers: int
    actor: Any
    result: Any
    started: float


class ClusterCrew(Crew):
    """The evaluator, and a synchronous algorithm's learner, stay on this machine as in any run."""

    def __init__(self, job: Job, shared: SharedState, deliver: Callable[[object], None], elastic: bool) -> None:
        config = job.config
        super().__init__(job, shared, deliver, [0, config.ranks] if config.synchronous else [config.ranks])
        self.job, self.config, self.ray = job, config, ray_api()
        self.limit = math.inf if elastic and not config.synchronous else config.workers
        self.code = pack_environment(job.source.id)
        here = pinned_to(self.ray.get_runtime_context().get_node_id())
        threads = config.workers + 2 if config.synchronous else 1
        options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": 0, "max_concurrency": threads}
        self.hub = self.ray.remote(Hub).options(scheduling_strategy=here, **options).remote(job, os.getpid())
        self.mail = self.hub.drain.remote()
        self.postings: list[Posting] = []
        self.losses: dict[str, int] = {}
        self.shunned_until: dict[str, float] = {}
        self.visit_at = self.survey_at = 0.0
        self.serial, self.deserted = 0, False

    @property
    def workers_done(self) -> bool:
        return super().workers_done and not self._training() and not self.postings

    def _training(self) -> bool:
        return self.shared.phase == Phase.TRAINING and not self.shared.budget_spent

    def tend(self, seconds: float = POLL_SECONDS) -> None:
        super().tend(seconds)
        now = time.monotonic()
        if now >= self.visit_at:
            self.visit_at = now + VISIT_SECONDS
            self._read_mail(0)
            self._check_postings()
        if now >= self.survey_at and self._training():
            self.survey_at = now + SURVEY_SECONDS
            self._fill_vacancies()

    def _read_mail(self, patience: float) -> None:
        if self.ray.wait([self.mail], timeout=patience)[0]:
            letter, self.mail = self.mail, self.hub.drain.remote()
            try:
                for message in self.ray.get(letter):
                    self.deliver(message)
            except self.ray.exceptions.RayActorError as error:
                # Ray restarts a hub that was killed, and all that it knew is in shared memory.
                if getattr(error, "actor_init_failed", False):
                    raise RecurringFault(f"The hub could not start beside this process:\n{error}") from None

    def _check_postings(self) -> None:
        results = [posting.result for posting in self.postings]
        ended = self.ray.wait(results, num_returns=len(results), timeout=0)[0] if results else []
        for posting in [posting for posting in self.postings if posting.result in ended]:
            self.postings.remove(posting)
            try:
                if fault := self.ray.get(posting.result):
                    raise RecurringFault(f"On node {posting.machine[:8]}: {fault}")
            except self.ray.exceptions.RayError as error:
                self._lose(posting, error)
            finally:
                self.ray.kill(posting.actor)

    def _lose(self, posting: Posting, error: Exception) -> None:
        self.shared["absent"][posting.rank] = self.config.synchronous
        self.shared["restarts"][0] += 1
        early = time.monotonic() - posting.started < HEALTHY_SECONDS
        self.losses[posting.machine] = self.losses.get(posting.machine, 0) + 1 if early else 0
        is_ours = isinstance(error, self.ray.exceptions.RayTaskError)
        if is_ours and self.losses[posting.machine] >= MAX_EARLY_LOSSES:
            raise RecurringFault(f"Node {posting.machine[:8]} keeps failing:\n{error}")
        if not is_ours:
            self.shunned_until[posting.machine] = time.monotonic() + QUARANTINE_SECONDS
        cause = one_line(error).partition(": ")[0] if not is_ours else str(error).strip().splitlines()[-1]
        self.deliver(Notice(f"Lost node {posting.machine[:8]} and its unsent work; training goes on. {cause}", True))

    def _fill_vacancies(self) -> None:
        for machine in machines():
            while time.monotonic() >= self.shunned_until.get(machine.id, 0):
                here = sum(posting.workers for posting in self.postings if posting.machine == machine.id)
                vacant = self.limit - sum(posting.workers for posting in self.postings)
                room = int(min(_capacity(machine, self.config) - here, vacant))
                if room <= 0:
                    break
                self._post(machine, 1 if self.config.synchronous else room)
        if not self.postings and not self.deserted:
            self.deliver(Notice("No node has room for a worker. Waiting for one to join.", warning=True))
        self.deserted = not self.postings

    def _post(self, machine: Machine, workers: int) -> None:
        taken = {posting.rank for posting in self.postings}
        rank = min(set(range(1, self.config.ranks)) - taken) if self.config.synchronous else 0
        gpus = workers * self.config.cluster.gpus_per_worker
        resources = {"num_cpus": workers, "num_gpus": math.ceil(gpus - 1e-9) if gpus > 1 else gpus}
        actor = self.ray.remote(Node).options(scheduling_strategy=pinned_to(machine.id), **resources).remote()
        self.serial += 1
        result = actor.run.remote(dataclasses.replace(self.job, node=self.serial), self.code, self.hub, rank, workers)
        self.postings.append(Posting(machine.id, rank, workers, actor, result, time.monotonic()))
        self.deliver(Notice(f"Node {machine.id[:8]} joins with {workers} worker(s)."))

    def stop(self, impatient: Callable[[], bool]) -> None:
        try:
            super().stop(impatient)
            if results := [posting.result for posting in self.postings if not impatient()]:
                self.ray.wait(results, num_returns=len(results), timeout=2)
            for _ in range(2):  # the first answer may predate the nodes' last reports
                self._read_mail(0.5)
            for actor in (*(posting.actor for posting in self.postings), self.hub):
                self.ray.kill(actor)
        except (self.ray.exceptions.RayError, RecurringFault):
            pass  # the cluster is going down with us, and the save must still happen
