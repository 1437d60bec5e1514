"""Batches for an off-policy learner: normalised, stacked, summed over n steps, and with goals in hindsight."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from hogwild.algorithms.replay.buffer import Places, ReplayBuffer
from hogwild.algorithms.replay.hindsight import Hindsight
from hogwild.config.schema import Config
from hogwild.extension import Extension
from hogwild.model import Policy
from hogwild.nets.normalizer import Normalizer, RewardScaler, Statistics


class Transitions(NamedTuple):
    """The value of `actions` at `inputs` is `rewards` + `discounts` * the value of `next_inputs`."""

    inputs: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    next_inputs: np.ndarray
    valid: np.ndarray


class TransitionSampler:
    def __init__(
        self,
        buffer: ReplayBuffer,
        policy: Policy,
        config: Config,
        seed: int,
        hindsight: Hindsight | None,
        extensions: Sequence[Extension],
    ) -> None:
        self.buffer = buffer
        self.policy = policy
        self.config = config
        self.hindsight = hindsight
        self.extensions = extensions
        self.random = np.random.default_rng(seed)
        self.scaler = RewardScaler(config.env, 0, bool(hindsight))
        # Later rewards would belong to the old goal.
        self.steps = 1 if hindsight else config.replay.n_steps

    def _inputs(self, places: Places, normalizer: Normalizer, goals: np.ndarray | None) -> np.ndarray:
        frames = []
        same_episode = np.ones(len(places.rows), bool)
        for age in range(self.config.env.frame_stack):
            observations = self.buffer.observations(earlier := places.later(-age))
            if self.hindsight and goals is not None and len(goals):
                observations[: len(goals), self.hindsight.desired.columns] = goals
            frames.append(normalizer(observations))
            if age:
                same_episode &= self.buffer.at("acted", earlier) & (earlier.rows >= 0)
                frames[-1][~same_episode] = 0
        return np.concatenate(frames[::-1], 1) if len(frames) > 1 else frames[0]

    def _changed(self, rewards: np.ndarray, places: Places, terminated: np.ndarray) -> np.ndarray:
        """By the extensions, whose extras are the last of each row's numbers."""
        steps = SimpleNamespace(rewards=rewards, terminated=terminated, extras={}, statistics=None)
        numbers = self.buffer.at("infos", places)
        for extension in reversed(self.extensions):
            for name, width in reversed(extension.replayed.items()):
                numbers, steps.extras[name] = np.split(numbers, [-width], -1)
        for extension in self.extensions:
            extension.change_scaled_rewards(steps)
        return steps.rewards

    def sample(self, statistics: Statistics) -> Transitions | None:
        buffer = self.buffer
        gamma = self.config.agent.gamma
        places = buffer.draw(self.config.replay.batch_size, self.random)
        if places is None:
            return None
        ahead = places.later(np.arange(self.steps)[:, None])
        counted = np.logical_and.accumulate(buffer.at("acted", ahead))
        rewards = buffer.at("rewards", ahead)
        following = places.later(steps := counted.sum(0))
        terminated = buffer.at("terminated", following.later(-1))
        goals = self.hindsight.goals(buffer, places, self.random) if self.hindsight else None
        if self.hindsight and goals is not None and len(goals):
            rewards[0, : len(goals)], terminated[: len(goals)] = self.hindsight.relabel(buffer, places, goals)
        scaled = self.scaler.scale(rewards, ~np.isfinite(rewards), statistics["returns"], gamma)
        if self.extensions:
            scaled = self._changed(scaled, ahead, terminated & (np.arange(self.steps)[:, None] == steps - 1))
        normalizer = Normalizer(statistics["observations"], self.policy, self.config.env)
        return Transitions(
            self._inputs(places, normalizer, goals),
            buffer.at("actions", places),
            (gamma ** np.arange(self.steps) @ (scaled * counted)).astype(np.float32),
            (gamma**steps * ~terminated).astype(np.float32),
            self._inputs(following, normalizer, goals),
            counted[0],
        )
