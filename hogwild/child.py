"""The inside of a child process: ties its life to the supervisor's, and runs a worker or the evaluator."""

import contextlib
import ctypes
import gc
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection

import setproctitle

from hogwild.errors import UnusableEnvironment

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PR_SET_PDEATHSIG = 1


@dataclass
class Ended:
    """A child's last message. A child that exits without one has crashed, whatever its exit status."""

    traceback: str | None = None
    refusal: str | None = None
    """Why no replacement could do better."""


def _exit_when_closed(connection: Connection) -> None:
    connection.poll(None)
    os._exit(1)


def die_with_parent(number: int) -> None:
    """On Linux the kernel sends the signal, so it works even if an environment hangs while holding the GIL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, number)


@contextlib.contextmanager
def quick_imports() -> Iterator[None]:
    """Importing torch makes many objects and frees few, so looking for garbage in them only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main(descriptor: int, title: str) -> None:
    setproctitle.setproctitle(title)
    die_with_parent(signal.SIGKILL)
    # Ctrl-C reaches the whole process group, but stopping is the supervisor's to arrange.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    os.set_inheritable(descriptor, False)
    connection, ended = Connection(descriptor), Ended()
    try:
        payload = connection.recv_bytes()
        threading.Thread(target=_exit_when_closed, args=(connection,), daemon=True).start()

        with quick_imports():
            from hogwild.shared_state import SharedState
            from hogwild.test import test
            from hogwild.train import train

        job = pickle.loads(payload)
        shared = SharedState(job.memory, job.specs, job.config)
        os.close(job.memory)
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
