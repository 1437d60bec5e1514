"""The controller that the owner of Tanks.mo has. It sees the lower level, the upper level and the target."""

import numpy as np

GAINS = 800.0, 40.0, 3000.0


class Pid:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.integral, self.last = 0.0, None

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        level, _, target = observation
        error, rise, self.last = target - level, 0 if self.last is None else level - self.last, level
        valve = np.dot(GAINS, (error, self.integral, -rise))
        self.integral += error * (0 < valve < 100)
        return np.clip([valve], 0, 100)
