"""A scheduling task with illegal actions, a rule to compare with, a network for it, and a wrapper."""

import gymnasium as gym
import numpy as np
from torch import nn

JOBS = 6


class Jobs(gym.Env):
    """Order the jobs on one machine. Each costs its weight for as long as it is unfinished."""

    observation_space = gym.spaces.Box(0, 9, (JOBS, 2))  # each job's duration and weight; zeros once it is done
    action_space = gym.spaces.Discrete(JOBS)
    count = JOBS

    def set_count(self, count):
        self.count = count

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.jobs = self.np_random.integers(1, 10, (JOBS, 2)).astype(np.float32)
        self.jobs[self.np_random.permutation(JOBS)[self.count :]] = 0
        self.clock = 0
        return self.jobs.copy(), {"action_mask": self.jobs[:, 0] > 0}

    def step(self, action):
        duration, weight = self.jobs[action]
        if not duration:
            raise ValueError(f"job {action} is done")
        self.clock += duration
        self.jobs[action] = 0
        info = {"action_mask": self.jobs[:, 0] > 0, "makespan": self.clock}
        return self.jobs.copy(), -float(weight * self.clock), not self.jobs.any(), False, info


def shortest_first(jobs):
    return int(np.where(jobs[:, 0] > 0, jobs[:, 0], np.inf).argmin())


class PerJob(nn.Sequential):
    """The same small network looks at each job."""

    def __init__(self, observation_space):
        super().__init__(nn.Linear(observation_space.shape[1], 16), nn.ReLU(), nn.Flatten())
