"""A batched simulator: thousands of sliding masses, each to be pushed to the origin, in one NumPy call."""

import gymnasium as gym
import numpy as np


class PointMasses(gym.vector.VectorEnv):
    single_observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))  # position and speed
    single_action_space = gym.spaces.Box(-1, 1, (1,))  # force

    def __init__(self, num_envs=1):
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = self.np_random.uniform(-1, 1, (self.num_envs, 2)), 0
        return self.state.astype(np.float32), {}

    def step(self, actions):
        self.state[:, 1] += 0.2 * actions[:, 0]
        self.state[:, 0] += 0.2 * self.state[:, 1]
        self.steps += 1
        seen, rewards, info = self.state.astype(np.float32), -np.abs(self.state[:, 0]), {}
        truncated = np.full(self.num_envs, self.steps == 50)
        if self.steps == 50:
            info, seen = {"final_obs": seen}, self.reset()[0]
        return seen, rewards, np.zeros(self.num_envs, bool), truncated, info
