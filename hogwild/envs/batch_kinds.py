"""Hides how batched simulators differ: in their library, their arrays, and where they keep their copies."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from hogwild.envs.spaces import MASK


def is_batched(env: Any) -> bool:
    return hasattr(env, "num_envs") and (hasattr(env, "single_action_space") or hasattr(env, "step_wait"))


def each_array(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """For values that are nested alike."""
    if isinstance(first, Mapping):
        return {key: each_array(function, first[key], *(other[key] for other in others)) for key in first}
    if isinstance(first, tuple):
        return tuple(each_array(function, *parts) for parts in zip(first, *others, strict=True))
    return function(first, *others)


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


class FromStableBaselines:
    """A `VecEnv` as a `VectorEnv` that resets in the step that ends an episode."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.metadata = {"autoreset_mode": "SameStep"}
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        # Its wrappers have a list of their own, which stays empty.
        self.inner = getattr(env, "unwrapped", env)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.env.seed(seed)
        return self.env.reset(), self.inner.reset_infos

    def step(self, actions: Any) -> tuple[Any, ...]:
        observations, rewards, ended, infos = self.env.step(actions)
        infos, truncated = list(infos), np.zeros(len(infos), bool)
        for row in np.flatnonzero(ended):
            info = infos[row] = infos[row] | {
                key: item for key, item in self.inner.reset_infos[row].items() if key == MASK
            }
            truncated[row] = info.get("TimeLimit.truncated")
            info["final_obs"] = info.pop("terminal_observation", None)
        return observations, rewards, to_numpy(ended).astype(bool) & ~truncated, truncated, infos


def _holder(batch: Any) -> Any:
    return getattr(batch, "unwrapped", batch)


def copies_have(batch: Any, name: str) -> bool:
    """Asking a copy in another process for what it lacks would end that process."""
    if isinstance(holder := _holder(batch), SyncVectorEnv | AsyncVectorEnv):
        return all(holder.call("has_wrapper_attr", name))
    if hasattr(holder, "env_method") and (hasattr(holder, "envs") or hasattr(holder, "remotes")):
        return all(holder.env_method("has_wrapper_attr", name))
    return False


def call_copies(batch: Any, name: str, *arguments: Any, **keywords: Any) -> list[Any]:
    holder = _holder(batch)
    return list((holder.env_method if hasattr(holder, "env_method") else holder.call)(name, *arguments, **keywords))


def keep_info_exact(batch: Any) -> None:
    """Gymnasium takes the type of a key in `info` from the first copy. After a 0 there, a later 0.9 would read as 0."""
    if not isinstance(holder := _holder(batch), SyncVectorEnv | AsyncVectorEnv):
        return
    add_info = holder._add_info

    def add_widening(infos: dict[str, Any], own: dict[str, Any], copy: int) -> dict[str, Any]:
        for key, value in own.items():
            column = infos.get(key)
            if isinstance(column, np.ndarray) and isinstance(value, int | float | np.number | np.ndarray):
                infos[key] = column.astype(np.result_type(column, np.asarray(value)), copy=False)
        return add_info(infos, own, copy)

    vars(holder)["_add_info"] = add_widening
