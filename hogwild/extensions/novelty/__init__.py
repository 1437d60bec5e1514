"""A bonus for observations that are seldom seen."""

from dataclasses import dataclass

from hogwild.config.declaring import NOT_NEGATIVE, setting


@dataclass
class Settings:
    weight: float = setting(
        0.0, "A bonus for observations seldom seen, which fades with progress", NOT_NEGATIVE, key="shaping.novelty"
    )
