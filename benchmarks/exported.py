"""Scores the shipped walker with its C header choosing every action, and gives the header's size and speed.

python benchmarks/exported.py [MODEL]
"""

import ctypes
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

from hogwild import Agent

MODEL = Path(__file__).parents[1] / "trained_models/BipedalWalker-v3.dat"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-O2"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"]
SOURCE = """#include "policy.h"
static policy_state state;
void reset(void) { policy_reset(&state); }
void act(const float *observation, float *action) { policy_act(&state, observation, action); }
"""
EPISODES = 20


def main(model: str | Path = MODEL) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "hogwild", "export", model, "--c", f"{folder}/policy.h"], check=True)
        Path(folder, "walker.c").write_text(SOURCE)
        subprocess.run(
            ["gcc", *STRICT, "-shared", "-fPIC", "walker.c", "-o", "walker.so", "-lm"], cwd=folder, check=True
        )
        library = ctypes.CDLL(f"{folder}/walker.so")
        if shutil.which("arm-none-eabi-gcc"):
            subprocess.run(["arm-none-eabi-gcc", *STRICT, *CORTEX_M4, "-c", "walker.c"], cwd=folder, check=True)
            subprocess.run(["arm-none-eabi-size", "walker.o"], cwd=folder, check=True)
    env, action, total, seen = gym.make("BipedalWalker-v3"), np.zeros(4, np.float32), 0.0, []
    for seed in range(EPISODES):
        (observation, _), over = env.reset(seed=seed), False
        library.reset()
        while not over:
            seen.append(observation)
            library.act(observation.ctypes, action.ctypes)
            observation, reward, *ends, _ = env.step(action)
            total, over = total + float(reward), any(ends)
    print(f"Mean reward {total / EPISODES:.1f} over {EPISODES} episodes")
    for name, act in (
        ("C", lambda item: library.act(item.ctypes, action.ctypes)),
        ("Agent.act", Agent.load(model).act),
    ):
        began = time.perf_counter()
        for observation in seen:
            act(observation)
        print(f"{name}: {1e6 * (time.perf_counter() - began) / len(seen):.0f} microseconds a frame")


if __name__ == "__main__":
    main(*sys.argv[1:])
