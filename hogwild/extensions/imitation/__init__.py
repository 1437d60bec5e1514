"""Learning to act as a teacher does, or as its logs show, beside learning from rewards."""

from typing import Literal

from hogwild.config.declaring import Fraction, Name, section

GROUP = "demos"
FLAGS = {"teacher RULE": "imitation.teacher", "demos LOG": "demos.path"}
OTHER_GROUPS = {"teacher": "imitation", "gamma": "imitation"}


@section
class Settings:
    teacher: Name | None = None
    """Learn from this rule or `.dat` file first. It is also the baseline."""
    gamma: Fraction | None = None
    """A3C: the discount of a run that imitates, in place of `agent.gamma`."""
    path: Name | None = None
    """Learn from this log first: a CSV or NPZ file, or a Minari data set."""
    observations: list[Name] = []
    """The CSV's columns that hold the observation, in its order."""
    actions: list[Name] = []
    """The CSV's columns that hold the action, in its order."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The CSV's decimal mark."""

    def is_on(self) -> bool:
        return bool(self.teacher or self.path)
