"""Keeps a run's processes alive: notices deaths and hangs, replaces, and gives up on faults that recur."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

from hogwild.config.schema import Config
from hogwild.machine import usable_cores
from hogwild.runtime.preflight import CREATION_PATIENCE
from hogwild.runtime.process import Child, note_descendants
from hogwild.runtime.spawning import discard_spares
from hogwild.shared.cells import POLL_SECONDS
from hogwild.shared.job import Job
from hogwild.shared.messages import Notice
from hogwild.shared.state import Phase, SharedState

# A signal sent to the whole group may reach a child just before the supervisor.
RESTART_DELAY_SECONDS = 0.3
# For a child to leave by itself, and between two looks at what it has started.
GRACE_SECONDS = 2.0
# A process that got this far before it failed was healthy, and its fault does not count as recurring.
HEALTHY_FRAMES = 1000
HEALTHY_SECONDS = 300
# Kills from outside (the OOM killer, an administrator) get twice the patience of the process's own errors.
MAX_EARLY_ERRORS = 3


class RecurringFault(Exception):
    """A process keeps failing. The message holds the first failure in full."""


@dataclass
class ProcessSlot:
    """A worker's rank or the evaluator's place, which outlasts the processes that fill it."""

    job: Job
    child: Child | None = None
    done: bool = False
    start_at: float = 0.0
    strikes: int = 0
    first_fault: str = ""
    heartbeat: int = 0
    stalled: float = 0.0


class ProcessPool:
    """On the one machine that the command runs on. `cluster` has another kind."""

    connected: Any = contextlib.nullcontext
    """Is given the cluster's address, and is entered for as long as a pool may be needed."""

    @staticmethod
    def room(config: Config) -> int:
        """How many workers there is a core for."""
        return usable_cores()

    def __init__(
        self, job: Job, shared: SharedState, deliver: Callable[[object], None], indices: Iterable[int] | None = None
    ) -> None:
        """`indices` are the slots to fill on this machine: by default, every rank and the evaluator."""
        self.shared = shared
        self.deliver = deliver
        self.timeout = job.config.collector.step_timeout
        indices = range(job.config.ranks + 1) if indices is None else indices
        self.slots = [ProcessSlot(dataclasses.replace(job, index=index)) for index in indices]
        self.workers = [slot for slot in self.slots if not slot.job.is_evaluator]
        self.polled_at = self.counted_at = time.monotonic()

    @property
    def children(self) -> list[Child]:
        return [slot.child for slot in self.slots if slot.child]

    @property
    def workers_done(self) -> bool:
        return all(slot.done for slot in self.workers)

    @property
    def evaluator_done(self) -> bool:
        return any(slot.done and slot.job.is_evaluator for slot in self.slots)

    def poll(self, seconds: float = POLL_SECONDS) -> None:
        """Start and check the children, and listen to them for up to `seconds`."""
        now = time.monotonic()
        # Capped, so that time spent suspended is not taken for a hang.
        elapsed = min(now - self.polled_at, 1.0)
        self.polled_at = now
        for slot in self.slots:
            if slot.child:
                self._check(slot, slot.child, elapsed)
            elif not slot.job.is_evaluator and (self.shared.cells.phase != Phase.TRAINING or self.shared.budget_spent):
                slot.done = True
            elif not slot.done and now >= slot.start_at:
                self._start(slot)
        discard_spares()
        if now - self.counted_at > GRACE_SECONDS:
            self.counted_at = now
            note_descendants(self.children)
        self._listen(seconds)

    def _listen(self, seconds: float) -> None:
        heard: dict[Any, Child] = {child.connection: child for child in self.children if not child.silent}
        is_dying = len(heard) < len(self.children)
        for connection in wait(heard, 0.01 if is_dying else seconds):
            for message in heard[connection].messages():
                self.deliver(message)

    def _start(self, slot: ProcessSlot) -> None:
        self.shared.cells.heartbeats[slot.job.index] = self.shared.cells.healthy_frames[slot.job.index] = 0
        self.shared.cells.restarts += slot.job.life > 0
        slot.child = Child(slot.job)
        slot.heartbeat = 0
        slot.stalled = 0.0

    def _check(self, slot: ProcessSlot, child: Child, elapsed: float) -> None:
        if child.alive:
            if hang := self._hang(slot, elapsed):
                self._dismiss(slot, child)
                self._replace(slot, child, hang, MAX_EARLY_ERRORS)
            return
        self._dismiss(slot, child)
        if child.ended is None:
            self._replace(slot, child, child.cause_of_death(), 2 * MAX_EARLY_ERRORS)
        elif child.ended.refusal:
            raise RecurringFault(child.ended.refusal)
        elif child.ended.traceback:
            self._replace(slot, child, f"raised an error:\n{child.ended.traceback.rstrip()}", MAX_EARLY_ERRORS)
        else:
            slot.done = True

    def _hang(self, slot: ProcessSlot, elapsed: float) -> str | None:
        heartbeat, creating = map(int, self.shared.cells.heartbeats[slot.job.index, :2])
        waiting = (heartbeat % 2 or creating) and heartbeat == slot.heartbeat
        slot.heartbeat = heartbeat
        slot.stalled = slot.stalled + elapsed if waiting else 0.0
        if creating and slot.stalled > (limit := CREATION_PATIENCE * self.timeout):
            return f"hung for {limit:g} s creating its environment ({CREATION_PATIENCE} times --step-timeout)"
        if not creating and slot.stalled > self.timeout:
            return f"hung in its environment for over {self.timeout:g} s (--step-timeout)"
        return None

    def _dismiss(self, slot: ProcessSlot, child: Child) -> None:
        child.kill()
        for message in child.messages():
            self.deliver(message)
        child.close()
        slot.child = None

    def _replace(self, slot: ProcessSlot, child: Child, fault: str, patience: int) -> None:
        progress = self.shared.cells.healthy_frames[slot.job.index]
        lived = time.monotonic() - child.started
        healthy = progress >= HEALTHY_FRAMES or (progress > 0 and lived - slot.stalled >= HEALTHY_SECONDS)
        slot.strikes = 0 if healthy else slot.strikes + 1
        fault = f"{slot.job.title} (pid {child.process.pid}) {fault}"
        if slot.strikes <= 1:
            slot.first_fault = fault
        if slot.strikes >= patience:
            raise RecurringFault(f"{slot.job.title} failed {slot.strikes} times in a row. At first, {slot.first_fault}")
        if slot.strikes > 1 and "\n" in fault:
            fault = f"{slot.job.title} failed again: {fault.splitlines()[-1]}"
        self.deliver(Notice(fault + ("\n" if "\n" in fault else ". ") + "Replacing it.", warning=True))
        slot.job = dataclasses.replace(slot.job, life=slot.job.life + 1)
        slot.start_at = time.monotonic() + RESTART_DELAY_SECONDS

    def unresolved_error(self) -> str | None:
        """An error that came back in a worker's replacement and was never seen to go away."""
        for slot in self.workers:
            if (
                slot.strikes > 1
                and "\n" in slot.first_fault
                and self.shared.cells.healthy_frames[slot.job.index] < HEALTHY_FRAMES
            ):
                return slot.first_fault
        return None

    def stop(self, impatient: Callable[[], bool]) -> None:
        """Ask the children to close their environments and leave; kill those that take too long."""
        note_descendants(self.children)
        self.shared.cells.phase = Phase.STOPPING
        deadline = time.monotonic() + GRACE_SECONDS
        try:
            while time.monotonic() < deadline and not impatient() and any(child.alive for child in self.children):
                self._listen(0.02)
            self._listen(0)
        finally:
            for slot in self.slots:
                if slot.child:
                    slot.child.close()
                    slot.child = None
