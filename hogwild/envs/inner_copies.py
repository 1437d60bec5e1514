"""Reaches the ordinary environments inside a batch, whichever library holds them and in whichever process."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv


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
