"""Tasks with goals: an observation with `achieved_goal` and `desired_goal`, and a `compute_reward` for any pair."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from hogwild.envs.backends.copies import MAX_INFO_NUMBERS
from hogwild.envs.batch import BatchEnv, Step
from hogwild.envs.batch_kinds import call_copies, copies_have
from hogwild.envs.masks import attribute
from hogwild.envs.spaces import MASK, ObservationCodec
from hogwild.envs.wrappers import Wrapper
from hogwild.errors import UnusableEnvironment, refusing

GOALS = ("achieved_goal", "desired_goal")
Shapes = dict[str, list[int]]


def goal_parts(observations: ObservationCodec) -> list[Any] | None:
    """The achieved and the desired goal, where both are plain values of one shape."""
    parts = {part.route[bool(observations.mask) :]: part for part in observations.parts if part.route != (MASK,)}
    found = [part for name in GOALS if (part := parts.get((name,))) and not (part.image or part.one_hot)]
    return found if len(found) == 2 and found[0].leaf.shape == found[1].leaf.shape else None


def reward_function(env: Any) -> Any:
    """The `compute_reward` of an environment, or of the copies inside a batch, or None."""
    own = attribute(env, "compute_reward")
    if own or not copies_have(env, "compute_reward"):
        return own
    return lambda *arguments: call_copies(env, "compute_reward", *arguments)[0]


def info_shapes(envs: BatchEnv) -> Shapes:
    """Of the numbers in the latest `info`, which `compute_reward` may read."""
    shapes: Shapes = {}
    info = envs.infos()[0]
    if isinstance(info, Mapping) and reward_function(envs.first):
        for key, value in info.items():
            numeric = (
                isinstance(value, int | float | np.generic | np.ndarray) and np.asarray(value).dtype.kind in "biuf"
            )
            if numeric and isinstance(key, str) and info_size(shapes) + np.size(value) <= MAX_INFO_NUMBERS:
                shapes[key] = list(np.shape(value))
    return shapes


def info_size(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def pack_info(info: Any, shapes: Shapes) -> np.ndarray:
    """An entry that is missing, or has changed its shape, reads as zeros."""
    parts = [(np.ravel((info or {}).get(key, 0)), math.prod(shape)) for key, shape in shapes.items()]
    return np.concatenate([part if part.size == size else np.zeros(size) for part, size in parts])


def unpack_infos(rows: np.ndarray, shapes: Shapes) -> np.ndarray:
    """An array of dictionaries, as the goal interface passes them."""
    columns = np.split(rows, np.cumsum([math.prod(shape) for shape in shapes.values()], dtype=int), axis=1)
    values = {key: part.reshape(-1, *shape) for (key, shape), part in zip(shapes.items(), columns, strict=False)}
    return np.array([{key: column[row] for key, column in values.items()} for row in range(len(rows))])


class KeptInfos(Wrapper):
    """Puts the numbers that `compute_reward` may read into each step's extras."""

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        step = self.envs.step(actions, active)
        shapes = self.config.facts.info_shapes
        step.extras["last_infos"] = np.array([pack_info(info, shapes) for info in self.infos()])
        return step


class GoalReward:
    """An environment's `compute_reward`, passed through the reward wrappers around it."""

    def __init__(self, env: Any) -> None:
        self.compute_reward = reward_function(env)
        self.wrappers: list[gym.RewardWrapper] = []
        while isinstance(env, gym.Wrapper) and not hasattr(type(env), "compute_reward"):
            if isinstance(env, gym.RewardWrapper):
                self.wrappers.insert(0, env)
            env = env.env

    def __call__(self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray) -> np.ndarray:
        words = "Mend compute_reward, or set replay.hindsight=0. It fails on a batch of goals, with each step's info"
        with refusing(words, refusal=UnusableEnvironment):
            rewards = np.ravel(self.compute_reward(achieved, desired, infos)).astype(float)
            if len(rewards) != len(desired):
                raise ValueError("it must give a reward for each row of a batch")
        for wrapper in self.wrappers:
            rewards = np.array([wrapper.reward(reward) for reward in rewards.tolist()])
        return rewards
