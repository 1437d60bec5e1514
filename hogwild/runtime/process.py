"""Handles on child processes: on a worker or the evaluator, and on one that tries the user's code out."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from typing import Any, Self

import cloudpickle
import psutil

from hogwild.errors import UsageError, refusing
from hogwild.runtime.child import CHECKER, Ended, socket_of
from hogwild.runtime.spawning import spawn
from hogwild.shared.cells import POLL_SECONDS
from hogwild.shared.job import Job


class Spawned:
    """A child process, its connection, and any simulator that it has started."""

    def __init__(self, process: psutil.Process, connection: Connection) -> None:
        self.process = process
        self.connection = connection
        self.descendants: set[psutil.Process] = set()

    @property
    def alive(self) -> bool:
        try:
            self.process.wait(0)
        except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
            return True
        return False

    def cause_of_death(self) -> str:
        code = self.process.wait() or 0
        if code >= 0:
            return f"exited with status {code}"
        return f"was killed by {getattr(code, 'name', f'signal {-code}')}"

    def kill(self) -> None:
        note_descendants([self])
        for process in (self.process, *self.descendants):
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.process.wait()


def note_descendants(children: Iterable[Spawned]) -> None:
    """A dead child could not be asked for them. One search of the machine's processes serves all."""
    owners = {child.process.pid: child for child in children}
    for child in owners.values():
        child.descendants = set(filter(psutil.Process.is_running, child.descendants))
    for process in psutil.Process().children(recursive=True):  # parents come first
        with contextlib.suppress(psutil.Error):
            if owner := owners.get(process.ppid()):
                owners[process.pid] = owner
                owner.descendants.add(process)


class Child(Spawned):
    def __init__(self, job: Job) -> None:
        super().__init__(*spawn(job.title, job.gpu_id))
        with contextlib.suppress(OSError), socket_of(self.connection) as channel:
            socket.send_fds(channel, [b"m"], [job.memory])
        self.started = time.monotonic()
        self.ended: Ended | None = None
        self.silent = False
        # A large job fills the socket until the child reads it, and the supervisor must not wait for that.
        self._sender = threading.Thread(target=self._send, args=(cloudpickle.dumps(job),), daemon=True)
        self._sender.start()

    def _send(self, payload: bytes) -> None:
        with contextlib.suppress(OSError):
            self.connection.send(sys.path)
            self.connection.send_bytes(payload)

    def messages(self) -> Iterator[object]:
        try:
            while not self.silent and self.connection.poll():
                message = self.connection.recv()
                if isinstance(message, Ended):
                    self.ended = message
                else:
                    yield message
        except (EOFError, OSError):
            self.silent = True

    def close(self) -> None:
        self.kill()
        self._sender.join()
        self.connection.close()


def pack(item: object) -> bytes:
    with refusing("The environment factory, a wrapper or the encoder cannot be sent to other processes"):
        return cloudpickle.dumps(item)


class CheckProcess(Spawned):
    """Calls functions in one child. Leaving the `with` block ends it, and every process that it started."""

    def __init__(self, subject: str) -> None:
        super().__init__(*spawn(CHECKER))
        self.subject = subject

    def __call__(self, function: Callable[..., Any], *arguments: Any, seconds: float = float("inf")) -> Any:
        request = pack((function, arguments))
        try:
            self.connection.send_bytes(request)
            # Counted and not timed, so that time spent suspended is not taken for a hang.
            while not self.connection.poll(POLL_SECONDS):
                note_descendants([self])
                if not self.alive:
                    raise EOFError
                seconds -= POLL_SECONDS
                if seconds < 0:
                    raise UsageError(f"{self.subject} hung when it was tried out. Raise --step-timeout if it is slow.")
            result, error = pickle.loads(self.connection.recv_bytes())
        except (EOFError, OSError):
            raise UsageError(f"The process that tried {self.subject} out {self.cause_of_death()}.") from None
        if error:
            raise error
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        note_descendants([self])
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.kill()
        self.connection.close()
