"""Where a run's workers go. This is the one machine that the command runs on; `cluster` has another."""

import contextlib
from collections.abc import Callable

from hogwild.config.schema import Config
from hogwild.machine import usable_cores
from hogwild.runtime.pool import ProcessPool
from hogwild.shared.job import Job
from hogwild.shared.state import SharedState


class Placement:
    def connected(self, config: Config) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def room(self, config: Config) -> int:
        """How many workers there is a core for."""
        return usable_cores()

    def make_pool(self, job: Job, shared: SharedState, deliver: Callable[[object], None], elastic: bool) -> ProcessPool:
        return ProcessPool(job, shared, deliver)
