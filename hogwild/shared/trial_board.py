"""Trials in shared memory: one process judges and posts them, and any can read."""

import json
from collections.abc import Iterable

import numpy as np

from hogwild.config.schema import Config
from hogwild.shared.cells import Seqlock
from hogwild.trials.base import States, Trial, restored, states_of

BOARD_CELLS = 4096


class TrialBoard:
    """The cells hold JSON, eight characters to each."""

    def __init__(self, cells: np.ndarray, kinds: Iterable[type[Trial]], config: Config) -> None:
        self.seqlock, self.kinds, self.config = Seqlock(cells), tuple(kinds), config
        self.version, self.latest = -1.0, list[Trial]()

    @property
    def states(self) -> States:
        return json.loads(self.seqlock.read().tobytes().rstrip(b"\0") or b"{}")

    @states.setter
    def states(self, states: States) -> None:
        """Those of trials that do not apply are left out."""
        own = states_of(restored(self.kinds, self.config, states))
        self.seqlock.post(np.frombuffer(json.dumps(own).encode().ljust(8 * BOARD_CELLS, b"\0")))

    def take_over(self) -> list[Trial]:
        """For the process that is to judge them."""
        return restored(self.kinds, self.config, self.states)

    def post(self, trials: list[Trial]) -> None:
        self.states = states_of(trials)

    @property
    def trials(self) -> list[Trial]:
        """To read only."""
        if (version := max(self.seqlock.cells[:, 0].tolist())) != self.version:
            self.version, self.latest = version, self.take_over()
        return self.latest
