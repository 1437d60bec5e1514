"""SAC on a simulator that waits, and on a task with goals. Each best model is scored on fresh episodes.

python benchmarks/few_steps.py --seeds 1 2 3
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
from measure import HOGWILD, train

WAIT_SECONDS = 0.02


class SlowPendulum(gym.Wrapper):
    def __init__(self) -> None:
        super().__init__(gym.make("Pendulum-v1"))

    def step(self, action: Any) -> Any:
        time.sleep(WAIT_SECONDS)
        return self.env.step(action)


# What is trained, for how many steps, and what scores it: the wait would add nothing to a score.
TASKS = {
    "slow_pendulum": (f"{Path(__file__).resolve()}:SlowPendulum", 5_000, "Pendulum-v1"),
    "reach": ("FetchReach-v4", 20_000, "FetchReach-v4"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    args = parser.parse_args()
    for name in args.tasks:
        env, steps, scored_on = TASKS[name]
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                run = train(Path(scratch, name), "--env", env, "--algo=sac", "--timesteps", steps, "--seed", seed)
                command = [*HOGWILD, "eval", str(run.folder / "run"), f"--env={scored_on}", "--num-episodes=100"]
                result = json.loads(subprocess.run([*command, "--json"], capture_output=True, check=True).stdout)
            row = {"task": name, "seed": seed, "seconds": round(run.seconds), "reward": round(result["mean_reward"], 1)}
            print(json.dumps(row | result.get("info", {})), flush=True)


if __name__ == "__main__":
    main()
