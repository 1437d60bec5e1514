"""The supervisor's handle on one child process."""

import contextlib
import socket
import sys
import threading
import time
from collections.abc import Iterator

import cloudpickle
import psutil

from hogwild.runtime.child import Ended, socket_of
from hogwild.runtime.spawning import cause_of_death, spawn
from hogwild.shared.job import Job


class Child:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.process, self.connection = spawn(job.title, job.gpu_id)
        with contextlib.suppress(OSError), socket_of(self.connection) as channel:
            socket.send_fds(channel, [b"m"], [job.memory])
        self.started = time.monotonic()
        self.ended: Ended | None = None
        self.silent = False
        self.descendants: set[psutil.Process] = set()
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

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def cause_of_death(self) -> str:
        return cause_of_death(self.process.returncode)

    def note_descendants(self) -> None:
        """Remember any simulator that the environment has started, since a dead child cannot be asked."""
        with contextlib.suppress(psutil.Error):
            if self.alive:
                self.descendants = {known for known in self.descendants if known.is_running()}
                self.descendants.update(psutil.Process(self.process.pid).children(recursive=True))

    def kill(self) -> None:
        self.note_descendants()
        self.process.kill()
        self.process.wait()
        for descendant in self.descendants:
            with contextlib.suppress(psutil.Error):
                descendant.kill()

    def close(self) -> None:
        self.kill()
        self._sender.join()
        self.connection.close()
