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


def without_mask(observation: Any) -> Any:
    if isinstance(observation, Mapping) and MASK in observation:
        return {key: value for key, value in observation.items() if key != MASK}
    return observation


def masked_space(observation_space: spaces.Space, actions: ActionCodec) -> spaces.Dict:
    if isinstance(observation_space, spaces.Dict):
        observation_space = spaces.Dict([item for item in observation_space.items() if item[0] != MASK])
    return spaces.Dict([("observation", observation_space), (MASK, spaces.MultiBinary(sum(actions.choices)))])


def read_mask(given: Any, actions: ActionCodec) -> np.ndarray:
    """One flag for each choice, with those of a MultiDiscrete joined end to end."""
    try:
        nested = isinstance(given, tuple | list) and len(given) and np.ndim(given[0])
        values = (np.concatenate([np.ravel(part) for part in given]) if nested else np.ravel(given)).astype(float)
    except (TypeError, ValueError):
        raise UnusableEnvironment(f"An action mask must be an array of 0 and 1, not {given!r:.100}.") from None
    if given is None or values.size != sum(actions.choices):
        found = "is missing" if given is None else f"has {values.size} values"
        raise UnusableEnvironment(f"An action mask {found}, but {actions.space} needs {sum(actions.choices)} values.")
    if ((mask := values == 1) != values).any():
        raise UnusableEnvironment(f"An action mask must hold only 0 and 1, not {given!r:.100}.")
    if not np.logical_or.reduceat(mask, actions.first_choices).all():
        raise UnusableEnvironment("An action mask leaves no legal action. End the episode, or allow an idle action.")
    return mask


def read_masks(given: Any, actions: ActionCodec, over: np.ndarray) -> np.ndarray:
    """`read_mask` for a batch. A copy whose episode is `over` may show an empty mask, which then allows everything."""
    shape = len(over), sum(actions.choices)
    try:
        values = np.concatenate(given, 1) if isinstance(given, tuple) else np.asarray(given).reshape(shape[0], -1)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != shape:
        found = (
            "are missing"
            if given is None
            else f"have the shape {np.shape(given) if values.size == 0 else values.shape}"
        )
        raise UnusableEnvironment(f"A batch's action masks {found}, but {actions.space} needs {shape}.")
    if ((masks := values == 1) != values).any():
        raise UnusableEnvironment("An action mask must hold only 0 and 1.")
    if (empty := ~np.logical_or.reduceat(masks, actions.first_choices, 1).all(1)).any():
        if (empty & ~over).any():
            raise UnusableEnvironment(
                "An action mask leaves no legal action. End the episode, or allow an idle action."
            )
        masks[empty] = True
    return masks


def with_mask(observation: Any, mask: np.ndarray) -> dict[str, Any]:
    return {"observation": without_mask(observation), MASK: mask}


def shown_mask(observation: Any, info: Any, env: Any, actions: ActionCodec, ended: bool) -> np.ndarray:
    """Nothing is chosen after an episode's end, so a mask may then be empty or missing."""
    try:
        return read_mask(find_mask(observation, info, env)[1], actions)
    except Exception:
        if not ended:
            raise
    return np.ones(sum(actions.choices), bool)
