"""A rule is the user's own controller: a function from an observation to an action, or a class whose instances are."""

import copy
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.spaces import ActionCodec, categories, leaves, shape_of, size_of
from hogwild.envs.spaces.parts import ROUNDING
from hogwild.envs.spaces.stored import summarise
from hogwild.envs.user_code import Code, check_arguments
from hogwild.errors import UnusableEnvironment, UsageError, one_line


class Rule:
    """One instance of a rule, which plays for one agent in one copy of the environment and so may remember."""

    def __init__(self, given: Callable[..., Any], action_space: spaces.Space) -> None:
        self.name, self.space = (
            str(given) if isinstance(given, Code) else getattr(given, "__name__", str(given)),
            action_space,
        )
        target, arguments = (given.load(), given.kwargs) if isinstance(given, Code) else (given, {})
        check_arguments(target, arguments, self.name)
        if inspect.isclass(target):
            self.instance = self.choose = self._call(functools.partial(target, **arguments))
        else:
            remembers = not inspect.isfunction(target)
            self.instance = self._call(copy.deepcopy, target) if remembers else target
            self.choose = functools.partial(self.instance, **arguments)
        self.codec = ActionCodec(action_space)
        if not callable(self.choose):
            raise UnusableEnvironment(
                f"The rule {self.name} needs a __call__ method, from an observation to an action."
            )

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except UsageError:
            raise
        except Exception as error:
            raise UnusableEnvironment(
                f"The rule {self.name} fails: {type(error).__name__}: {one_line(error)}"
            ) from None

    def reset(self) -> None:
        """Call at the start of each episode."""
        owner = getattr(self.instance, "__self__", self.instance)  # a bound method's memory is its object's
        if callable(reset := getattr(owner, "reset", None)):
            self._call(reset)

    def __call__(self, observation: Any, mask: np.ndarray | None = None) -> Any:
        """An action that is certain to be legal. The rule gets a copy, and so cannot change the simulator."""
        seen = observation.copy() if isinstance(observation, np.ndarray) else copy.deepcopy(observation)
        action = self._call(self.choose, seen, *[mask] * getattr(self.instance, "takes_action_mask", False))
        try:
            action = _legal(self.space, action)
        except (LookupError, TypeError, ValueError):
            clip = " Clip it, as the policy's is." * any(isinstance(leaf, spaces.Box) for _, leaf in leaves(self.space))
            raise UnusableEnvironment(
                f"The rule {self.name} chose {action!r:.100}, which is no action of {summarise(self.space)}."
                f"{clip * (action is not None)}"
            ) from None
        if mask is not None and not self.codec.allowed(self.codec.join(action), mask[None]):
            raise UnusableEnvironment(f"The rule {self.name} chose an action that the mask forbids.")
        return action


def _legal(space: spaces.Space, action: Any) -> Any:
    """The action in the space's own types. Raises one of the usual errors if it is not in the space."""
    if isinstance(space, spaces.Dict):
        return {key: _legal(child, action[key]) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_legal(child, part) for child, part in zip(space, action, strict=True))
    ((_, leaf),) = leaves(space)
    if type(action) is np.ndarray and isinstance(leaf, spaces.Box) and action.shape == leaf.shape:  # the usual case
        if action.dtype.kind == leaf.low.dtype.kind == "f" and all(
            low <= value <= high and abs(value) < math.inf
            for low, value, high in zip(leaf.low.flat, action.flat, leaf.high.flat, strict=True)
        ):
            return action.astype(leaf.dtype)
    elif (
        isinstance(leaf, spaces.Discrete) and isinstance(action, int | np.integer) and 0 <= action - leaf.start < leaf.n
    ):
        return int(action)
    if (values := np.asarray(action)).dtype.kind not in "biuf" or values.size != size_of(leaf):
        raise ValueError
    values = values.astype(float).reshape(shape_of(leaf))
    if isinstance(leaf, spaces.Box):
        inside = values.clip(leaf.low, leaf.high)
        slack = ROUNDING * np.maximum(np.abs(inside), 1)
    else:
        counts, starts = (array.reshape(values.shape) for array in categories(leaf))
        inside, slack = values.clip(starts, starts + counts - 1), 0
    inside = inside if np.dtype(leaf.dtype).kind == "f" else inside.round()
    if not (np.isfinite(values).all() and (np.abs(values - inside) <= slack).all()):
        raise ValueError
    return int(inside) if isinstance(leaf, spaces.Discrete) else inside.astype(leaf.dtype)
