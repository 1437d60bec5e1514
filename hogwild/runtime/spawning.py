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

import psutil

from hogwild.machine import THREAD_VARIABLES, limit_threads
from hogwild.runtime import child
from hogwild.runtime.child import CHECKER
from hogwild.runtime.signals import STOP_SIGNALS

BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from hogwild.runtime.child import main; main(int(sys.argv[2]), sys.argv[3])"
)


Started = tuple[psutil.Process, Connection]
_spares: list[Started] = []
_may_fork = False


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    """Blocked signals stay blocked across fork and exec, so a child cannot be hit before it is ready."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _fork(title: str) -> Started:
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    ours, theirs = Pipe()
    with _signals_blocked():
        pid = os.fork()
        if not pid:
            try:
                for connection in (ours, *(connection for _, connection in _spares)):
                    connection.close()
                _spares.clear()
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                if title == CHECKER:
                    os.setpgid(0, 0)
                child.main(theirs.fileno(), title)
            finally:
                os._exit(1)
    theirs.close()
    return psutil.Process(pid), ours


def discard_spares() -> None:
    while _spares:
        process, connection = _spares.pop()
        connection.close()
        process.kill()
        process.wait()


@contextlib.contextmanager
def forking(spares: int = 0) -> Iterator[None]:
    """Lets children be forked, and forks `spares` now. Only for a process that has run none of the user's code."""
    global _may_fork
    # macOS's system libraries do not survive a fork, and nor does a pool of threads.
    _may_fork = sys.platform == "linux" and all(os.environ.get(name) == "1" for name in THREAD_VARIABLES)
    try:
        if _may_fork and spares:
            child.load_roles()
            with contextlib.suppress(OSError):  # a fresh interpreter will do
                for _ in range(spares):
                    _spares.append(_fork("hogwild spare"))
        yield
    finally:
        _may_fork = False
        discard_spares()


def child_environment(gpu_id: int) -> dict[str, str]:
    # One thread each, set before NumPy or torch loads: the parallelism is across processes.
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, "1")
    limit_threads(environment)
    if gpu_id >= 0:
        visible = environment.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu_id].strip() if visible else str(gpu_id)
    return environment


def spawn(title: str, gpu_id: int = -1) -> Started:
    """A process that waits on the connection for its work. One for checks leads a group of its own."""
    if title == CHECKER and _may_fork:
        return _fork(title)
    if _spares and gpu_id < 0:
        return _spares.pop()
    ours, theirs = Pipe()
    search_path = json.dumps([*map(str, sys.path), str(Path(__file__).parents[2])])
    command = [sys.executable, "-P", "-c", BOOTSTRAP, search_path, str(theirs.fileno()), title]
    with _signals_blocked(), theirs:
        process = psutil.Popen(
            command,
            stdin=subprocess.DEVNULL,
            env=child_environment(gpu_id),
            pass_fds=[theirs.fileno()],
            process_group=0 if title == CHECKER else None,
        )
    return process, ours
