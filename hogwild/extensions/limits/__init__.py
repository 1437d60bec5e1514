"""Limits that a policy must keep: it is trained for them, and tested on them."""

from typing import Annotated

from hogwild.config.declaring import Name, Positive, between, section

GROUP = "limits"
FLAGS = {"limit LIMIT": "limits.rules", "smooth CHANGE": "limits.smooth"}


@section
class Settings:
    rules: list[Name] = []
    """Limits on numbers in each step's `info`, such as `amps<=12` or `sum(cost)<=25`."""
    share: Annotated[float, between(0.01, 0.9999)] = 0.99
    """The share of episodes that must keep a limit on every step."""
    smooth: Positive | None = None
    """The most that an action may change in a step, in the mean."""

    def is_on(self) -> bool:
        return bool(self.rules or self.smooth)
