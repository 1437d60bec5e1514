"""For a rig or a licence that allows only a few copies of the environment at once."""

from dataclasses import dataclass
from typing import Any

from hogwild.config.declaring import COPIES, setting


@dataclass
class Settings:
    most: int | None = setting(
        None,
        "The most copies of the environment that are ever open at once, over all processes",
        COPIES,
        key="collector.max_instances",
        flag="max-instances",
        options={"metavar": "N"},
    )


def create(settings: Settings) -> list[Any]:
    if not settings.most:
        return []
    from hogwild.extensions.few_instances.extension import FewInstances

    return [FewInstances(settings)]
