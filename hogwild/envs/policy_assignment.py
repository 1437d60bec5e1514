"""Decides which policy controls each agent."""

import fnmatch
from collections.abc import Callable
from typing import Any

from hogwild.envs.spaces import PolicySpec
from hogwild.envs.spaces.fit import same_spaces
from hogwild.errors import UsageError

DEFAULT_POLICY = "default"


def assign_policies(
    env_spaces: dict[str, Any], mapping: dict[str, str] | Callable[[str], str]
) -> dict[str, PolicySpec]:
    specs: dict[str, PolicySpec] = {}
    agents = list(env_spaces)
    if isinstance(mapping, dict):
        for pattern in mapping:
            if pattern not in agents and not fnmatch.filter(agents, pattern):
                raise UsageError(f"multi_agent.policies names {pattern!r}, but the agents are {', '.join(agents)}.")
    for agent, spaces in env_spaces.items():
        if callable(mapping):
            name = str(mapping(agent))
        elif mapping:
            matches = [pattern for pattern in (agent, *mapping) if pattern in mapping and _matches(agent, pattern)]
            if not matches:
                raise UsageError(f"multi_agent.policies gives {agent} no policy. Add it, or a '*' entry.")
            name = mapping[matches[0]]
        else:
            alike = [name for name, spec in specs.items() if same_spaces(spec, *spaces)]
            name = alike[0] if alike else agent
        spec = specs.setdefault(name, PolicySpec([], *spaces))
        if spec.agents and not same_spaces(spec, *spaces):
            raise UsageError(f"{agent} and {spec.agents[0]} have different spaces, so they cannot share policy {name}.")
        spec.agents.append(agent)
    return {DEFAULT_POLICY: spec} if len(specs) == 1 and not mapping else specs


def _matches(agent: str, pattern: str) -> bool:
    return agent == pattern or fnmatch.fnmatchcase(agent, pattern)
