"""Action masks. Wherever an environment shows one, the policy gets {"observation": ..., "action_mask": ...}."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.adapters import Copies, Parallel
from hogwild.envs.spaces import MASK, ActionCodec, pick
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


def is_legal(action: Any, mask: np.ndarray, actions: ActionCodec) -> bool:
    """Of an action in the environment's own space."""
    chosen = [np.ravel(pick(action, part.route)) - part.centre for part in actions.parts if part.radius is None]
    return bool(mask[actions.first_choices + np.concatenate(chosen)].all())


class Masked:
    """An adapter whose agents see their masks, if they have choices to make."""

    def __init__(self, inner: Copies | Parallel) -> None:
        self.inner, self.first, self.envs, self.left_out = inner, inner.first, inner.envs, inner.left_out
        self.render, self.close = inner.render, inner.close
        codecs = {agent: ActionCodec(both[1]) for agent, both in inner.spaces.items()}
        self.codecs = {agent: codec for agent, codec in codecs.items() if codec.choices}
        self.spaces = inner.spaces | {
            agent: (masked_space(inner.spaces[agent][0], codec), codec.space) for agent, codec in self.codecs.items()
        }
        self.raw: dict[str, Any] = {}
        """What each agent sees, as the environment gave it."""
        self.showing: set[str] = set()

    @property
    def infos(self) -> dict[str, Any]:
        return self.inner.infos

    def _show(self, agent: str, observation: Any, terminated: bool = False, truncated: bool = False) -> Any:
        self.raw[agent] = observation
        if observation is None or (codec := self.codecs.get(agent)) is None:
            return observation
        source, given = (None, None) if terminated else find_mask(observation, self.infos.get(agent), self.envs[agent])
        if source:
            self.showing.add(agent)
        try:
            if not terminated and (agent in self.showing or len(self.codecs) == 1):
                return with_mask(observation, read_mask(given, codec))
        except UnusableEnvironment:
            if not truncated:  # nothing is chosen after the end, so its mask may be empty
                raise
        return with_mask(observation, np.ones(sum(codec.choices), bool))

    def reset(self, seed: int | None) -> dict[str, Any]:
        return {agent: self._show(agent, observation) for agent, observation in self.inner.reset(seed).items()}

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], int]:
        results, frames = self.inner.step(actions)
        return {agent: (self._show(agent, item[0], *item[2:]), *item[1:]) for agent, item in results.items()}, frames

    def allows(self, agent: str, action: Any, observation: Any) -> bool:
        return agent not in self.codecs or is_legal(action, observation[MASK], self.codecs[agent])


def mask_source(adapter: Copies | Parallel, observations: dict[str, Any]) -> str | None:
    """Where the environment showed a mask at its last reset."""
    choosing = [agent for agent in observations if ActionCodec(adapter.spaces[agent][1]).choices]
    found = (find_mask(observations[agent], adapter.infos.get(agent), adapter.envs[agent])[0] for agent in choosing)
    return next(filter(None, found), None)
