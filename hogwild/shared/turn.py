"""Under `--max-instances`, the workers have every copy, and the last of them lends its own to whoever needs one."""

import fcntl
import os
from collections.abc import Callable

from hogwild.shared.cells import wait_until
from hogwild.shared.job import Job
from hogwild.shared.state import SharedState


class Turn:
    """The right to have those copies open. It is a lock on a file, which the kernel drops if its holder is killed."""

    def __init__(self, job: Job, shared: SharedState, check: Callable[[], None]) -> None:
        """`check` raises once the run is over."""
        self.wanted, self.index, self.check = shared.cells.turn_wanted, job.index, check
        self.path, self.lends = job.best_path.with_name(".turn"), job.index == job.config.ranks - 1
        self.applies = bool(job.config.collector.max_instances)
        self.lock: int | None = None

    @property
    def asked_for(self) -> bool:
        return self.applies and self.lends and bool(self.wanted.any())

    def _try(self) -> bool:
        self.check()
        if self.asked_for:
            return False
        lock = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.lock = lock
        except BlockingIOError:
            os.close(lock)
        return self.lock is not None

    def take(self) -> None:
        if self.applies and self.lock is None:
            self.wanted[self.index] = not self.lends
            wait_until(self._try)

    def release(self) -> None:
        """Call once the copies are closed."""
        if self.lock is not None:
            os.close(self.lock)
        self.lock, self.wanted[self.index] = None, False
