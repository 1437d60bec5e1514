"""Training speed against the yardstick, and memory over time, with the evaluator running.

Other arguments go to the trainer.
"""

import argparse
import os
import tempfile
from pathlib import Path

from measure import train, yardstick

parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("--env", default="BipedalWalker-v3")
parser.add_argument("--seconds", type=float, default=30)
parser.add_argument("--scaling", action="store_true", help="also run with one worker on one core")
parser.add_argument("--keep", type=Path, help="keep the runs in this new folder")
parser.add_argument("--release", type=Path, help="also run the checkout of another release in this folder")
args, extra = parser.parse_known_args()

with tempfile.TemporaryDirectory() as scratch:
    folder, before = args.keep or Path(scratch), yardstick(args.env)
    words = ["--env", args.env, "--max-seconds", args.seconds, *extra]
    run = train(folder / "all", *words)
    # The machine's speed drifts, so the run is compared with the rates just before and just after it.
    rate, after = run.training_rate(), yardstick(args.env)
    rates = after | {name: (before[name] + after[name]) / 2 for name in ("gymnasium", "limit")}
    print(rates)
    print(f"{rate:,.0f} steps/s: {rate / rates['gymnasium']:.2f} x gymnasium, {rate / rates['limit']:.0%} of limit")
    print(f"largest process: {run.peak_megabytes} MB")
    tenths = [run.memory[len(run.memory) * tenth // 10] for tenth in range(1, 10)]
    print("all processes:", ", ".join(f"{total / 1e6:.0f} MB at {at:.0f} s" for at, _, total in tenths))
    if args.release:
        other = train(folder / "release", *words, checkout=args.release).training_rate()
        print(f"{args.release}: {other:,.0f} steps/s, so this makes {rate / other:.2f} x")
    if args.scaling:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        alone = train(folder / "one", *words).training_rate()
        print(f"one worker: {alone:,.0f} steps/s, so {rates['cores']} workers give {rate / alone:.2f} x")
