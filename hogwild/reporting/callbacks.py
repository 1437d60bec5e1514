"""The user's callbacks, which run in their own process and see each record."""

import contextlib
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from hogwild.errors import refusing
from hogwild.reporting.sinks import Sink
from hogwild.shared.state import Phase, SharedState
from hogwild.storage.metrics import Record
from hogwild.utils import write_atomically


@dataclass(frozen=True)
class Event:
    kind: str
    """"start", "train" or "eval"."""
    steps: int
    metrics: Record
    """The record, as in metrics.jsonl."""
    _shared: SharedState = field(repr=False)

    def stop(self) -> None:
        """End the run as "finished", after a last evaluation."""
        self._shared.cells.phase = max(self._shared.cells.phase, Phase.FINISHING)

    def call_envs(self, method: str, /, *arguments: Any, **keywords: Any) -> None:
        """Call a method of every training environment before its next rollout, and of all that are made later."""
        board = self._shared.env_calls
        with refusing("call_envs keeps every call for replacement workers", OverflowError):
            board.post(board.read() + cloudpickle.dumps((method, arguments, keywords)))


Callback = Callable[[Event], object]


class Callbacks(Sink):
    name = "the callbacks' calls"

    def __init__(self, callbacks: Sequence[Callback], shared: SharedState, calls: Path) -> None:
        """The calls in the file `calls` are made again, so that a resumed curriculum goes on where it was."""
        self.callbacks = callbacks
        self.shared = shared
        self.calls = calls
        with contextlib.suppress(FileNotFoundError):
            if shared.cells.resumes:
                shared.env_calls.post(calls.read_bytes())
        self.written = shared.env_calls.versions.max()
        self.error: str | None = None

    def write(self, record: Record) -> None:
        self.call("eval" if "eval/reward_sum" in record else "train", record)

    def call(self, kind: str, record: Record) -> None:
        try:
            if not self.error:
                for callback in self.callbacks:
                    callback(Event(kind, record["steps"], dict(record), self.shared))
        except (Exception, SystemExit):
            self.error = f"A callback raised an error:\n{traceback.format_exc().rstrip()}"
        version = self.shared.env_calls.versions.max()
        if version > self.written:
            write_atomically(self.calls, self.shared.env_calls.read())
            self.written = version
