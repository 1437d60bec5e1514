"""Runs every family of tasks, and prints each one's score beside the last release's.

    python benchmarks/families.py --seeds 1 2 --out scores.jsonl                # repeat the command to resume
    python benchmarks/families.py --families arcade --release ../old --out a.jsonl   # that checkout trains too
    python benchmarks/families.py --out b.jsonl -- agent.reuse=0                # what follows -- goes to hogwild

Each run is added to the file as it ends, and is not made again. One that failed scores 0, and is tried again next time.
It needs what suite.py does, and a seed takes half an hour or more.
"""

import argparse
import json
import os
from pathlib import Path
from typing import Any
from unittest import mock

import contest
import field
import numpy as np
import suite

FAMILIES = suite.FAMILIES | dict.fromkeys(("contest", "batched", "teacher"), field.PROBLEMS)
# What the last release scored, on one or two seeds and another machine. --release measures it afresh.
RELEASED = dict(zip(FAMILIES, (0.89, 0.93, 0.84, 0.75, 0.41, 0.47, 0.98, 0.99, 1.00), strict=True))
FIRST_EPISODE_SEED = 10**6


def attempt(family: str, task: str, seed: int, flags: list[str], release: str) -> dict[str, Any]:
    flags = [*suite.budget(task), "--seed", str(seed), *flags]
    with mock.patch.dict(os.environ, {"PYTHONPATH": release} if release else {}):
        if family in suite.FAMILIES:
            return suite.attempt(suite.__file__, task, suite.EVERY_TASK[task], flags, FIRST_EPISODE_SEED)
        kinds = {"batched": family == "batched", "teacher": family == "teacher"}
        return contest.attempt(field.__file__, task, flags, FIRST_EPISODE_SEED, **kinds)


def score_of(path: Path, run: dict[str, Any]) -> float:
    for row in map(json.loads, path.read_text().splitlines() if path.exists() else []):
        if run.items() <= row.items() and "error" not in row:
            return row["score"]
    row = run | attempt(**run)
    with path.open("a") as file:
        print(json.dumps(row), file=file)
    print(json.dumps(row), flush=True)
    return row["score"]


def in_words(scores: list[float]) -> str:
    return f"{np.minimum(scores, 1).mean():.2f}, lowest {min(scores):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--release", type=Path, help="the checkout of another release, with its kernel built")
    parser.add_argument("flags", nargs="*", help="passed to hogwild")
    args = parser.parse_args()

    lines = [f"{'family':10}{'this checkout':22}last release"]
    for family in args.families:
        ours, theirs = [], []
        for seed in args.seeds:
            for task in FAMILIES[family]:
                run = {"family": family, "task": task, "seed": seed}
                ours.append(score_of(args.out, run | {"flags": args.flags, "release": ""}))
                if args.release:
                    theirs.append(score_of(args.out, run | {"flags": [], "release": str(args.release.resolve())}))
        lines.append(f"{family:10}{in_words(ours):22}{in_words(theirs) if theirs else f'{RELEASED[family]:.2f}'}")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
