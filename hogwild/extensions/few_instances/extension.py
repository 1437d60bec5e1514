"""The workers have every copy, and the last of them lends its own to whoever needs one."""

import contextlib
import functools
from typing import Any

from filelock import FileLock, Timeout

from hogwild.errors import UsageError
from hogwild.extension import Extension
from hogwild.shared.cells import wait_until
from hogwild.utils import counted

QUIET_LOG_STD = -1.0


class FewInstances(Extension):
    """The right to those copies is a lock on a file, and so is a request for it. Both end if their holder is killed."""

    needs_real_envs = True
    state_owner = "evaluator"  # so that synchronous training waits while the evaluator has the copies

    def plan(self, planning: Any) -> None:
        found = planning.found
        config = planning.settings()
        most = self.settings.max_instances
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
        most = self.settings.max_instances
        needed = config.workers * (1 if config.facts.batched else config.num_envs * config.multi_agent.copies)
        if needed > most:
            raise UsageError(f"These workers would open {needed:,} copies, and --max-instances is {most:,}. Use fewer.")
        if not config.facts.batched:  # the evaluator borrows one worker's
            config.eval.num_envs = min(config.eval.num_envs or config.num_envs, config.num_envs)
        if config.algorithm.shared_batch and "eval.interval_frames" not in config.facts.given:
            # Lending the copies ends their episodes, so most must end before that.
            lent_after = 4 * (config.facts.episode_frames or 0) * config.workers * config.num_envs
            config.eval.interval_frames = max(config.eval.interval_frames or 0, lent_after)

    @property
    def lends(self) -> bool:
        return bool(self.process.job.index == self.config.ranks - 1)

    @functools.cached_property
    def locks(self) -> list[Any]:
        """The request, and the right."""
        return [FileLock(self.process.job.best_path.with_name(name), blocking=False) for name in (".wanted", ".turn")]

    def _is_asked_for(self) -> bool:
        with contextlib.suppress(Timeout), self.locks[0]:
            return False
        return True

    def _acquire(self, lock: Any) -> bool:
        self.process.heartbeat.check()
        with contextlib.suppress(Timeout):
            if not (lock.is_locked or (self.lends and self._is_asked_for())):
                lock.acquire()
        return lock.is_locked

    def before_opening_envs(self) -> None:
        has_its_own = self.config.learners <= self.process.job.index < self.config.ranks - 1
        if not has_its_own:
            for lock in self.locks[self.lends :]:
                wait_until(functools.partial(self._acquire, lock))

    def after_closing_envs(self) -> None:
        for lock in reversed(self.locks):
            lock.release()

    def while_waiting(self) -> None:
        if self.locks[1].is_locked and (not self.lends or self._is_asked_for()):
            self.process.close_envs()
