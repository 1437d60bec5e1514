"""Action masks. Wherever an environment shows one, the policy gets {"observation": ..., "action_mask": ...}."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.spaces import MASK, ActionCodec
from hogwild.errors import UnusableEnvironment


def attribute(env: Any, name: str) -> Any:
    """Of the environment or any of its wrappers, or None."""
    try:
        return env.get_wrapper_attr(name) if hasattr(env, "get_wrapper_attr") else getattr(env, name)
    except AttributeError:
        return getattr(getattr(env, "unwrapped", None), name, None)


def find_mask(observation: Any, info: Any, env: Any = None) -> tuple[str | None, Any]:
    """Where the mask is shown, and the mask as it is given."""
    for source, holder in (("observation", observation), ("info", info)):
        if isinstance(holder, Mapping) and MASK in holder:
            return source, holder[MASK]
    return ("method", method()) if callable(method := attribute(env, "action_masks")) else (None, None)


def masked_space(observation_space: spaces.Space, actions: ActionCodec) -> spaces.Dict:
    if isinstance(observation_space, spaces.Dict):
        observation_space = spaces.Dict([item for item in observation_space.items() if item[0] != MASK])
    return spaces.Dict([("observation", observation_space), (MASK, spaces.MultiBinary(sum(actions.choices)))])


def read_masks(given: Any, actions: ActionCodec, over: np.ndarray) -> np.ndarray:
    """A row for each copy, with a flag for each choice. A copy that is `over` may show none, which allows all."""
    if given is None:
        raise UnusableEnvironment(f"An action mask is missing, but {actions.space} needs one.")
    try:
        parts = given if isinstance(given, tuple) and np.ndim(given[0]) else [given]
        values = np.hstack([np.asarray(part, float).reshape(len(over), -1) for part in parts])
    except (TypeError, ValueError):
        raise UnusableEnvironment(
            f"An action mask must be an array of 0 and 1 for each copy, not {given!r:.100}."
        ) from None
    if values.shape[1] != (count := sum(actions.choices)):
        raise UnusableEnvironment(f"An action mask has {values.shape[1]} values, but {actions.space} needs {count}.")
    masks = values == 1
    if (masks != values).any():
        raise UnusableEnvironment(f"An action mask must hold only 0 and 1, not {given!r:.100}.")
    empty = ~np.logical_or.reduceat(masks, actions.first_choices, 1).all(1)
    if empty.any():
        if (empty & ~over).any():
            raise UnusableEnvironment(
                "An action mask leaves no legal action. End the episode, or allow an idle action."
            )
        masks[empty] = True
    return masks


def read_mask(given: Any, actions: ActionCodec) -> np.ndarray:
    """Of one copy. Those of a MultiDiscrete are joined end to end."""
    return read_masks(tuple(given) if isinstance(given, list) and given else given, actions, np.zeros(1, bool))[0]


def with_mask(observation: Any, mask: np.ndarray) -> dict[str, Any]:
    return {"observation": observation, MASK: mask}


def shown_mask(observation: Any, info: Any, env: Any, actions: ActionCodec, ended: bool) -> np.ndarray:
    """Nothing is chosen after an episode's end, so a mask may then be empty or missing."""
    try:
        return read_mask(find_mask(observation, info, env)[1], actions)
    except Exception:
        if not ended:
            raise
    return np.ones(sum(actions.choices), bool)
