"""Brings the several conventions of batched simulators to one: Gymnasium's, with NumPy arrays."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hogwild.envs.spaces import MASK


def is_batched(env: Any) -> bool:
    return hasattr(env, "num_envs") and (hasattr(env, "single_action_space") or hasattr(env, "step_wait"))


def each_array(function: Callable[[Any], Any], item: Any) -> Any:
    if isinstance(item, Mapping):
        return {key: each_array(function, value) for key, value in item.items()}
    return tuple(each_array(function, value) for value in item) if isinstance(item, tuple) else function(item)


def to_numpy(array: Any) -> np.ndarray:
    return array.detach().cpu().numpy() if hasattr(array, "detach") else np.asarray(array)


def converter_like(array: Any) -> Callable[[np.ndarray], Any]:
    """A simulator takes its actions in the kind of array that it gives."""
    if hasattr(array, "detach"):
        return lambda actions: sys.modules["torch"].as_tensor(actions, device=array.device)
    return sys.modules["jax"].numpy.asarray if type(array).__module__.startswith("jax") else np.asarray


def by_key(infos: Any) -> dict[str, Any]:
    """Makes a list of infos one dictionary of arrays. A copy that lacks a number has NaN."""
    if not isinstance(infos, list | tuple):
        return infos or {}
    columns: dict[str, Any] = {}
    for key, example in {key: value for info in infos for key, value in info.items()}.items():
        if key == "final_obs":
            columns[key] = [info.get(key) for info in infos]
        elif isinstance(example, Mapping):
            columns[key] = by_key([info.get(key, {}) for info in infos])
        elif np.asarray(example).dtype.kind in "biuf":
            columns[key] = np.array([info.get(key, np.full(np.shape(example), np.nan)) for info in infos], float)
    return columns


def with_final(info: dict[str, Any], ended: np.ndarray) -> dict[str, Any]:
    """The copies that `ended` tell of their last step under `final_info`, and the others in `info` itself."""
    merged = dict(info)
    for key, final in info.get("final_info", {}).items():
        both = getattr(info.get(key), "shape", None) == getattr(final, "shape", ()) == ended.shape
        merged[key] = np.where(ended, to_numpy(final), to_numpy(info[key])) if both else final
    return merged


def stacked(items: list[Any]) -> Any:
    if isinstance(items[0], Mapping):
        return {key: stacked([item[key] for item in items]) for key in items[0]}
    if isinstance(items[0], tuple):
        return tuple(stacked(list(parts)) for parts in zip(*items, strict=True))
    return np.stack([to_numpy(item) for item in items])


class FromStableBaselines:
    """A `VecEnv` as a `VectorEnv` that resets in the step that ends an episode."""

    def __init__(self, env: Any) -> None:
        self.env, self.metadata = env, {"autoreset_mode": "SameStep"}
        self.single_observation_space, self.single_action_space = env.observation_space, env.action_space
        # Its wrappers have a list of their own, which stays empty.
        self.inner = getattr(env, "unwrapped", env)

    def reset(self, seed: int) -> tuple[Any, Any]:
        self.env.seed(seed)
        return self.env.reset(), self.inner.reset_infos

    def step(self, actions: Any) -> tuple[Any, ...]:
        observations, rewards, ended, infos = self.env.step(actions)
        infos, truncated = list(infos), np.zeros(len(infos), bool)
        for row in np.flatnonzero(ended):
            info = infos[row] = infos[row] | {
                key: item for key, item in self.inner.reset_infos[row].items() if key == MASK
            }
            truncated[row], info["final_obs"] = info.get("TimeLimit.truncated"), info.pop("terminal_observation", None)
        return observations, rewards, to_numpy(ended).astype(bool) & ~truncated, truncated, infos
