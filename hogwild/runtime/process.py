"""The supervisor's handle on one worker, or on the evaluator."""

import contextlib
import socket
import sys
import threading
import time
from collections.abc import Iterator

import cloudpickle

from hogwild.runtime.child import Ended, socket_of
from hogwild.runtime.spawning import Spawned, spawn
from hogwild.shared.job import Job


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
