"""Draws what suite.py and suite_sb3.py printed.

python benchmarks/suite_plot.py --ours seed1.jsonl seed2.jsonl --theirs sb3.jsonl --out docs/images/suite.png
"""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hogwild.reporting.drawing import save, styled


def read(path: Path) -> dict[str, float]:
    scores = {
        row["task"]: row["score"]
        for row in (json.loads(line) for line in path.read_text().splitlines() if line[:1] == "{")
    }
    return scores | {"mean": float(np.mean(list(scores.values())))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ours", nargs="+", type=Path, required=True)
    parser.add_argument("--theirs", nargs="+", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    tasks = list(read(args.ours[0]))
    with styled():
        figure = Figure(figsize=(11, 3.8), layout="constrained")
        axes = figure.add_subplot(ylabel="share of a tuned, published score", axisbelow=True)
        for side, (label, paths) in enumerate(
            {"hogwild": args.ours, "Stable-Baselines3's default PPO": args.theirs}.items()
        ):
            scores, places = (
                np.array([[read(path)[task] for task in tasks] for path in paths]),
                np.arange(len(tasks)) + 0.4 * side - 0.2,
            )
            axes.bar(places, scores.mean(0), 0.38, label=label)
            axes.plot(places, scores.T, ".", color="black", markersize=4, clip_on=False)
        axes.set_xticks(range(len(tasks)), tasks)
        axes.set_title("About a minute on two cores, with no tuning. Each dot is a seed.")
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
        save(figure, args.out)


if __name__ == "__main__":
    main()
