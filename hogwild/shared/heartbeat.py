"""Lets the supervisor see that a child is stuck in its environment."""

import contextlib
from collections.abc import Iterator

from hogwild.envs.checks.probes import FEW_COPIES_REMEDY
from hogwild.envs.multi_agent import Watch
from hogwild.shared.state import Phase, SharedState, Stopped


class Heartbeat(Watch):
    """Wraps each call into an environment. The count is odd during a call, which is how a hang shows.

    It is also where a child notices that the run has reached `stop_at`.
    """

    def __init__(self, shared: SharedState, process: int, stop_at: Phase) -> None:
        self.count, self.phase, self.stop_at = (
            shared.cells.heartbeats[process].data,
            shared.cells.arrays["phase"].data,
            stop_at,
        )

    def check(self) -> None:
        if self.phase[0] >= self.stop_at:
            raise Stopped

    @contextlib.contextmanager
    def creating(self) -> Iterator[None]:
        self.check()
        self.count[1] = 1
        try:
            yield
        except Exception as error:
            error.add_note(FEW_COPIES_REMEDY)  # the checks opened one copy, so it is a further one that fails
            raise
        self.count[1] = 0
        self.count[0] += 2

    def __enter__(self) -> None:
        self.check()
        self.count[0] += 1

    def __exit__(self, *_: object) -> None:
        self.count[0] += 1
