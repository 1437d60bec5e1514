"""The workers have every copy, and the last of them lends its own to whoever needs one."""

import fcntl
import os
from typing import Any

from hogwild.errors import UsageError
from hogwild.extension import Extension
from hogwild.extensions.few_instances import Settings
from hogwild.shared.cells import wait_until
from hogwild.utils import counted

QUIET_LOG_STD = -1.0


class FewInstances(Extension):
    """The right to those copies is a lock on a file, and so is a request for it. Both end if their holder is killed."""

    needs_real_envs = True
    state_owner = "evaluator"  # so that synchronous training waits while the evaluator has the copies

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.locks: list[int] = []

    def plan(self, planning: Any) -> None:
        found = planning.found
        config = planning.settings()
        most = self.settings.max_instances
        assert most
        if config.cluster.address:
            raise UsageError("--max-instances is for one machine, and cannot be used with Ray.")
        agents = config.multi_agent.copies
        batched = planning.task.facts.batched
        workers = config.workers
        envs = config.num_envs
        if "collector.workers" not in found.given:
            each = 1 if batched else agents * (envs if "collector.num_envs" in found.given else 1)
            workers = min(workers, max(most // each, 1))
        envs = envs if batched else min(envs, max(most // workers // agents, 1))
        if config.algorithm.shared_batch and config.training.adapt and not found.has_weights:
            found.choose("network.log_std_init", QUIET_LOG_STD, "loud noise takes many steps to unlearn")
        planning.use_fewer_copies(workers, envs, f"only {counted(most, 'instance')} may be open")

    def prepare(self, plan: Any) -> None:
        config = self.config
        most = self.settings.max_instances or 0
        needed = config.workers * (1 if config.facts.batched else config.num_envs * config.multi_agent.copies)
        if needed > most:
            raise UsageError(f"These workers would open {needed:,} copies, and --max-instances is {most:,}. Use fewer.")
        if not config.facts.batched:  # the evaluator borrows one worker's
            config.eval.num_envs = min(config.eval.num_envs or config.num_envs, config.num_envs)
        if config.algorithm.repeatable and "eval.interval_frames" not in config.facts.given:
            # Lending the copies ends their episodes, so most must end before that.
            lent_after = 4 * (config.facts.episode_frames or 0) * config.workers * config.num_envs
            config.eval.interval_frames = max(config.eval.interval_frames or 0, lent_after)

    @property
    def lends(self) -> bool:
        return bool(self.process.job.index == self.config.ranks - 1)

    def _lock(self, name: str, mode: int) -> int | None:
        lock = os.open(self.process.job.best_path.with_name(name), os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(lock, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return None
        return lock

    def _is_asked_for(self) -> bool:
        lock = self._lock(".wanted", fcntl.LOCK_EX)
        if lock is not None:
            os.close(lock)
        return lock is None

    def _acquire(self, name: str, mode: int) -> None:
        def succeeds() -> bool:
            (self.process.heartbeat if self.process.role == "evaluator" else self.process.store.heartbeat).check()
            if not (self.lends and self._is_asked_for()) and (lock := self._lock(name, mode)) is not None:
                self.locks.append(lock)
                return True
            return False

        wait_until(succeeds)

    def before_opening_envs(self) -> None:
        has_its_own = self.config.dedicated_learner <= self.process.job.index < self.config.ranks - 1
        if not (self.locks or has_its_own):
            if not self.lends:
                self._acquire(".wanted", fcntl.LOCK_SH)
            self._acquire(".turn", fcntl.LOCK_EX)

    def after_closing_envs(self) -> None:
        while self.locks:
            os.close(self.locks.pop())

    def while_waiting(self) -> None:
        if self.locks and (not self.lends or self._is_asked_for()):
            self.process.close_envs()
