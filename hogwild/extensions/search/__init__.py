"""Explores far before it learns to act, for as long as the rewards tell nothing."""

from dataclasses import dataclass

from hogwild.config.declaring import NOT_NEGATIVE, setting


@dataclass
class Settings:
    steps: float = setting(
        0.0,
        "While rewards tell nothing, keep each draw of exploring noise for about this many steps",
        NOT_NEGATIVE,
        key="agent.hold_noise",
    )
