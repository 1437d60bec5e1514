import gymnasium as gym
import numpy as np


class Tank(gym.Env):
    observation_space = gym.spaces.Box(0, 100, (2,))  # the level and its target, in cm
    action_space = gym.spaces.Box(0, 12, (1,))  # the inflow, in cm a step

    def __init__(self, leak=0.1):
        self.leak = leak

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.target = self.np_random.uniform(10, 90, 2)
        self.steps = 0
        return np.array([self.level, self.target], np.float32), {}

    def step(self, action):
        self.level = min((1 - self.leak) * self.level + float(action[0]), 100)
        self.steps += 1
        reward = -abs(self.level - self.target)
        return np.array([self.level, self.target], np.float32), reward, False, self.steps == 50, {}

    def render(self):  # only `play` needs this
        image = np.full((202, 100, 3), 255, np.uint8)
        image[200 - int(2 * self.level) :] = (60, 130, 220)
        image[200 - int(2 * self.target)] = (220, 40, 40)
        return image


class Pid:
    """The controller that the tank's owner has: proportional and integral."""

    def __init__(self, kp=0.3, ki=0.06):
        self.kp, self.ki = kp, ki
        self.reset()

    def reset(self):  # called before each episode
        self.integral = 0.0

    def __call__(self, observation):
        error = observation[1] - observation[0]
        self.integral = np.clip(self.integral + self.ki * error, 0, 12)
        return np.clip([self.kp * error + self.integral], 0, 12)
