"""Takes an ending that the reward punishes for a failure."""

import math

import numpy as np

from hogwild.envs.batch import BatchEnv, Step
from hogwild.envs.wrappers import Wrapper
from hogwild.extension import Extension

# A reward is a punishment if it is negative, this many deviations below the mean one, and this many times that mean.
DEVIATIONS = 3
TIMES = 2
# The usual reward is that of about this many recent steps.
MEMORY = 10_000


class PunishedEndings(Wrapper):
    def __init__(self, envs: BatchEnv) -> None:
        super().__init__(envs)
        self.count = self.mean = self.square = 0.0

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        step = self.envs.step(actions, active)
        if len(usual := step.rewards[step.acted & ~step.terminated & np.isfinite(step.rewards)]):
            self.count = min(self.count + len(usual), max(MEMORY, len(usual)))
            self.mean += (usual - self.mean).sum() / self.count
            self.square += (usual**2 - self.square).sum() / self.count
        deviation = math.sqrt(max(self.square - self.mean**2, 0))
        punished = step.terminated & (step.rewards < min(self.mean - DEVIATIONS * deviation, TIMES * self.mean, 0))
        step.failed = step.failed | punished
        return step


class Failures(Extension):
    def wrap_training(self, envs: BatchEnv) -> BatchEnv:
        return PunishedEndings(envs)

    wrap_scoring = wrap_training
