"""In a turn-based game, the policy trains against itself."""

from dataclasses import dataclass

from hogwild.config.declaring import FRACTION, setting


@dataclass
class Settings:
    share: float = setting(
        0.75, "The share of training games that the policy plays against itself", FRACTION, key="env.self_play"
    )

    def is_on(self) -> bool:
        return self.share > 0
