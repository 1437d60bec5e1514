"""How a worker turns its policy's outputs into actions that try something new."""

import numpy as np
import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning.controls import Controls
from hogwild.model import Policy
from hogwild.nets import squashed
from hogwild.nets.distributions import Distribution


class Explorer:
    """Samples from the policy's own distribution, as an on-policy learner needs."""

    def __init__(self, policy: Policy, config: Config, random: np.random.Generator) -> None:
        self.policy, self.config, self.random = policy, config, random
        self.controls = Controls.scheduled(config)

    def __call__(self, outputs: Tensor, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sample to learn from, and the action to take."""
        sample = Distribution(self.policy.actor, outputs).sample(self.random)
        return sample.cpu().numpy(), self.policy.actor.action(sample).cpu().numpy()

    def uniform(self, observations: np.ndarray) -> np.ndarray:
        """Over the part of each action's range that the policy's gain covers."""
        head, codec = self.policy.actor, self.policy.actions
        actions = codec.sample(self.random, len(observations), self.policy.masks(observations))
        if head.gain is not None:
            actions[:, : head.continuous] += (head.gains() - 1) * (actions[:, : head.continuous] - codec.origin)
        return actions


class SquashedNoise(Explorer):
    """SAC's critics judge the action itself, so that is also what is recorded."""

    def __call__(self, outputs: Tensor, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        noise = self.random.standard_normal((len(outputs), outputs.shape[1] // 2), np.float32)
        drawn, _ = squashed.sample(outputs, self.policy.actor.has_bounds, torch.from_numpy(noise).to(outputs.device))
        actions = drawn.cpu().numpy()
        return actions, actions


class EpsilonGreedy(Explorer):
    """Takes a random action with a chance that falls from 1 to `dqn.epsilon`."""

    def __call__(self, outputs: Tensor, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dqn = self.config.dqn
        epsilon = 1 + (dqn.epsilon - 1) * min(self.controls.frames / dqn.epsilon_frames, 1)
        at_random = self.random.random((len(outputs), 1)) < epsilon
        actions = np.where(at_random, self.uniform(observations), self.policy.actor.choose(outputs, None))
        return actions, actions


EXPLORERS: dict[str | None, type[Explorer]] = {None: Explorer, "continuous": SquashedNoise, "discrete": EpsilonGreedy}
"""By the only kind of action that an algorithm can learn."""
