"""Batched simulators in each convention, sound and faulty."""

import copy

import gymnasium as gym
import more_envs
import numpy as np
import problems
import pytest
import torch
from awkward import Match, Nested

MODES = ("NextStep", "SameStep", "Disabled", "sb3")
COPIES = {
    "Counter": more_envs.Counter,
    "Doors": problems.Doors,
    "Match": Match,
    "Nested": Nested,
    "Reach": problems.Reach,
}


def batch(of, mode="NextStep", num_envs=3, **kwargs):
    # These libraries keep a last observation without copying it, and Counter reuses its array.
    makers = [lambda: gym.wrappers.TransformObservation(COPIES[of](**kwargs), copy.deepcopy, None)] * num_envs
    if mode == "sb3":
        from stable_baselines3.common.vec_env import DummyVecEnv

        return DummyVecEnv(makers)
    return gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)


def of_five():
    return batch("Match", num_envs=5)


class Coins(gym.vector.VectorEnv):
    """An episode lasts 1 step or 9, by a coin, and pays 1 a step. So the true mean is 5, and the quick ones score 1."""

    single_observation_space, single_action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(2)
    metadata = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, num_envs=1, fault=None, arrays="numpy"):
        self.num_envs, self.fault, self.arrays = num_envs, fault, arrays

    def _give(self, array):
        if self.arrays == "jax":
            return pytest.importorskip("jax.numpy").asarray(array)
        return array if self.arrays == "numpy" else torch.as_tensor(array, device={"torch": "cpu"}.get(self.arrays, 0))

    def _toss(self):
        return np.resize(
            self.np_random.choice([1.0, 9.0], 1 if self.fault == "stream" else self.num_envs), self.num_envs
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self._toss()
        return self._give(self.left[None] if self.fault == "observations" else self.left[:, None]), {}

    def step(self, actions):
        ours = self._give(self.left)
        assert (type(actions), actions.device) == (type(ours), ours.device)
        ended = self.left == 1
        self.left = np.where(ended, self._toss(), self.left - 1)
        rewards = np.ones((self.num_envs, 2) if self.fault == "rewards" else self.num_envs)
        return *map(self._give, (self.left[:, None], rewards, ended, ended & False)), {"paid": self._give(rewards)}


gym.register("OnlyBatched-v0", vector_entry_point=Coins) if "OnlyBatched-v0" not in gym.registry else None
