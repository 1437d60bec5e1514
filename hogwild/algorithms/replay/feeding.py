"""The two ends of a replay buffer, which the workers fill and the learner samples."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hogwild.algorithms.collector import Steps
from hogwild.algorithms.replay.buffer import ReplayBuffer
from hogwild.algorithms.replay.goals import goal_parts, reward_function
from hogwild.algorithms.replay.hindsight import Hindsight
from hogwild.algorithms.replay.transitions import TransitionSampler
from hogwild.config.schema import Config
from hogwild.errors import UnusableEnvironment
from hogwild.extension import Extension
from hogwild.model import Policy

# The share of its declared range by which an image may pass that range. The buffer cuts it off there.
IMAGE_TOLERANCE = 0.1


class BufferFeeder:
    """Writes one worker's transitions into its own slots. `position` is the worker's among those that collect."""

    def __init__(self, buffer: ReplayBuffer, position: int, count: int, extensions: Sequence[Extension]) -> None:
        self.buffer = buffer
        self.slots = position * count + np.arange(count)
        self.kept = ["last_infos", *(name for extension in extensions for name in extension.replayed)]

    def _check_images(self, steps: Steps) -> None:
        buffer = self.buffer
        images = steps.observations[..., buffer.vector_size :]
        if images.size:
            shares = images * (buffer.levels / np.iinfo(buffer.arrays["images"].dtype).max)
            if (np.abs(shares - 0.5) > 0.5 + IMAGE_TOLERANCE).any():
                raise UnusableEnvironment(
                    "The values of an image leave its observation space, and a replay buffer stores only that range. "
                    "Declare the true bounds, such as Box(0, 255, shape, np.uint8) for bytes."
                )

    def __call__(self, steps: Steps) -> None:
        self._check_images(steps)
        rewards = np.where(steps.spoilt, -np.inf, steps.rewards)
        extras = [steps.extras[name] for name in self.kept if name in steps.extras]
        numbers = np.concatenate([np.zeros((*rewards.shape, 0)), *extras], 2)
        columns = steps.observations, steps.actions, rewards, steps.next_observations, steps.terminated, steps.truncated
        for valid, *rows in zip(steps.valid, *columns, numbers, strict=True):
            if not valid.all():
                self.buffer.cut(self.slots[~valid])
            self.buffer.add_rows(self.slots[valid], *(row[valid] for row in rows))


def create_sampler(
    buffer: ReplayBuffer,
    policy: Policy,
    config: Config,
    seed: int,
    extensions: Sequence[Extension],
    env: Callable[[], Any],
) -> TransitionSampler:
    """`env` opens one copy of the environment, which is only asked for rewards."""
    hindsight = None
    if config.replay.hindsight and goal_parts(policy.observations) and (compute_reward := reward_function(env())):
        hindsight = Hindsight(policy.observations, compute_reward, config)
    return TransitionSampler(buffer, policy, config, seed, hindsight, extensions)
