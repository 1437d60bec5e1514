"""A file for each algorithm: its batches and its loss. Subclass one, and name your class with `--algo file.py:Name`."""

from hogwild.algorithms.a2c import A2C
from hogwild.algorithms.a3c import A3C
from hogwild.algorithms.algorithm import Algorithm
from hogwild.algorithms.dqn import DQN
from hogwild.algorithms.ppo import PPO
from hogwild.algorithms.sac import SAC

__all__ = ["A2C", "A3C", "DQN", "PPO", "SAC", "Algorithm"]

BUILT_IN: dict[str, type[Algorithm]] = {"a3c": A3C, "a2c": A2C, "ppo": PPO, "sac": SAC, "dqn": DQN}
