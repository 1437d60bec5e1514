"""Stable-Baselines3's defaults on the no-tuning suite, with the cores and the budget that suite.py gives hogwild.

python benchmarks/suite_sb3.py --seed 1 > sb3.jsonl
python benchmarks/suite_sb3.py --algo sac --tasks hopper cheetah --steps 100000
"""

import argparse
import json
import math
import time

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from suite import EPISODES, TASKS, make, time_budget


def attempt(name: str, algo: str, seed: int, steps: int | None, seconds: float) -> dict[str, object]:
    def environment() -> gym.Env:
        env = make(name)  # a grid of codes is too small for its convolutions
        return gym.wrappers.FlattenObservation(env) if len(env.observation_space.shape) > 1 else env

    began = time.monotonic()
    model = getattr(sb3, algo.upper())("MlpPolicy", environment(), seed=seed, device="cpu")
    model.learn(steps or 10**9, callback=lambda *_: time.monotonic() - began < seconds)
    row, env, total = {"task": name, "seconds": round(time.monotonic() - began)}, environment(), 0.0
    for episode in range(EPISODES):
        (observation, _), over = env.reset(seed=10**6 + episode), False
        while not over:
            action = model.predict(observation, deterministic=True)[0]
            observation, reward, *ends, _ = env.step(action if action.ndim else int(action))
            total, over = total + float(reward), any(ends)
    reward, (_, floor, reference) = total / EPISODES, TASKS[name]
    score = float(np.clip((reward - floor) / (reference - floor), 0, 1))
    return row | {"score": round(score, 2), "reward": round(reward, 2), "steps": model.num_timesteps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--algo", choices=("ppo", "sac"), default="ppo")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--steps", type=int, help="a budget of environment steps, in place of time")
    args = parser.parse_args()
    for name in args.tasks:
        seconds = math.inf if args.steps else float(time_budget()[1])
        print(json.dumps(attempt(name, args.algo, args.seed, args.steps, seconds)), flush=True)


if __name__ == "__main__":
    main()
