"""Puts a run's workers on a Ray cluster."""

import contextlib
from collections.abc import Callable

from hogwild.cluster.connection import connected
from hogwild.cluster.launcher import ClusterPool, check_resources
from hogwild.config.schema import Config
from hogwild.runtime.placement import Placement
from hogwild.runtime.pool import ProcessPool
from hogwild.shared.job import Job
from hogwild.shared.state import SharedState


class RayPlacement(Placement):
    def connected(self, config: Config) -> contextlib.AbstractContextManager[None]:
        assert config.cluster.address
        return connected(config.cluster.address)

    def room(self, config: Config) -> int:
        return check_resources(config)

    def make_pool(self, job: Job, shared: SharedState, deliver: Callable[[object], None], elastic: bool) -> ProcessPool:
        return ClusterPool(job, shared, deliver, elastic)
