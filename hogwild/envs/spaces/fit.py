"""Whether a model's spaces are those of an environment."""

from typing import Any

from hogwild.envs.spaces import PolicySpec
from hogwild.envs.spaces.stored import interchangeable, summarise
from hogwild.errors import UsageError


def same_spaces(spec: PolicySpec, observation_space: Any, action_space: Any) -> bool:
    same_observations = interchangeable(spec.observation_space, observation_space, bounds_matter=False)
    return same_observations and interchangeable(spec.action_space, action_space, bounds_matter=True)


def check_fit(specs: dict[str, PolicySpec], env_spaces: dict[str, Any], model: object, env_id: str) -> None:
    """Refuse a model that was built for other agents or spaces."""
    owners = {agent: spec for spec in specs.values() for agent in spec.agents}
    if owners.keys() != env_spaces.keys():
        raise UsageError(f"{model} does not fit {env_id}: it plays {', '.join(owners)}, not {', '.join(env_spaces)}.")
    for agent, (observation_space, action_space) in env_spaces.items():
        spec = owners[agent]
        if not same_spaces(spec, observation_space, action_space):
            raise UsageError(
                f"{model} does not fit {env_id}: it maps {summarise(spec.observation_space)} to "
                f"{summarise(spec.action_space)}, not {summarise(observation_space)} to {summarise(action_space)}."
            )


def spaces_by_agent(specs: dict[str, PolicySpec]) -> dict[str, Any]:
    return {agent: (spec.observation_space, spec.action_space) for spec in specs.values() for agent in spec.agents}


def fits(specs: dict[str, PolicySpec], task_specs: dict[str, PolicySpec]) -> bool:
    try:
        check_fit(specs, spaces_by_agent(task_specs), "", "")
    except UsageError:
        return False
    return True
