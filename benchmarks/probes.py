"""Small tasks that each test one ability of a learner, after bsuite (Osband et al., 2020). They have no target.

    python benchmarks/probes.py --seeds 1 2 3
    python benchmarks/probes.py --tasks deep_sea_14 -- shaping.novelty=1   # what follows -- goes to hogwild

A score of 1 is the best policy, and 0 the tempting, worse one.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from suite import Nameless, Task, attempt

Result = tuple[Any, float, bool, bool, dict[str, Any]]


class DeepSea(gym.Env):
    """Exploration. A diver sinks one row a step, and only `size` moves to the right in a row reach the treasure.

    Each of those moves costs a little, and which action makes it differs from cell to cell.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.observation_space = gym.spaces.Discrete(size * size)
        self.action_space = gym.spaces.Discrete(2)
        self.rightward = np.random.default_rng(size).integers(2, size=(size, size))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.row = self.column = 0
        return 0, {}

    def step(self, action: Any) -> Result:
        goes_right = bool(action == self.rightward[self.row, self.column])
        self.row += 1
        self.column = max(self.column + (1 if goes_right else -1), 0)
        reward = (self.column == self.size) - goes_right * 0.01 / self.size
        is_over = self.row == self.size
        return 0 if is_over else self.row * self.size + self.column, reward, is_over, False, {}


class DiscountingChain(gym.Env):
    """Late rewards. The first action chooses when the episode's only reward comes, and one choice pays a tenth more."""

    DELAYS = (1, 3, 10, 30, 100)

    def __init__(self, best_delay: int) -> None:
        self.best_delay = best_delay
        self.observation_space = gym.spaces.Box(-1, len(self.DELAYS), (2,))
        self.action_space = gym.spaces.Discrete(len(self.DELAYS))

    def _observation(self) -> np.ndarray:
        return np.array([self.choice, self.steps / self.DELAYS[-1]], np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.choice = -1
        self.steps = 0
        return self._observation(), {}

    def step(self, action: Any) -> Result:
        if not self.steps:
            self.choice = int(action)
        self.steps += 1
        delay = self.DELAYS[self.choice]
        reward = (self.steps == delay) * (1.1 if delay == self.best_delay else 1.0)
        return self._observation(), reward, self.steps == self.DELAYS[-1], False, {}


PROBES = {f"deep_sea_{size}": Task(partial(DeepSea, size), 0, 0.99) for size in (6, 10, 14)}
PROBES |= {f"chain_{delay}": Task(partial(DiscountingChain, delay), 1, 1.1) for delay in (10, 30, 100)}


def make(task: str) -> gym.Env:
    return Nameless(PROBES[task].build())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", choices=PROBES, default=list(PROBES))
    parser.add_argument("--seeds", nargs="+", default=["1"])
    parser.add_argument("--steps", default="200000")
    parser.add_argument("flags", nargs="*", help="passed to hogwild")
    args = parser.parse_args()
    for name in args.tasks:
        for seed in args.seeds:
            flags = ["--timesteps", args.steps, "--seed", seed, *args.flags]
            row = attempt(str(Path(__file__).resolve()), name, PROBES[name], flags, 0)
            print(json.dumps(row | {"seed": seed}), flush=True)


if __name__ == "__main__":
    main()
