"""Keeps a run's processes alive: notices deaths and hangs, replaces, and gives up on faults that recur."""

import dataclasses
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from multiprocessing.connection import wait

from hogwild.job import Job, Notice
from hogwild.process import Child
from hogwild.shared_state import Phase, SharedState
from hogwild.task import CREATION_PATIENCE

POLL_SECONDS = 0.1
# A signal sent to the whole group may reach a child just before the supervisor.
RESTART_DELAY_SECONDS = 0.3
STOP_GRACE_SECONDS = 2.0
CENSUS_SECONDS = 2.0
# A process that got this far before it failed was healthy, and its fault does not count as recurring.
HEALTHY_FRAMES = 1000
HEALTHY_SECONDS = 300
# Kills from outside (the OOM killer, an administrator) get more patience than the process's own errors.
MAX_EARLY_ERRORS = 3
MAX_EARLY_KILLS = 6


class RecurringFault(Exception):
    """A process keeps failing. The message holds the first failure in full."""


@dataclass
class Post:
    """A worker's rank or the evaluator's place, which outlasts the processes that fill it."""

    job: Job
    child: Child | None = None
    done: bool = False
    start_at: float = 0.0
    strikes: int = 0
    first_fault: str = ""
    pulse: int = 0
    stalled: float = 0.0


class Crew:
    def __init__(
        self, job: Job, shared: SharedState, deliver: Callable[[object], None], indices: Iterable[int] | None = None
    ) -> None:
        """`indices` are the posts to fill on this machine: by default, every rank and the evaluator."""
        self.shared, self.deliver, self.timeout = shared, deliver, job.config.collector.step_timeout
        indices = range(job.config.ranks + 1) if indices is None else indices
        self.posts = [Post(dataclasses.replace(job, index=index)) for index in indices]
        self.workers = [post for post in self.posts if not post.job.is_evaluator]
        self.tended_at = self.counted_at = time.monotonic()

    @property
    def children(self) -> list[Child]:
        return [post.child for post in self.posts if post.child]

    @property
    def workers_done(self) -> bool:
        return all(post.done for post in self.workers)

    @property
    def evaluator_done(self) -> bool:
        return any(post.done and post.job.is_evaluator for post in self.posts)

    def tend(self, seconds: float = POLL_SECONDS) -> None:
        """Start and check the children, and listen to them for up to `seconds`."""
        now = time.monotonic()
        # Capped, so that time spent suspended is not taken for a hang.
        elapsed, self.tended_at = min(now - self.tended_at, 1.0), now
        for post in self.posts:
            if post.child:
                self._check(post, post.child, elapsed)
            elif not post.job.is_evaluator and (self.shared.phase != Phase.TRAINING or self.shared.budget_spent):
                post.done = True
            elif not post.done and now >= post.start_at:
                self._start(post)
        if now - self.counted_at > CENSUS_SECONDS:
            self.counted_at = now
            for child in self.children:
                child.note_descendants()
        self._listen(seconds)

    def _listen(self, seconds: float) -> None:
        children = self.children
        dying = any(child.silent for child in children)
        wait([child.connection for child in children if not child.silent], 0.01 if dying else seconds)
        for child in children:
            for message in child.messages():
                self.deliver(message)

    def _start(self, post: Post) -> None:
        self.shared["pulses"][post.job.index] = self.shared["progress"][post.job.index] = 0
        self.shared["restarts"][0] += post.job.life > 0
        post.child, post.pulse, post.stalled = Child(post.job), 0, 0.0

    def _check(self, post: Post, child: Child, elapsed: float) -> None:
        if child.alive:
            if hang := self._hang(post, elapsed):
                self._dismiss(post, child)
                self._replace(post, child, hang, MAX_EARLY_ERRORS)
            return
        self._dismiss(post, child)
        if child.ended is None:
            self._replace(post, child, child.cause_of_death(), MAX_EARLY_KILLS)
        elif child.ended.refusal:
            raise RecurringFault(child.ended.refusal)
        elif child.ended.traceback:
            self._replace(post, child, f"raised an error:\n{child.ended.traceback.rstrip()}", MAX_EARLY_ERRORS)
        else:
            post.done = True

    def _hang(self, post: Post, elapsed: float) -> str | None:
        pulse, creating = map(int, self.shared["pulses"][post.job.index, :2])
        waiting = (pulse % 2 or creating) and pulse == post.pulse
        post.pulse, post.stalled = pulse, post.stalled + elapsed if waiting else 0.0
        if creating and post.stalled > (limit := CREATION_PATIENCE * self.timeout):
            return f"hung for {limit:g} s creating its environment ({CREATION_PATIENCE} times --step-timeout)"
        if not creating and post.stalled > self.timeout:
            return f"hung in its environment for over {self.timeout:g} s (--step-timeout)"
        return None

    def _dismiss(self, post: Post, child: Child) -> None:
        child.kill()
        for message in child.messages():
            self.deliver(message)
        child.close()
        post.child = None

    def _replace(self, post: Post, child: Child, fault: str, patience: int) -> None:
        progress, lived = self.shared["progress"][post.job.index], time.monotonic() - child.started
        healthy = progress >= HEALTHY_FRAMES or (progress > 0 and lived - post.stalled >= HEALTHY_SECONDS)
        post.strikes = 0 if healthy else post.strikes + 1
        fault = f"{post.job.title} (pid {child.process.pid}) {fault}"
        if post.strikes <= 1:
            post.first_fault = fault
        if post.strikes >= patience:
            raise RecurringFault(f"{post.job.title} failed {post.strikes} times in a row. At first, {post.first_fault}")
        if post.strikes > 1 and "\n" in fault:
            fault = f"{post.job.title} failed again: {fault.splitlines()[-1]}"
        self.deliver(Notice(fault + ("\n" if "\n" in fault else ". ") + "Replacing it.", warning=True))
        post.job = dataclasses.replace(post.job, life=post.job.life + 1)
        post.start_at = time.monotonic() + RESTART_DELAY_SECONDS

    def unresolved_error(self) -> str | None:
        """An error that came back in a worker's replacement and was never seen to go away."""
        for post in self.workers:
            if (
                post.strikes > 1
                and "\n" in post.first_fault
                and self.shared["progress"][post.job.index] < HEALTHY_FRAMES
            ):
                return post.first_fault
        return None

    def stop(self, impatient: Callable[[], bool]) -> None:
        """Ask the children to close their environments and leave; kill those that take too long."""
        for child in self.children:
            child.note_descendants()
        self.shared["phase"][0] = Phase.STOPPING
        deadline = time.monotonic() + STOP_GRACE_SECONDS
        try:
            while time.monotonic() < deadline and not impatient() and any(child.alive for child in self.children):
                self._listen(0.02)
            self._listen(0)
        finally:
            for post in self.posts:
                if post.child:
                    post.child.close()
                    post.child = None
