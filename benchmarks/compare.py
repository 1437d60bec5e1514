"""BipedalWalker-v3 under one time cap: hogwild beside Stable-Baselines3, and beside itself without its fast paths.

Each contender has the whole machine in turn. Needs the `compare` and `fast` extras.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from measure import Measured, measure, train, yardstick

ENV, GOAL = "BipedalWalker-v3", 300
SB3 = [sys.executable, str(Path(__file__).resolve().with_name("sb3_walker.py"))]
FAST, PLAIN, SINGLE = "hogwild", "hogwild, Gymnasium", "hogwild, Gymnasium, one env a worker"
OURS = {FAST: [], PLAIN: ["--env-backend", "gymnasium"], SINGLE: ["--env-backend", "gymnasium", "--num-envs", 1]}
THEIRS = {"SB3 A2C": "a2c", "SB3 PPO": "ppo", "SB3 RecurrentPPO": "recurrent_ppo"}


class Result(NamedTuple):
    run: Measured
    rate: float
    curve: list[tuple[float, float]]
    """Seconds since launch, and a snapshot's mean greedy reward."""


def ours(run: Measured) -> Result:
    # A run's clock starts with its processes, after the launch.
    offset = run.seconds - run.summary["seconds"]
    scores = {item["eval/snapshot_seconds"]: item["eval/reward_sum"] for item in run.records if "eval/solved" in item}
    return Result(
        run, run.training_rate(until_reward=GOAL), [(seconds + offset, reward) for seconds, reward in scores.items()]
    )


def theirs(algo: str, run: Measured, seed: int) -> Result:
    output = subprocess.run([*SB3, algo, f"--seed={seed}"], cwd=run.folder, capture_output=True, check=True).stdout
    return Result(run, **json.loads(output))


def print_table(results: dict[str, Result]) -> None:
    print(f"| Trainer | Steps/s | Best reward | First at {GOAL} | Confirmed | Largest process | All processes |")
    print("| --- " * 7 + "|")
    for name, (run, rate, curve) in results.items():
        first = next((f"{seconds:.0f} s" for seconds, reward in curve if reward >= GOAL), "no")
        confirmed = f"{run.seconds:.0f} s" if name in OURS and run.summary["status"] == "solved" else "no"
        best, total = max(reward for _, reward in curve), max(total for *_, total in run.memory) / 1e6
        print(
            f"| {name} | {rate:,.0f} | {best:.0f} | {first} | {confirmed} | {run.peak_megabytes} MB | {total:,.0f} MB |"
        )
    rates = {name: result.rate for name, result in results.items()}
    print(f"\nEnvPool gives {rates[FAST] / rates[PLAIN]:.1f} x. Without it, the trainer gives")
    print(", ".join(f"{rates[PLAIN] / rates[name]:.1f} x {name}" for name in (SINGLE, *THEIRS)))


def plot(results: dict[str, Result], path: Path) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    for name, result in results.items():
        axes.plot(*zip(*result.curve, strict=True), "-" if name in OURS else "--", marker=".", label=name)
    axes.axhline(GOAL, color="grey", linewidth=0.8)
    axes.set(title=ENV, xlabel="Seconds since launch", ylabel="Greedy reward in Gymnasium", xlim=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cap", type=float, default=180, help="seconds for each contender")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--plot", type=Path, default=Path("reward_against_time.png"))
parser.add_argument("--keep", type=Path, help="keep the runs in this new folder")
args = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    folder, rates = args.keep or Path(scratch), yardstick(ENV)
    print(rates, flush=True)
    words = ["--env", ENV, "--stop-when-solved", "--seed", args.seed, "--max-seconds", args.cap]
    results = {name: ours(train(folder / name, *words, *flags)) for name, flags in OURS.items()}
    options = [f"--seed={args.seed}", f"--seconds={args.cap}"]
    runs = {algo: measure([*SB3, algo, *options], folder / algo) for algo in THEIRS.values()}
    with ThreadPoolExecutor(rates["cores"]) as pool:
        results.update(zip(THEIRS, pool.map(lambda algo: theirs(algo, runs[algo], args.seed), runs), strict=True))
    print_table(results)
    plot(results, args.plot)
