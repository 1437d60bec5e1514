"""A bonus for observations that are seldom seen."""

from dataclasses import dataclass
from typing import Any

from hogwild.config.declaring import NOT_NEGATIVE, setting


@dataclass
class Settings:
    weight: float = setting(
        0.0, "A bonus for observations seldom seen, which fades with progress", NOT_NEGATIVE, key="shaping.novelty"
    )


def create(settings: Settings) -> list[Any]:
    if not settings.weight:
        return []
    from hogwild.extensions.novelty.extension import Novelty

    return [Novelty(settings)]
