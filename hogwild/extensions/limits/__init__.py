"""Limits that a policy must keep: it is trained for them, and tested on them."""

from dataclasses import dataclass

from hogwild.config.declaring import PATH, POSITIVE, between, setting


@dataclass
class Settings:
    rules: list[str] = setting(
        [],
        "Limits on numbers in each step's `info`, such as `amps<=12` or `sum(cost)<=25`",
        PATH,
        key="limits.rules",
        flag="limit LIMIT",
    )
    share: float = setting(
        0.99, "The share of episodes that must keep a limit on every step", between(0.01, 0.9999), key="limits.share"
    )
    smooth: float | None = setting(
        None,
        "The most that an action may change in a step, in the mean",
        POSITIVE,
        key="limits.smooth",
        flag="smooth CHANGE",
    )

    def is_on(self) -> bool:
        return bool(self.rules or self.smooth)
