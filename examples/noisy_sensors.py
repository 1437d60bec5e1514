"""Two tasks whose sensors are noisy, and show no speeds. With `state=True`, they also show the true state."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class NoisySensors(gym.ObservationWrapper):
    def __init__(self, env_id: str, sensed: list[int], noise: float, state: bool) -> None:
        super().__init__(gym.make(env_id))
        self.sensed = sensed
        self.noise = noise
        entries = {"sensors": spaces.Box(-np.inf, np.inf, (len(sensed),))}
        self.observation_space = spaces.Dict(entries | ({"state": self.env.observation_space} if state else {}))

    def observation(self, observation: np.ndarray) -> dict[str, Any]:
        readings = self.np_random.normal(observation[self.sensed], self.noise).astype(np.float32)
        return {key: {"sensors": readings, "state": observation}[key] for key in self.observation_space}


def pendulum(state: bool = False) -> gym.Env:
    return NoisySensors("Pendulum-v1", [0, 1], 0.3, state)


def cartpole(state: bool = False) -> gym.Env:
    return NoisySensors("CartPole-v1", [0, 2], 0.1, state)
