"""Spaces as plain data, for model files."""

from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.spaces.parts import MAX_SPACE_VALUES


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
        case "Discrete" | "MultiDiscrete" as kind:
            return getattr(spaces, kind)(data["n"], start=data["start"], dtype=data["dtype"])
        case "Box":
            low, high = (np.full(data["shape"], data[bound], data["dtype"]) for bound in ("low", "high"))
            return spaces.Box(low, high, dtype=data["dtype"])
    raise ValueError(f"unknown space {data['type']!r}")
