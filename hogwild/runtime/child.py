"""The inside of a child process: ties its life to the supervisor's, and runs a worker, the evaluator or checks."""

import contextlib
import ctypes
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

import cloudpickle
import setproctitle

from hogwild.errors import UnusableEnvironment, UsageError
from hogwild.machine import quick_imports
from hogwild.runtime.signals import STOP_SIGNALS, die_with_parent

CHECKER = "hogwild check"
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


@dataclass
class Ended:
    """A child's last message. A child that exits without one has crashed, whatever its exit status."""

    traceback: str | None = None
    refusal: str | None = None
    """Why no replacement could do better."""


def socket_of(connection: Connection) -> socket.socket:
    """For passing descriptors. A default time-out, which a simulator may set, would make both non-blocking."""
    channel = socket.socket(fileno=os.dup(connection.fileno()))
    channel.setblocking(True)
    return channel


def _exit_when_closed(connection: Connection) -> None:
    connection.poll(None)
    os._exit(1)


def load_roles() -> tuple[Any, Any]:
    """The evaluator's function and the worker's. Importing them takes seconds, most of it for torch."""
    with quick_imports():
        from hogwild.test import test
        from hogwild.train import train
    return test, train


def _keep_freed_memory() -> None:
    """Otherwise glibc returns each large gradient buffer to the kernel, and faults it back in on the next update."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 128 * 2**20)


def _detach(descriptor: int, title: str) -> Connection:
    setproctitle.setproctitle(title)
    die_with_parent(signal.SIGKILL)
    # Ctrl-C reaches the whole process group, but stopping is the supervisor's to arrange.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    os.set_inheritable(descriptor, False)
    return Connection(descriptor)


def _answer_calls(connection: Connection) -> None:
    """What a `CheckProcess` does."""
    while True:
        request = connection.recv_bytes()
        try:
            function, arguments = pickle.loads(request)
            answer = cloudpickle.dumps((function(*arguments), None))
        except UsageError as error:
            answer = pickle.dumps((None, UsageError(str(error))))
        except BaseException:
            answer = pickle.dumps((None, RuntimeError(traceback.format_exc().rstrip())))
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        connection.send_bytes(answer)


def fork_spares(title: str, link: int, *descriptors: int) -> None:
    """Forks a spare for each descriptor, sends their ids through the `link`, and waits to be killed."""
    load_roles()
    pids = []
    for index, descriptor in enumerate(descriptors, 1):
        if not (pid := os.fork()):
            for other in (link, *descriptors[index:]):
                os.close(other)
            setproctitle.setproctitle(title)
            wait([descriptor])  # for its job, which comes once the supervisor is its parent
            main(descriptor, title)
        os.close(descriptor)
        pids.append(pid)
    with contextlib.suppress(OSError), Connection(link) as connection:
        connection.send(pids)
        connection.poll(None)


def main(descriptor: int, title: str) -> None:
    connection = _detach(descriptor, title)
    ended = Ended()
    try:
        if title == CHECKER:
            _answer_calls(connection)
        _keep_freed_memory()
        with socket_of(connection) as channel:
            (memory,) = socket.recv_fds(channel, 1, 1)[1]
        sys.path += [folder for folder in connection.recv() if folder not in sys.path]
        payload = connection.recv_bytes()
        threading.Thread(target=_exit_when_closed, args=(connection,), daemon=True).start()
        test, train = load_roles()
        from hogwild.shared.state import SharedState

        job = pickle.loads(payload)
        setproctitle.setproctitle(job.title)
        shared = SharedState(memory, job.specs, job.config)
        os.close(memory)
        (test if job.is_evaluator else train)(job, shared, connection.send)
    except UnusableEnvironment as error:
        ended.refusal = str(error)
    except BaseException:
        ended.traceback = traceback.format_exc()
    with contextlib.suppress(OSError):
        connection.send(ended)
        sys.stdout.flush()
    # Tearing down torch takes a second, and a thread left by an environment could block the exit for good.
    os._exit(1 if ended.traceback else 0)
