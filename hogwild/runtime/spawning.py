"""Starts a child process: from a spare that was forked ahead of time, or else as a fresh interpreter.

A spare has torch loaded already, and shares that memory. It is forked from a process that has run none of the user's
code, and so inherits no simulator's threads or connections. Neither way runs the user's script again, or leaves a
helper process.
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
from typing import Any

import psutil

from hogwild.machine import THREAD_VARIABLES, limit_threads
from hogwild.runtime import child
from hogwild.runtime.child import CHECKER
from hogwild.runtime.signals import STOP_SIGNALS, adopting_orphans

BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from hogwild.runtime import child; getattr(child, sys.argv[2])(*json.loads(sys.argv[3]))"
)
SPARE = "hogwild spare"


Started = tuple[psutil.Process, Connection]
_spares: list[Started] = []
_parents: list[tuple[psutil.Popen, list[Connection]]] = []
"""A fresh interpreter that is forking spares, and the connections to it and to them."""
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


def _fresh(function: str, arguments: list[Any], theirs: list[Connection], gpu_id: int = -1) -> psutil.Popen:
    """An interpreter that calls a function of `child.py`, and inherits these connections."""
    search_path = json.dumps([*map(str, sys.path), str(Path(__file__).parents[2])])
    with _signals_blocked():
        process = psutil.Popen(
            [sys.executable, "-P", "-c", BOOTSTRAP, search_path, function, json.dumps(arguments)],
            stdin=subprocess.DEVNULL,
            env=child_environment(gpu_id),
            pass_fds=[connection.fileno() for connection in theirs],
            process_group=0 if CHECKER in arguments else None,
        )
    for connection in theirs:
        connection.close()
    return process


def order_spares(count: int) -> None:
    """For a process that may have run the user's code: a fresh interpreter forks them, while this one goes on."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a fresh interpreter for each will do
            ours, theirs = zip(*(Pipe() for _ in range(count + 1)), strict=True)
            descriptors = [connection.fileno() for connection in theirs]
            _parents.append((_fresh("fork_spares", [SPARE, *descriptors], [*theirs]), [*ours]))


def _adopt_spares() -> None:
    """When their parent exits they become this process's children, so that it learns how each one ends."""
    while _parents:
        parent, (link, *connections) = _parents.pop()
        pids = []
        with contextlib.suppress(EOFError):
            pids = link.recv()
        with adopting_orphans():
            parent.kill()
            parent.wait()
        _spares.extend(zip(map(psutil.Process, pids), connections, strict=False))


def discard_spares() -> None:
    while _parents:  # any that it has forked leave when their connections close
        parent, _ = _parents.pop()
        parent.kill()
        parent.wait()
    while _spares:
        process, connection = _spares.pop()
        connection.close()
        process.kill()
        process.wait()


@contextlib.contextmanager
def forking(spares: int = 0, is_clean: bool = True) -> Iterator[None]:
    """Gets `spares` ready. A process `is_clean` if it has run none of the user's code, and may then fork itself."""
    global _may_fork
    # macOS's system libraries do not survive a fork, and nor does a pool of threads.
    _may_fork = is_clean and sys.platform == "linux" and all(os.environ.get(name) == "1" for name in THREAD_VARIABLES)
    try:
        if spares and not _may_fork:
            order_spares(spares)
        elif spares:
            child.load_roles()
            with contextlib.suppress(OSError):  # a fresh interpreter will do
                for _ in range(spares):
                    _spares.append(_fork(SPARE))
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
    if title != CHECKER and gpu_id < 0:
        _adopt_spares()
        if _spares:
            return _spares.pop()
    ours, theirs = Pipe()
    return _fresh("main", [theirs.fileno(), title], [theirs], gpu_id), ours
