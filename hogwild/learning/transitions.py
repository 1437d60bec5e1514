"""Batches for an off-policy learner: normalised, stacked, summed over n steps, and with goals in hindsight."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.spaces import MASK, ObservationCodec, shape_of
from hogwild.errors import UnusableEnvironment
from hogwild.learning.replay import Places, ReplayBuffer
from hogwild.learning.reward_normalizer import RewardNormalizer
from hogwild.nets.normalizer import Moments, Normalizer

GOALS = ("achieved_goal", "desired_goal")


class Transitions(NamedTuple):
    """The value of `actions` at `inputs` is `rewards` + `discounts` * the value of `next_inputs`."""

    inputs: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    next_inputs: np.ndarray
    terminated: np.ndarray
    valid: np.ndarray


def goal_parts(observations: ObservationCodec) -> list[Any] | None:
    """The achieved and the desired goal, where both are plain values of one shape."""
    parts = {part.route[bool(observations.mask) :]: part for part in observations.parts if part.route != (MASK,)}
    found = [part for name in GOALS if (part := parts.get((name,))) and not (part.image or part.one_hot)]
    return found if len(found) == 2 and found[0].leaf.shape == found[1].leaf.shape else None


class Hindsight:
    """Hindsight experience replay (Andrychowicz et al., 2017): what an episode reached is taken for its goal."""

    def __init__(self, observations: ObservationCodec, compute_reward: Callable[..., Any], config: Config) -> None:
        self.achieved, self.desired = goal_parts(observations) or []
        self.compute_reward, self.config = compute_reward, config

    def goals(self, buffer: ReplayBuffer, places: Places, random: np.random.Generator) -> np.ndarray:
        """For the first rows of a batch, goals that their episodes reached later."""
        places = Places(*(array[: round(self.config.replay.hindsight * len(array))] for array in places))
        later = random.integers(np.maximum(buffer.at("left", places), 1)) + 1
        return buffer.at("values", places.later(later))[:, self.achieved.columns]

    def rewards(self, following: np.ndarray, goals: np.ndarray) -> np.ndarray:
        shape = (len(goals), *shape_of(self.desired.leaf))
        achieved = following[: len(goals), self.achieved.columns].reshape(shape)
        rewards = np.asarray(self.compute_reward(achieved, goals.reshape(shape), np.array([{}] * len(goals))), float)
        if rewards.size != len(goals):
            raise UnusableEnvironment(
                "compute_reward must give a reward for each row of a batch. Or set replay.hindsight=0."
            )
        return rewards.ravel() * self.config.env.frame_skip * self.config.env.reward_scale


class TransitionSampler:
    def __init__(self, buffer: ReplayBuffer, size: int, config: Config, seed: int, hindsight: Hindsight | None) -> None:
        self.buffer, self.size, self.config, self.hindsight = buffer, size, config, hindsight
        self.random, self.rewards = np.random.default_rng(seed), RewardNormalizer(config, 0)
        # Later rewards would belong to the old goal.
        self.steps = 1 if hindsight else config.replay.n_steps

    def _inputs(self, places: Places, normalizer: Normalizer, goals: np.ndarray | None) -> np.ndarray:
        frames, same_episode = [], np.ones(len(places.rows), bool)
        for age in range(self.config.env.frame_stack):
            observations = self.buffer.observations(earlier := places.later(-age))
            if self.hindsight and goals is not None:
                observations[: len(goals), self.hindsight.desired.columns] = goals
            frames.append(normalizer(observations))
            if age:
                same_episode &= self.buffer.at("acted", earlier) & (earlier.rows >= 0)
                frames[-1][~same_episode] = 0
        return np.concatenate(frames[::-1], 1) if len(frames) > 1 else frames[0]

    def sample(self, statistics: dict[str, Moments]) -> Transitions | None:
        buffer, gamma = self.buffer, self.config.agent.gamma
        if (places := buffer.draw(self.config.replay.batch_size, self.random)) is None:
            return None
        ahead = places.later(np.arange(self.steps)[:, None])
        counted = np.logical_and.accumulate(buffer.at("acted", ahead))
        rewards, following = buffer.at("rewards", ahead), places.later(steps := counted.sum(0))
        terminated = buffer.at("terminated", following.later(-1))
        goals = self.hindsight.goals(buffer, places, self.random) if self.hindsight else None
        if self.hindsight and goals is not None:
            rewards[0, : len(goals)] = self.hindsight.rewards(buffer.at("values", following), goals)
        scaled = self.rewards.scale(rewards, ~np.isfinite(rewards), statistics["returns"])
        normalizer = Normalizer(statistics["observations"], self.size, self.config.env)
        return Transitions(
            self._inputs(places, normalizer, goals),
            buffer.at("actions", places),
            (gamma ** np.arange(self.steps) @ (scaled * counted)).astype(np.float32),
            (gamma**steps * ~terminated).astype(np.float32),
            self._inputs(following, normalizer, goals),
            terminated,
            counted[0],
        )
