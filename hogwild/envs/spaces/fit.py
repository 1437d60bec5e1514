"""Whether a model fits an environment."""

from typing import Any

from gymnasium import spaces

from hogwild.envs.spaces import PolicySpec, is_image, leaves, shape_of
from hogwild.envs.spaces.stored import describe
from hogwild.errors import UsageError


def interchangeable(first: spaces.Space, second: spaces.Space, bounds_matter: bool) -> bool:
    """Whether a policy built for one space works in the other. Measurements may differ in bounds and dtype."""

    def outline(space: spaces.Space) -> dict[Any, Any]:
        return {
            route: shape_of(leaf)
            if isinstance(leaf, spaces.Box) and not bounds_matter and not is_image(leaf)
            else {key: value for key, value in describe(leaf).items() if key != "dtype"}
            for route, leaf in leaves(space)
        }

    return outline(first) == outline(second)


def summarise(space: spaces.Space) -> str:
    """A short name for messages; a Box's own repr can list every bound."""
    if isinstance(space, spaces.Box):
        return f"Box{space.shape} in [{float(space.low.min()):g}, {float(space.high.max()):g}]"
    return " ".join(repr(space).split())[:100]


def same_spaces(spec: PolicySpec, observation_space: Any, action_space: Any) -> bool:
    same_observations = interchangeable(spec.observation_space, observation_space, bounds_matter=False)
    return same_observations and interchangeable(spec.action_space, action_space, bounds_matter=True)


def misfit(specs: dict[str, PolicySpec], env_spaces: dict[str, Any]) -> str | None:
    """Why a model cannot play these agents, if it cannot."""
    owners = {agent: spec for spec in specs.values() for agent in spec.agents}
    if owners.keys() != env_spaces.keys():
        return f"it plays {', '.join(owners)}, not {', '.join(env_spaces)}"
    for agent, spec in owners.items():
        if not same_spaces(spec, *env_spaces[agent]):
            return "it maps {} to {}, not {} to {}".format(
                *map(summarise, (spec.observation_space, spec.action_space, *env_spaces[agent]))
            )
    return None


def check_fit(specs: dict[str, PolicySpec], env_spaces: dict[str, Any], model: object, env_id: str) -> None:
    if reason := misfit(specs, env_spaces):
        raise UsageError(f"{model} does not fit {env_id}: {reason}.")


def spaces_by_agent(specs: dict[str, PolicySpec]) -> dict[str, Any]:
    return {agent: (spec.observation_space, spec.action_space) for spec in specs.values() for agent in spec.agents}
