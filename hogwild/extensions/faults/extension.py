"""Trains under faults that are drawn anew for each episode."""

from typing import Any

import numpy as np

from hogwild.algorithms.collector import Steps
from hogwild.envs.batch import BatchEnv
from hogwild.extension import Extension
from hogwild.extensions.faults.wrapper import DELAY, Faults

# The chance that an episode has each fault, and its largest size. A longer delay can make a fast loop unstable
# whatever acts, and the huge costs of those episodes would then be all that is learnt from.
CHANCES = np.array([0.5, 0.15, 0.4, 0.4])
LARGEST = np.array([0.15, 0.05, 0.1, 1])


class RandomFaults(Faults):
    """Half of the delays are the actuator's. A late sensor repeats its first reading, which a policy would rely on."""

    def __init__(self, envs: BatchEnv) -> None:
        super().__init__(envs)
        self.acts_late = np.zeros(envs.slots, bool)
        self.last_actions = envs.blank_actions()
        self.has_actuators = any(codec.continuous for _, codec in envs.codecs)

    def begin(self, starting: np.ndarray) -> None:
        count = np.count_nonzero(starting)
        sizes = self.random.uniform(-LARGEST, LARGEST, (count, len(LARGEST)))
        sizes[:, DELAY] = np.ceil(np.abs(sizes[:, DELAY]))
        sizes *= self.random.random(sizes.shape) < CHANCES
        self.acts_late[starting] = self.random.random(count) < sizes[:, DELAY] / 2 * self.has_actuators
        sizes[self.acts_late[starting], DELAY] = 0
        self.sizes[starting] = sizes
        self.last_actions[starting] = np.nan
        self.offsets[starting] = self.random.uniform(-1, 1, self.offsets[starting].shape)

    def actuate(self, actions: np.ndarray, codec: Any, rows: slice) -> np.ndarray:
        now = super().actuate(actions, codec, rows)
        before = self.last_actions[rows, : codec.continuous].copy()
        self.last_actions[rows, : codec.continuous] = now
        return np.where(self.acts_late[rows, None] & ~np.isnan(before), before, now)


class Robust(Extension):
    def wrap_training(self, envs: BatchEnv) -> BatchEnv:
        self.faults = RandomFaults(envs)
        return self.faults

    def change_rewards(self, steps: Steps) -> None:
        """The rewards stay. This is where the statistics are at hand, by which faults are sized."""
        moments = steps.statistics["observations"]
        deviations = self.faults.deviations
        actor = next(actor for actor in self.process.actors.values() if actor.algorithm is steps.algorithm)
        if moments.count:
            count = min(len(deviations[0]), len(moments.var))
            deviations[actor.slots, :count] = np.sqrt(moments.var[:count])
