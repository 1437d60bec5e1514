"""What every trial is."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from hogwild.config.schema import Config
from hogwild.learning.controls import Controls

States = dict[str, dict[str, Any]]
"""Trials as plain data, by name."""


@dataclass
class Trial:
    """Its fields are plain data, and are all that it knows. So it can be shared, saved and resumed at any moment."""

    name: ClassVar[str]

    @classmethod
    def applies(cls, config: Config) -> bool:
        """Most are for a setting that a run chose by itself, and are named after its key."""
        return config.algorithm.local_updates and cls.name in config.training.on_trial

    def observe(self, seen: Any) -> bool:
        """Returns whether the controls are to change."""
        raise NotImplementedError

    def adjust(self, controls: Controls, config: Config) -> None:
        raise NotImplementedError

    def metrics(self, controls: Controls, config: Config) -> dict[str, float]:
        """For the log and the curves."""
        raise NotImplementedError

    def verdict(self, controls: Controls) -> str:
        """Where it stands, if that is worth a line whenever it changes."""
        return ""


def restored(kinds: Iterable[type[Trial]], config: Config, states: States) -> list[Trial]:
    return [kind(**states.get(kind.name, {})) for kind in kinds if kind.applies(config)]


def states_of(trials: Iterable[Trial]) -> States:
    return {trial.name: dataclasses.asdict(trial) for trial in trials}
