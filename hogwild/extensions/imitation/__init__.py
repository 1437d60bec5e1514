"""Learning to act as a teacher does, or as its logs show, beside learning from rewards."""

from dataclasses import dataclass

from hogwild.config.declaring import FRACTION, PATH, one_of, setting


@dataclass
class Settings:
    teacher: str | None = setting(
        None,
        "Learn from this rule or `.dat` file first. It is also the baseline.",
        PATH,
        key="imitation.teacher",
        flag="teacher RULE",
    )
    gamma: float | None = setting(
        None, "A3C: the discount while the policy is near its teacher", FRACTION, key="imitation.gamma"
    )
    path: str | None = setting(
        None,
        "Learn from this log first: a CSV or NPZ file, or a Minari data set",
        PATH,
        key="demos.path",
        flag="demos LOG",
    )
    observations: list[str] = setting(
        [], "The CSV's columns that hold the observation, in its order", PATH, key="demos.observations"
    )
    actions: list[str] = setting([], "The CSV's columns that hold the action, in its order", PATH, key="demos.actions")
    decimal: str = setting("auto", "The CSV's decimal mark", one_of("auto", "point", "comma"), key="demos.decimal")

    def is_on(self) -> bool:
        return bool(self.teacher or self.path)
