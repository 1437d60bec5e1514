"""The supervisor's handle on one child process.

Children are fresh interpreters rather than multiprocessing's: nothing is forked, the user's script is never
run again (so it needs no __main__ guard), and there is no helper process to outlive the run.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from multiprocessing import Pipe
from pathlib import Path

import cloudpickle
import psutil

from hogwild.child import STOP_SIGNALS, Ended
from hogwild.job import Job
from hogwild.utils import THREAD_VARIABLES

BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from hogwild.child import main; main(int(sys.argv[2]), sys.argv[3])"
)


def child_environment(gpu_id: int) -> dict[str, str]:
    # One thread each, set before NumPy or torch loads: the parallelism is across processes.
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, "1")
    environment.setdefault("GOMP_SPINCOUNT", "20000")
    environment.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    # Otherwise glibc returns each large gradient buffer to the kernel, and faults it back in on the next update.
    environment.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 * 2**20))
    environment.setdefault("MALLOC_TRIM_THRESHOLD_", str(128 * 2**20))
    if gpu_id >= 0:
        visible = environment.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu_id].strip() if visible else str(gpu_id)
    return environment


class Child:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.connection, theirs = Pipe()
        search_path = json.dumps([*map(str, sys.path), str(Path(__file__).parent.parent)])
        # Blocked signals stay blocked across exec, so the child cannot be hit before it is ready.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", BOOTSTRAP, search_path, str(theirs.fileno()), job.title],
                stdin=subprocess.DEVNULL,
                env=child_environment(job.gpu_id),
                pass_fds=(theirs.fileno(), job.memory),
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        self.started = time.monotonic()
        self.ended: Ended | None = None
        self.silent = False
        self.descendants: set[psutil.Process] = set()
        # A large job fills the socket until the child reads it, and the supervisor must not wait for that.
        self._sender = threading.Thread(target=self._send, args=(cloudpickle.dumps(job),), daemon=True)
        self._sender.start()

    def _send(self, payload: bytes) -> None:
        with contextlib.suppress(OSError):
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
        code = self.process.returncode
        if code >= 0:
            return f"exited with status {code}"
        name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
        return f"was killed by {name}"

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
