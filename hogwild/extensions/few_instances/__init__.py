"""For a rig or a licence that allows only a few copies of the environment at once."""

from dataclasses import dataclass

from hogwild.config.declaring import COPIES, setting


@dataclass
class Settings:
    most: int | None = setting(
        None,
        "The most copies of the environment that are ever open at once, over all processes",
        COPIES,
        key="collector.max_instances",
        flag="max-instances N",
    )
