"""Hindsight experience replay (Andrychowicz et al., 2017): what an episode reached is taken for its goal."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hogwild.algorithms.replay.buffer import Places, ReplayBuffer
from hogwild.algorithms.replay.goals import goal_parts, unpack_infos
from hogwild.config.schema import Config
from hogwild.envs.spaces import ObservationCodec, shape_of
from hogwild.errors import UnusableEnvironment, refusing


class Hindsight:
    """`compute_reward` says what a goal pays. What else comes with reaching one is learnt from the real transitions."""

    def __init__(self, observations: ObservationCodec, compute_reward: Callable[..., Any], config: Config) -> None:
        self.achieved, self.desired = goal_parts(observations) or []
        self.compute_reward = compute_reward
        self.config = config
        self.totals = np.zeros((2, 4))
        """For real steps that missed and that reached their goal: the count, endings, rewards and computed rewards."""

    def goals(self, buffer: ReplayBuffer, places: Places, random: np.random.Generator) -> np.ndarray:
        """For the first rows of a batch, goals that their episodes reached later."""
        places = Places(*(array[: round(self.config.replay.hindsight * len(array))] for array in places))
        later = random.integers(np.maximum(buffer.at("left", places), 1)) + 1
        return buffer.at("values", places.later(later))[:, self.achieved.columns]

    def _compute(self, achieved: np.ndarray, goals: np.ndarray, infos: np.ndarray) -> np.ndarray:
        shape = (len(goals), *shape_of(self.desired.leaf))
        words = "Mend compute_reward, or set replay.hindsight=0. It fails on a batch of goals, with each step's info"
        with refusing(words, refusal=UnusableEnvironment):
            rewards = np.ravel(self.compute_reward(achieved.reshape(shape), goals.reshape(shape), infos)).astype(float)
            if len(rewards) != len(goals):
                raise ValueError("it must give a reward for each row of a batch")
        return rewards * self.config.env.frame_skip * self.config.get("shaping.reward_scale", 1)

    def relabel(self, buffer: ReplayBuffer, places: Places, goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rewards and endings that the first rows of a batch would have had with these goals."""
        places = Places(*(array[: len(goals)] for array in places))
        rewards = buffer.at("rewards", places)
        terminated = buffer.at("terminated", places)
        achieved = buffer.at("values", places.later(1))[:, self.achieved.columns]
        infos = unpack_infos(buffer.at("infos", places), self.config.facts.info_shapes)
        real_goals = buffer.at("values", places)[:, self.desired.columns]
        real, imagined, at_goal = (self._compute(achieved, goal, infos) for goal in (real_goals, goals, achieved))
        had_reached = real >= at_goal
        reaches = imagined >= at_goal
        finite = np.isfinite(rewards)
        np.add.at(
            self.totals, had_reached[finite].astype(int), np.stack([finite, terminated, rewards, real], 1)[finite]
        )
        # Only the goal's part of the reward changes, so whatever a wrapper added is kept.
        rewards = rewards + self._gain() * (imagined - real)
        count, endings = self.totals[1, :2]
        if 2 * endings < count:  # reaching a goal ends nothing here
            return rewards, terminated
        return rewards, reaches | (terminated & ~had_reached)

    def _gain(self) -> float:
        """What reaching a goal really pays, over what `compute_reward` says. A wrapper may have scaled it."""
        if not self.totals[:, 0].all():
            return 1.0
        paid, computed = np.diff(self.totals[:, 2:] / self.totals[:, :1], axis=0)[0]
        return float(paid / computed) if paid > 0 and computed > 0 else 1.0
