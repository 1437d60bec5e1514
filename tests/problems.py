"""Environments, wrappers and networks that people bring."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import nn


class Doors(gym.Env):
    """Some doors are locked on each step, and trying one raises. The highest open door pays."""

    def __init__(self, mask="info", pair=False, fault=None):
        self.where, self.pair, self.fault, self.level = mask, pair, fault, 0
        self.action_space = spaces.MultiDiscrete([4, 2], start=[1, 0]) if pair else spaces.Discrete(4, start=1)
        box = spaces.Box(0, 9, (2,))
        both = spaces.Dict(clock=box, action_mask=spaces.Box(0, 1, (4 + 2 * pair,), np.int8))
        self.observation_space = both if mask == "observation" else box
        if mask == "method":
            self.action_masks = lambda: (self.open[:4], self.open[4:]) if pair else self.open.tolist()

    def set_level(self, level):
        self.level = level

    def _show(self):
        self.open = self.np_random.random(4 + 2 * self.pair) < 0.4
        self.open[self.np_random.integers(4)] = True
        self.open[-1] |= self.pair and not self.open[-2]
        shown = {"empty": 0 * self.open, "short": self.open[:3]}.get(self.fault, self.open).astype(np.int8)
        shown = 0 * shown if self.steps == 6 else shown
        clock, info = np.float32([self.steps, 1]), {"level": self.level, "name": "text", "is_success": True}
        if self.where == "observation":
            return {"clock": clock, "action_mask": shown}, info
        return clock, info | ({"action_mask": shown} if self.where == "info" else {})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._show()

    def step(self, action):
        door, side = (action[0] - 1, 4 + action[1]) if self.pair else (action - 1, action - 1)
        if not (self.open[door] and self.open[side]):
            open("illegal", "w").close()  # noqa: PTH123
            raise ValueError("that door is locked")
        reward, self.steps = float(not self.open[door + 1 : 4].any()), self.steps + 1
        observation, info = self._show()
        return observation, reward, self.steps == 6, False, info


def highest_open(observation):
    return 1 + int(np.flatnonzero(observation["action_mask"])[-1])


def first_free(observation):
    return int(observation["action_mask"].argmax())


class Bonus(gym.RewardWrapper):
    def __init__(self, env, amount=1):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


class Network(nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        self.frozen = nn.Linear(observation_space.shape[0], 8).requires_grad_(False)
        nn.init.constant_(self.frozen.bias, 0.5)
        self.norm, self.layer = nn.BatchNorm1d(8), nn.Linear(8, 8)
        self.again = self.layer
        self.register_buffer("shift", torch.randn(8))

    def forward(self, observations):
        return self.again(self.layer(self.norm(self.frozen(observations)) + self.shift).relu())


class Noise(gym.Env):
    """Nothing that is done or seen has any bearing on the reward."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.np_random.normal(), True, False, {}


class Later(Noise):
    """Action 1 costs a little now, and pays more on the next step."""

    def reset(self, *, seed=None, options=None):
        self.owed, self.steps = 0, 0
        return super().reset(seed=seed)

    def step(self, action):
        reward, self.owed, self.steps = 3.0 * self.owed - action, action, self.steps + 1
        return np.float32([action]), reward, False, self.steps == 10, {}


class Souring(Noise):
    """Action 1 pays, until the file `sour` exists. Then nothing does."""

    def step(self, action):
        return np.zeros(1, np.float32), -1.0 if Path("sour").exists() else float(action), True, False, {}


class Ripening(Noise):
    """Action 1 pays more with every step."""

    age = 0

    def step(self, action):
        self.age += 1
        return np.zeros(1, np.float32), float(self.age * action), True, False, {}


class Reach(gym.Env):
    """A sparse goal on a plane, which random moves hardly ever hit."""

    point = spaces.Box(-5, 5, (2,))
    observation_space = spaces.Dict(achieved_goal=point, desired_goal=point)
    action_space = spaces.Box(-1, 1, (2,))

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (np.linalg.norm(achieved_goal - desired_goal, axis=-1) > 0.15)

    def _show(self):
        return {"achieved_goal": self.place.astype("f"), "desired_goal": self.goal.astype("f")}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal, self.steps = np.zeros(2), self.np_random.uniform(-1, 1, 2), 0
        return self._show(), {}

    def step(self, action):
        self.place, self.steps = self.place + 0.25 * action, self.steps + 1
        reward = self.compute_reward(self.place, self.goal, {})
        return self._show(), reward, False, self.steps == 12, {"is_success": reward == 0}
