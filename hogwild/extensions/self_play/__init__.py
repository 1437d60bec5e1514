"""In a turn-based game, the policy trains against itself."""

from hogwild.config.declaring import Fraction, section

GROUP = "env"


@section
class Settings:
    self_play: Fraction = 0.75
    """The share of training games that the policy plays against itself."""

    def is_on(self) -> bool:
        return self.self_play > 0
