"""Draws the families from what families.py saved.

python benchmarks/families_plot.py scores.jsonl docs/images/families.png
"""

import argparse
import json
import re
from pathlib import Path

import matplotlib
import numpy as np
from families import FAMILIES, RELEASED
from matplotlib.figure import Figure

from hogwild.reporting.drawing import STYLE

SHOWN = ("standard", "control", "arcade", "memory", "frontier", "pixels", "contest")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scores", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    rows = map(json.loads, args.scores.read_text().splitlines())
    # A later try of a failed run replaces it.
    runs = {(row["family"], row["task"], row["seed"]): row["score"] for row in rows if not row["release"]}
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(12, 4.4), layout="constrained")
        panels = figure.subplots(1, len(SHOWN), sharey=True, width_ratios=[len(FAMILIES[name]) for name in SHOWN])
        for family, axes in zip(SHOWN, panels, strict=True):
            tasks = list(FAMILIES[family])
            scores = [[score for key, score in runs.items() if key[:2] == (family, task)] for task in tasks]
            axes.bar(range(len(tasks)), [np.mean(seeds) for seeds in scores], label="hogwild, with a dot for each seed")
            for place, seeds in enumerate(scores):
                axes.plot([place] * len(seeds), seeds, ".", color="black", markersize=4)
            axes.axhline(RELEASED[family], color="C1", linestyle="--", label="the last release's mean")
            axes.set_xticks(range(len(tasks)), [re.sub("PositionOnly|best_", "", task) for task in tasks], rotation=90)
            mean = np.mean([np.minimum(seeds, 1).mean() for seeds in scores])
            axes.set(title=f"{family}\n{mean:.2f}", axisbelow=True)
        panels[0].set_ylabel("share of a published score,\nor of the rule's")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
        figure.savefig(args.picture, dpi=100)


if __name__ == "__main__":
    main()
