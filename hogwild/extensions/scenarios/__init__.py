"""Environments whose physics change during an episode, run by the ns-gym package."""

from dataclasses import dataclass
from typing import Any

from hogwild.config.declaring import one_of, setting
from hogwild.errors import UsageError


@dataclass
class Settings:
    name: str | None = setting(
        None, "A non-stationary scenario: a packaged name or a YAML file", key="scenario.name", flag="scenario"
    )
    notify: str = setting(
        "notify-none",
        "What a scenario reveals of its changes",
        one_of("notify-none", "notify-change", "notify-full"),
        key="scenario.notify",
        flag="notify LEVEL",
    )
    parameters: dict[str, Any] = setting(
        {}, "What changes and how; filled in from the scenario", key="scenario.parameters"
    )
    options: dict[str, Any] = setting(
        {}, "Arguments for ns-gym's wrapper; filled in from the scenario", key="scenario.options"
    )

    def is_on(self) -> bool:
        if self.notify != "notify-none" and not self.parameters:
            raise UsageError("--notify needs a --scenario.")
        return bool(self.parameters)


def expand(layer: dict[str, Any]) -> dict[str, Any]:
    from hogwild.extensions.scenarios.scenario import expand_scenario

    return expand_scenario(layer)
