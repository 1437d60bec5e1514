"""Makes the calls that callbacks have asked of the training environments."""

import io
import pickle

from hogwild.envs.batch import BatchEnv
from hogwild.errors import one_line
from hogwild.shared.messages import Notice
from hogwild.shared.process import Process


class EnvCalls:
    """New environments get a new one, which makes all the calls before their first episode."""

    def __init__(self, process: Process) -> None:
        self.board = process.shared.env_calls
        self.old_bytes = process.job.old_calls
        self.send = process.send
        self.version = self.done_bytes = 0

    def catch_up(self, envs: BatchEnv) -> None:
        self.version = self.board.versions.max()
        content = self.board.read()
        calls = io.BytesIO(content)
        calls.seek(self.done_bytes)
        self.done_bytes = len(content)
        while calls.tell() < len(content):
            old = calls.tell() < self.old_bytes
            call = None
            try:
                envs.call(*(call := pickle.load(calls)))
            except Exception as error:
                if not old:
                    raise
                # It may be what ended the run, and must not end every resume too.
                text = f"A call that a callback made before the resume fails, and is left out: {one_line(error)}"
                self.send(Notice(text, warning=True, once=True))
                if call is None:
                    calls.seek(self.old_bytes)
