"""Makes the calls that callbacks have asked of the training environments."""

import io
import pickle
from collections.abc import Callable

from hogwild.envs.batch import BatchEnv
from hogwild.errors import one_line
from hogwild.shared.job import Job
from hogwild.shared.messages import Notice
from hogwild.shared.state import SharedState


class EnvCalls:
    """A replacement makes all of them before its first episode."""

    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        self.log, self.old_bytes, self.send, self.done_bytes = shared.env_calls, job.old_calls, send, 0

    def start_over(self) -> None:
        """For new environments."""
        self.done_bytes = 0

    def catch_up(self, envs: BatchEnv) -> None:
        content, first = self.log.since(self.done_bytes), self.done_bytes
        calls, self.done_bytes = io.BytesIO(content), first + len(content)
        while calls.tell() < len(content):
            old, call = first + calls.tell() < self.old_bytes, None
            try:
                envs.call(*(call := pickle.load(calls)))
            except Exception as error:
                if not old:
                    raise
                # It may be what ended the run, and must not end every resume too.
                text = f"A call that a callback made before the resume fails, and is left out: {one_line(error)}"
                self.send(Notice(text, warning=True, once=True))
                if call is None:
                    calls.seek(self.old_bytes - first)
