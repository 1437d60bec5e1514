"""Steps the tests' C FMU through hogwild's environment, and in a hand-written FMPy loop, in turn.

python benchmarks/fmu_speed.py
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import fmpy
import numpy as np
from fmpy.simulation import instantiate_fmu

from hogwild.envs.fmu.env import FmuEnv

STEPS, STEP_SECONDS, ROUNDS = 200, 0.5, 300
ACTION = np.array([40.0])


def by_hand(path: str, folder: str) -> Callable[[], float]:
    """It reads only what it needs, and makes no `info`."""
    fmu = instantiate_fmu(fmpy.extract(path, folder), fmpy.read_model_description(path, validate=False))

    def episode() -> float:
        fmu.reset(), fmu.setupExperiment(), fmu.enterInitializationMode(), fmu.exitInitializationMode()
        total = 0.0
        for step in range(STEPS):
            fmu.setReal([0], [float(ACTION[0])])
            fmu.doStep(step * STEP_SECONDS, STEP_SECONDS)
            level, target = np.array(fmu.getReal([1, 2]))
            total += -abs(level - target)
        return total

    return episode


def through_us(path: str) -> Callable[[], float]:
    env = FmuEnv(path, STEP_SECONDS, STEPS * STEP_SECONDS, "-abs(level - target)", act="valve", observe="level,target")

    def episode() -> float:
        env.reset()
        return sum(env.step(ACTION)[1] for _ in range(STEPS))

    return episode


def main() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from tank_fmu import build

    with tempfile.TemporaryDirectory() as folder:
        path = build(f"{folder}/tank.fmu")
        sides = by_hand(path, f"{folder}/unpacked"), through_us(path)
        assert np.isclose(*(episode() for episode in sides))
        seconds = np.zeros((ROUNDS, 2))
        for number, side in np.ndindex(seconds.shape):
            began = time.perf_counter()
            sides[side]()
            seconds[number, side] = time.perf_counter() - began
    hand, ours = STEPS / np.median(seconds, 0)
    print(f"By hand {hand:,.0f} steps/s, and through hogwild {ours:,.0f}: {ours / hand:.2f} times as many")


if __name__ == "__main__":
    main()
