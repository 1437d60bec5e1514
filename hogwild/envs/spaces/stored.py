"""Spaces as plain data, for model files, and the test of whether a model fits an environment."""

from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.spaces import PolicySpec, is_image, leaves, shape_of
from hogwild.envs.spaces.parts import MAX_SPACE_VALUES
from hogwild.errors import UsageError


def _compact(bound: np.ndarray) -> Any:
    return bound.flat[0].item() if bound.size and (bound == bound.flat[0]).all() else bound.tolist()


def describe(space: spaces.Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "keys": list(space.keys()), "spaces": [describe(child) for child in space.values()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [describe(child) for child in space]}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": list(map(int, space.shape))}
    dtype = str(space.dtype)
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": dtype}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "n": space.nvec.tolist(), "start": space.start.tolist(), "dtype": dtype}
    assert isinstance(space, spaces.Box)
    bounds = {"low": _compact(space.low), "high": _compact(space.high)}
    return {"type": "Box", "shape": list(map(int, space.shape)), "dtype": dtype, **bounds}


def rebuild(data: dict[str, Any]) -> spaces.Space:
    if np.prod(data.get("shape", []), dtype=float) > MAX_SPACE_VALUES:
        raise ValueError(f"a space has over {MAX_SPACE_VALUES:,} elements")
    match data["type"]:
        case "Dict":
            return spaces.Dict(list(zip(data["keys"], map(rebuild, data["spaces"]), strict=True)))
        case "Tuple":
            return spaces.Tuple([rebuild(child) for child in data["spaces"]])
        case "MultiBinary":
            return spaces.MultiBinary(data["shape"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "Box":
            low, high = (np.full(data["shape"], data[bound], data["dtype"]) for bound in ("low", "high"))
            return spaces.Box(low, high, dtype=data["dtype"])
    raise ValueError(f"unknown space {data['type']!r}")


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
