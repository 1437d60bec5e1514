"""The one way to draw a figure: a grid of panels, in which each label has one colour."""

import io
import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogFormatter

from hogwild.utils import SPOILT_SCORE, format_score

MAX_PANELS = 12
STYLE: Any = {
    "grid.alpha": 0.25,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.titlesize": 10,
    "lines.markersize": 4,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # since publishers refuse the default kind of font
}

Curve = Sequence[Sequence[Any]]
"""Points, each of which begins with its x and ends with its y."""


class Panel:
    """`curves` has one for each seed, by label. `levels` are horizontal lines, and `options` are those of the axes."""

    def __init__(
        self, curves: dict[str, list[Curve]], style: str = "-", levels: dict[str, float] | None = None, **options: Any
    ) -> None:
        self.curves = curves
        self.style = style
        self.levels = levels or {}
        self.options = options
        self.stars: dict[str, list[tuple[float, float]]] = {}

    def draw(self, axes: Axes, colours: dict[str, str]) -> None:
        for label, curves in self.curves.items():
            _band(axes, curves, self.style, colours[label])
            for star in self.stars.get(label, ()):
                axes.plot(*star, "*", color=colours[label], markersize=13, markeredgecolor="black", clip_on=False)
        for (name, level), style in zip(self.levels.items(), itertools.cycle(("--", ":", "-."))):
            axes.axhline(level, color="dimgrey", linestyle=style, linewidth=1, label=f" {name} {format_score(level)}")
        if self.levels:
            axes.legend(fontsize=8)
        axes.set(**self.options)
        if axes.get_xlabel() == "steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        for axis in axes.xaxis, axes.yaxis:
            if axis.get_scale() == "log":  # the usual labels are maths, which is off so that users' names stay text
                axis.set(major_formatter=LogFormatter(), minor_formatter=LogFormatter())


class Intervals(Panel):
    """For each label, an estimate and its interval. `mark` is a value to draw a line at."""

    def __init__(self, estimates: dict[str, Any], mark: float | None = None, **options: Any) -> None:
        super().__init__({label: [] for label in estimates}, **options)
        self.estimates = estimates
        self.mark = mark

    def draw(self, axes: Axes, colours: dict[str, str]) -> None:
        for row, (label, colour) in enumerate(colours.items()):
            if label in self.estimates:
                value, interval = self.estimates[label]
                axes.plot(interval or [value] * 2, [row] * 2, color=colour, linewidth=7, solid_capstyle="butt")
                axes.plot(value, row, "k|", markersize=11)
        if self.mark is not None:
            axes.axvline(self.mark, color="dimgrey", linestyle="--", linewidth=1)
        axes.set(ylim=(len(colours) - 0.5, -0.5), **self.options)
        axes.set_yticks(range(len(colours)), [label[:16] for label in colours])
        axes.yaxis.grid(False)


def _band(axes: Axes, curves: list[Curve], style: str, colour: str) -> None:
    """The mean over seeds and their range, where all of them have data."""
    sound = ([(point[0], point[-1]) for point in curve if point[-1] > SPOILT_SCORE / 1e6] for curve in curves)
    columns: list[Any] = [list(zip(*curve, strict=True)) for curve in sound if curve]
    if len(columns) > 1 and (first := max(x[0] for x, _ in columns)) < (last := min(x[-1] for x, _ in columns)):
        grid = np.linspace(first, last, 200)
        values = np.array([np.interp(grid, x, y) for x, y in columns])
        axes.fill_between(grid, values.min(0), values.max(0), color=colour, alpha=0.15, linewidth=0)
        columns = [[grid, values.mean(0)]]
    for x, y in columns:
        axes.plot(x, y, style if len(x) > 1 else "o", color=colour)


def draw(
    panels: list[Panel],
    title: str = "",
    kind: str = "png",
    columns: int = 3,
    height: float = 2.8,
    notes: str = "",
    width: float = 12,
) -> bytes:
    """The content of an image file. `height` is that of one row, and `notes` go below the panels."""
    labels = dict.fromkeys(label for panel in panels for label in panel.curves)
    colours = {label: f"C{index}" for index, label in enumerate(labels)}
    columns = min(columns, len(panels))
    heights = [height] * math.ceil(len(panels) / columns) + [0.01 + 0.18 * len(notes.splitlines())]
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(width, sum(heights) + (0.9 if title else 0.4)), layout="constrained")
        figure.suptitle(title[:130])
        grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
        for index, panel in enumerate(panels):
            panel.draw(figure.add_subplot(grid[index]), colours)
        figure.add_subplot(grid[-1, :]).axis("off")
        figure.axes[-1].text(0, 1, notes, va="top", fontsize=8.5, in_layout=False)
        handles = [
            matplotlib.lines.Line2D([], [], color=colour, label=f" {label}") for label, colour in colours.items()
        ]
        figure.legend(
            handles=handles,
            loc="outside lower center",
            ncols=max(int(10 * width) // max(map(len, [*labels, "a" * 15])), 1),
        )
        figure.savefig(image := io.BytesIO(), format=kind.lstrip(".").lower(), dpi=1200 / width)
    return image.getvalue()
