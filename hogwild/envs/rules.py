"""A rule is the user's own controller: a function from an observation to an action, or a class whose instances are."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.spaces import ActionCodec
from hogwild.envs.spaces.fit import summarise
from hogwild.envs.spaces.parts import ROUNDING
from hogwild.envs.user_code import Code, check_arguments
from hogwild.errors import UnusableEnvironment, refusing


class Rule:
    """One instance of a rule, which plays for one agent in one copy of the environment and so may remember."""

    def __init__(self, given: Callable[..., Any], action_space: spaces.Space) -> None:
        self.name = getattr(given, "__name__", str(given))
        self.codec = ActionCodec(action_space)
        self.whole = self.codec.whole | (np.arange(self.codec.size) >= self.codec.continuous)
        target, arguments = (given.load(), given.kwargs) if isinstance(given, Code) else (given, {})
        check_arguments(target, arguments, self.name)
        if inspect.isclass(target):
            self.instance = self.choose = self._call(functools.partial(target, **arguments))
        else:
            remembers = not inspect.isfunction(target)
            self.instance = self._call(copy.deepcopy, target) if remembers else target
            self.choose = functools.partial(self.instance, **arguments)
        if not callable(self.choose):
            raise UnusableEnvironment(
                f"The rule {self.name} needs a __call__ method, from an observation to an action."
            )

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with refusing(f"The rule {self.name} fails", refusal=UnusableEnvironment):
            return function(*arguments)

    def reset(self) -> None:
        """Call at the start of each episode."""
        owner = getattr(self.instance, "__self__", self.instance)  # a bound method's memory is its object's
        if callable(reset := getattr(owner, "reset", None)):
            self._call(reset)

    def values(self, observation: Any, mask: np.ndarray | None = None) -> np.ndarray:
        """Its action as one row, certain to be legal. The rule gets a copy, and so cannot change the simulator."""
        seen = observation.copy() if isinstance(observation, np.ndarray) else copy.deepcopy(observation)
        action = self._call(self.choose, seen, *[mask] * getattr(self.instance, "takes_action_mask", False))
        codec = self.codec
        values = np.array(np.nan)
        with contextlib.suppress(LookupError, TypeError, ValueError):
            values = values if isinstance(action, str) else codec.join(action)
        inside = np.minimum(np.maximum(np.where(self.whole, np.rint(values), values), codec.low), codec.high)
        if not ((values == inside).all() or np.allclose(values, inside, ROUNDING, ROUNDING)):
            clip = " Clip it, as the policy's is." * bool(codec.continuous and action is not None)
            space = summarise(codec.space)
            raise UnusableEnvironment(
                f"The rule {self.name} chose {action!r:.100}, which is no action of {space}.{clip}"
            )
        if mask is not None and not codec.allowed(inside, mask[None]):
            raise UnusableEnvironment(f"The rule {self.name} chose an action that the mask forbids.")
        return inside

    def __call__(self, observation: Any, mask: np.ndarray | None = None) -> Any:
        return self.codec.split(self.values(observation, mask))[0]


HANDOVER_STEPS = 10


class Fallback:
    def __init__(self, rule: Callable[..., Any], action_space: spaces.Space) -> None:
        self.rule = Rule(rule, action_space)
        self.reset()

    def reset(self) -> None:
        self.rule.reset()
        self.last: Any = None
        """The rule's action, if it made the last decision."""
        self.offset = np.zeros(0)
        self.steps_left = 0

    def __call__(self, observation: Any, mask: np.ndarray | None, action: Any, in_range: bool) -> Any:
        """`action` is the policy's. The rule is asked on every frame, since one with a memory counts on that."""
        codec = self.rule.codec
        try:
            own = self.rule(observation, mask)
        except UnusableEnvironment:
            if not in_range:
                raise
            self.rule.reset()  # an earlier bad input may have spoilt its memory
        if not in_range:
            self.last = own
            return own
        if self.last is not None:  # the policy starts from where the rule left off, and that gap then closes
            self.offset = codec.join(self.last) - codec.join(action)
            self.steps_left = HANDOVER_STEPS
            self.offset[:, codec.continuous :] = 0
            self.last = None
        self.steps_left = max(self.steps_left - 1, 0)
        if not self.steps_left:
            return action
        return codec.decode(codec.from_units(codec.join(action) + self.offset * self.steps_left / HANDOVER_STEPS))[0]
