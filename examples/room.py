"""A simulator that owns its loop, as a building's often does, and the thermostat that it has today."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np

import hogwild


def simulate_room(controller: Callable[[np.ndarray, float], np.ndarray], seed: int) -> tuple:
    """One day, in quarters of an hour."""
    random = np.random.default_rng(seed)
    indoor, target, reward = random.uniform(15, 22), random.uniform(19, 23), 0.0
    for _ in range(96):
        heat = controller(np.float32([indoor, target]), reward)
        indoor += 2.5 * float(heat[0]) + (5 - indoor) / 15 + random.normal(0, 0.05)
        reward = -abs(indoor - target)
    # The room goes on after midnight, so the episode is truncated and not terminated.
    return np.float32([indoor, target]), reward, False, True


def make() -> gym.Env:
    return hogwild.from_loop(simulate_room, gym.spaces.Box(0, 40, (2,)), gym.spaces.Box(0, 1, (1,)))


def thermostat(observation: np.ndarray) -> np.ndarray:
    indoor, target = observation
    return np.float32([indoor < target])
