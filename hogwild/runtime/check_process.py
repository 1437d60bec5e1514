"""A child process for trying the user's code out, so that nothing it does or starts stays in the user's own."""

import contextlib
import os
import pickle
import signal
from collections.abc import Callable
from typing import Any, Self

import cloudpickle

from hogwild.errors import UsageError, refusing
from hogwild.runtime.child import CHECKER
from hogwild.runtime.spawning import Spawned, spawn
from hogwild.shared.cells import POLL_SECONDS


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
                self.note_descendants()
                if not self.alive:
                    raise EOFError
                if (seconds := seconds - POLL_SECONDS) < 0:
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
        self.note_descendants()
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.kill()
        self.connection.close()
