"""Starts a child process: from a spare that was forked ahead of time, or else as a fresh interpreter.

A spare has torch loaded already, and shares that memory. It is forked before any of the user's code has run, and so
inherits no simulator's threads or connections. Neither way runs the user's script again, or leaves a helper process.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from hogwild.runtime import child
from hogwild.runtime.signals import STOP_SIGNALS
from hogwild.utils import THREAD_VARIABLES, limit_threads

BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from hogwild.runtime.child import main; main(int(sys.argv[2]), sys.argv[3])"
)


class Forked:
    """As much of Popen as the supervisor uses."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def _reap(self, options: int) -> int | None:
        if self.returncode is None and (found := os.waitpid(self.pid, options))[0]:
            self.returncode = os.waitstatus_to_exitcode(found[1])
        return self.returncode

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int | None:
        return self._reap(0)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)


_spares: list[tuple[Forked, Connection]] = []


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    """Blocked signals stay blocked across fork and exec, so a child cannot be hit before it is ready."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _fork_spare() -> None:
    ours, theirs = Pipe()
    with _signals_blocked():
        if not (pid := os.fork()):
            try:
                for connection in (ours, *(connection for _, connection in _spares)):
                    connection.close()
                _spares.clear()
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                child.main(theirs.fileno(), "hogwild spare")
            finally:
                os._exit(1)
    theirs.close()
    _spares.append((Forked(pid), ours))


def discard_spares() -> None:
    while _spares:
        process, connection = _spares.pop()
        connection.close()
        process.kill()
        process.wait()


@contextlib.contextmanager
def spares(count: int) -> Iterator[None]:
    """Only for a process that has so far run none of the user's code."""
    # macOS's system libraries do not survive a fork, and nor does a pool of threads.
    if sys.platform == "linux" and all(os.environ.get(name) == "1" for name in THREAD_VARIABLES):
        child.load_roles()
        with contextlib.suppress(OSError):  # a fresh interpreter will do
            sys.stdout.flush()
            for _ in range(count):
                _fork_spare()
    try:
        yield
    finally:
        discard_spares()


def child_environment(gpu_id: int) -> dict[str, str]:
    # One thread each, set before NumPy or torch loads: the parallelism is across processes.
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, "1")
    limit_threads(environment)
    if gpu_id >= 0:
        visible = environment.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu_id].strip() if visible else str(gpu_id)
    return environment


def spawn(title: str, gpu_id: int) -> tuple[Forked | subprocess.Popen[bytes], Connection]:
    """A process that waits on the connection for its job."""
    if _spares and gpu_id < 0:
        return _spares.pop()
    ours, theirs = Pipe()
    search_path = json.dumps([*map(str, sys.path), str(Path(__file__).parents[2])])
    command = [sys.executable, "-P", "-c", BOOTSTRAP, search_path, str(theirs.fileno()), title]
    with _signals_blocked(), theirs:
        environment = child_environment(gpu_id)
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment, pass_fds=[theirs.fileno()]), ours
