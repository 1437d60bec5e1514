"""Logged episodes, in the forms that imitation and replay learn from."""

from typing import NamedTuple

import numpy as np

from hogwild.algorithms.replay.buffer import MARGIN, ReplayBuffer
from hogwild.config.schema import Config
from hogwild.extensions.imitation.examples import Examples
from hogwild.model import Policy


class Demos(NamedTuple):
    """A row for each step, encoded as a policy reads and writes them."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray | None
    starts: np.ndarray
    terminated: np.ndarray
    description: str = ""
    """How the log was read, for the user to check."""

    def examples(self, policy: Policy, seed: int) -> Examples:
        examples = Examples(policy, 1, len(self.starts), seed, blur=True)
        # A memory that always starts from the same few rows would learn those rows, and not the rule.
        if self.starts.sum() < examples.cursors:
            examples.entry_steps = min(examples.entry_steps, max(len(self.starts) // examples.cursors, 1))
        columns = self.observations, self.actions, self.actions, self.starts, np.ones_like(self.starts)
        examples.add(*(column[:, None] for column in columns))
        return examples

    def buffer(self, policy: Policy, config: Config, numbers: int) -> ReplayBuffer:
        """A log lacks what followed an episode's last step. That step is learnt from only if nothing could follow."""
        assert self.rewards is not None
        after_ends = np.flatnonzero(self.terminated) + 1
        vector_size = policy.observations.vector_size
        columns = {
            "values": self.observations[:, :vector_size],
            "images": self.observations[:, vector_size:],
            "actions": self.actions,
            "rewards": self.rewards * config.get("shaping.reward_scale", 1),
            "terminated": self.terminated,
            "acted": self.terminated | ~np.append(self.starts[1:], True),
            "infos": np.zeros((len(self.starts), numbers)),
        }
        places = np.append(after_ends, [len(self.starts)] * MARGIN)
        arrays = {name: np.insert(column, places, 0, 0)[None] for name, column in columns.items()}
        return ReplayBuffer(arrays | {"written": np.array([len(self.starts) + len(after_ends)])}, 1)
