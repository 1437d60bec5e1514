"""A motor that must stay within its current, its smoothness and its chip, with the compiled C choosing every action.

    python benchmarks/motor.py --seeds 1 2 3 --teacher

Other arguments go to the trainer.
"""

import argparse
import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

NEEDS = ("--limit", "amps<=12", "--smooth", 0.35, "--max-bytes", "16k")
EPISODES, FIRST_SEED = 2000, 10**6
GLUE = """#include "policy.h"
static policy_state state;
void reset(void) { policy_reset(&state); }
void act(const float *seen, float *action) { policy_act(&state, seen, action); }
"""


class Motor(gym.Env):
    """Track a DC motor's speed, with ±30% error in five constants and one step of delay.

    The reward knows nothing of the current, which must stay within 12 A: `info["amps"]`. `MotorPid` keeps to that.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Box(-24, 24, (1,))
    metadata: ClassVar = {
        "observation_names": ["target", "speed", "current"],
        "action_names": ["voltage"],
        "units": {"target": "rad/s", "speed": "rad/s", "current": "A", "voltage": "V"},
        "step_seconds": 0.002,
    }

    def _seen(self) -> np.ndarray:
        noise = self.np_random.normal(0, (0, 0.3, 0.05))
        return (noise + np.array((self.targets[self.t // 100], self.speed, self.amps))).astype(np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.constants = (self.np_random.uniform(0.7, 1.3, 5) * (1, 4e-3, 0.08, 2e-4, 1e-4)).tolist()
        self.targets, self.loads = self.np_random.uniform((-160, -0.1), (160, 0.1), (4, 2)).T.tolist()
        self.t, self.speed, self.amps, self.volts = 0, 0.0, 0.0, 0.0
        return self._seen(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        resistance, inductance, torque, inertia, friction = self.constants
        for _ in range(4):
            self.amps += 5e-4 * (self.volts - resistance * self.amps - torque * self.speed) / inductance
            self.speed += (
                5e-4 * (torque * self.amps - friction * self.speed - self.loads[(self.t + 50) // 100]) / inertia
            )
        error, self.volts = abs(self.targets[self.t // 100] - self.speed), float(action[0])
        self.t += 1
        return self._seen(), -error, False, self.t == 300, {"amps": abs(self.amps)}


class MotorPid:
    """The controller that `Motor`'s owner has: PI on the speed, with a slew limit and a current fold-back."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.volts, self.error = 0.0, None

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        error, amps = float(observation[0] - observation[1]), float(observation[2])
        change = 0.209 * (error - (error if self.error is None else self.error)) + 0.028 * error - 0.0028 * amps
        change = min(max(change, -2.15, -0.25 * (9 + amps)), 2.15, 0.25 * (9 - amps))
        self.volts, self.error = min(max(self.volts + change, -24), 24), error
        return np.array([self.volts], np.float32)


class Compiled:
    def __init__(self, folder: Path) -> None:
        (folder / "glue.c").write_text(GLUE)
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "glue.c", "-o", "glue.so", "-lm"], cwd=folder, check=True)
        self.library = ctypes.CDLL(str(folder / "glue.so"))
        self.reset, self.action = self.library.reset, (ctypes.c_float * 1)()

    def __call__(self, observation: np.ndarray) -> Any:
        self.library.act(observation.tobytes(), self.action)
        return self.action


def measure(controller: Callable[[np.ndarray], Any]) -> str:
    env, total, breaches, change = Motor(), 0.0, 0, 0.0
    for seed in range(FIRST_SEED, FIRST_SEED + EPISODES):
        (observation, _), volts, peak, over = env.reset(seed=seed), [], 0.0, False
        controller.reset()
        while not over:
            volts.append(float(controller(observation)[0]))
            observation, reward, _, over, info = env.step(volts[-1:])
            total, peak = total + reward, max(peak, info["amps"])
        breaches, change = breaches + (peak > 12), change + np.abs(np.diff(volts)).mean()
    return f"reward {total / EPISODES:.0f}, over 12 A in {breaches / EPISODES:.2%}, {change / EPISODES:.3f} V a step"


def main() -> None:
    from measure import HOGWILD, train

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", nargs="+", default=["1"])
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--teacher", action="store_true")
    parser.add_argument("--keep", type=Path, help="keep the runs in this new folder")
    args, extra = parser.parse_known_args()
    here = Path(__file__).resolve()
    print(f"MotorPid: {measure(MotorPid())}")
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            folder, rule = (args.keep or Path(scratch)) / seed, ["--teacher", f"{here}:MotorPid"] * args.teacher
            run = train(
                folder, "--env", f"{here}:Motor", *NEEDS, *rule, "--max-seconds", args.seconds, "--seed", seed, *extra
            )
            subprocess.run([*HOGWILD, "export", "run", "--c", "policy.h"], cwd=folder, check=True)
            confirmed = all(limit["confirmed"] for limit in run.summary["limits"].values())
            print(
                f"seed {seed}: {measure(Compiled(folder))}; {'confirmed' if confirmed else 'not confirmed'} by the run"
            )


if __name__ == "__main__":
    main()
