"""The user's old rule, which acts while a policy is out of its range."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.rules import Rule
from hogwild.errors import UnusableEnvironment

HANDOVER_STEPS = 10


class Fallback:
    def __init__(self, rule: Callable[..., Any], action_space: spaces.Space) -> None:
        self.rule = Rule(rule, action_space)
        self.reset()

    def reset(self) -> None:
        self.rule.reset()
        self.last: Any = None
        """The rule's action, if it made the last decision."""
        self.offset, self.steps_left = np.zeros(0), 0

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
            self.offset, self.steps_left = codec.join(self.last) - codec.join(action), HANDOVER_STEPS
            self.offset[:, codec.continuous :], self.last = 0, None
        self.steps_left = max(self.steps_left - 1, 0)
        if not self.steps_left:
            return action
        return codec.decode(codec.from_units(codec.join(action) + self.offset * self.steps_left / HANDOVER_STEPS))[0]
