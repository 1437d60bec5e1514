"""Where an off-policy worker's transitions go."""

from typing import Any

import numpy as np

from hogwild.envs.batches.interface import Step
from hogwild.learning.off_policy.buffer import ReplayBuffer
from hogwild.learning.rollout import Rollout


class BufferFeeder:
    """Writes one worker's transitions into its own slots. `position` is the worker's among those that collect."""

    def __init__(self, buffer: ReplayBuffer, position: int) -> None:
        self.buffer, self.position = buffer, position

    def cut(self, count: int) -> None:
        """The episodes in this worker's `count` slots have been given up."""
        self.buffer.cut(self.position * count + np.arange(count))

    def __call__(self, steps: list[tuple[np.ndarray, np.ndarray, Step]], shaped: Rollout, spoilt: np.ndarray) -> None:
        rewards, count = np.where(spoilt, -np.inf, shaped.rewards), spoilt.shape[1]
        slots = self.position * count + np.arange(count)
        for t, (observations, actions, step) in enumerate(steps):
            valid, terminated, truncated = shaped.valid[t], shaped.terminated[t], shaped.truncated[t]
            following = np.where((terminated | truncated)[:, None], step.final_observations, step.observations)
            numbers = [array for array in (step.infos, step.costs) if array is not None]
            infos = np.hstack(numbers) if numbers else None
            rows: list[Any] = [slots, observations, actions, rewards[t], following, terminated, truncated, infos]
            if not valid.all():
                self.buffer.cut(slots[~valid])
                rows = [None if array is None else array[valid] for array in rows]
            self.buffer.add_rows(*rows)
