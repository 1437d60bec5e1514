"""Time from launch to exit with --stop-when-solved, in seconds and yardstick steps, and each model's later score.

Other arguments go to the trainer.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import HOGWILD, Measured, train, yardstick

YARDSTICK_SECONDS = 2.5

parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("--env", default="BipedalWalker-v3")
parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
parser.add_argument("--cap", type=float, default=300, help="seconds for each run")
parser.add_argument("--episodes", type=int, default=100, help="to score each model on other seeds; 0 skips it")
parser.add_argument("--keep", type=Path, help="keep the runs in this new folder")
args, extra = parser.parse_known_args()


def score(run: Measured) -> float:
    command = [*HOGWILD, "eval", run.summary["best_model"], f"--num-episodes={args.episodes}", "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["mean_reward"]


with tempfile.TemporaryDirectory() as scratch:
    runs, costs, rates = [], [], yardstick(args.env, YARDSTICK_SECONDS)
    for seed in args.seeds:
        words = ["--env", args.env, "--stop-when-solved", "--seed", seed, "--max-seconds", args.cap, *extra]
        runs.append(run := train((args.keep or Path(scratch)) / str(seed), *words))
        # The machine's speed drifts, so each run is scaled by the rates just before and just after it.
        before, rates = rates, yardstick(args.env, YARDSTICK_SECONDS)
        costs.append(run.seconds * (before["gymnasium"] + rates["gymnasium"]) / 2)
        print(
            "seed {}: {status} in {:.1f} s = {:,.0f} yardstick steps; {steps:,} steps trained; {best_reward:.1f} over "
            "{best_episodes} episodes".format(seed, run.seconds, costs[-1], **run.summary),
            flush=True,
        )
    print(f"median {statistics.median(costs):,.0f}, worst {max(costs):,.0f}")
    if args.episodes:
        with ThreadPoolExecutor(rates["cores"]) as pool:
            print(f"on {args.episodes} other seeds:", ", ".join(f"{mean:.1f}" for mean in pool.map(score, runs)))
