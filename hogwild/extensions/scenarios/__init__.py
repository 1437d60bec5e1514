"""Environments whose physics change during an episode, run by the ns-gym package."""

from typing import Any, Literal

from hogwild.config.declaring import section
from hogwild.errors import UsageError

GROUP = "scenario"
FLAGS = {"scenario": "scenario.name", "notify LEVEL": "scenario.notify"}


@section
class Settings:
    name: str | None = None
    """A non-stationary scenario: a packaged name or a YAML file."""
    notify: Literal["notify-none", "notify-change", "notify-full"] = "notify-none"
    """What a scenario reveals of its changes."""
    parameters: dict[str, Any] = {}
    """What changes and how; filled in from the scenario."""
    options: dict[str, Any] = {}
    """Arguments for ns-gym's wrapper; filled in from the scenario."""

    def is_on(self) -> bool:
        if self.notify != "notify-none" and not self.parameters:
            raise UsageError("--notify needs a --scenario.")
        return bool(self.parameters)


def expand(layer: dict[str, Any]) -> dict[str, Any]:
    from hogwild.extensions.scenarios.scenario import expand_scenario

    return expand_scenario(layer)
