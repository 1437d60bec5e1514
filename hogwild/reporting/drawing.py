"""What the figures of `plot`, `benchmark` and `tune` have in common."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hogwild.errors import writing
from hogwild.storage.metrics import Point
from hogwild.utils import write_atomically

MAX_PANELS = 12
STYLE: Any = {
    "grid.alpha": 0.25,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
}


def band(axes: Axes, curves: list[list[Point]], against: str, colour: str) -> None:
    """The mean over seeds and their range, where all of them have data."""
    xs = [[getattr(point, against) for point in curve] for curve in curves if curve]
    ys = [[point.value for point in curve] for curve in curves if curve]
    if not xs:
        return
    if len(xs) == 1:
        axes.plot(xs[0], ys[0], color=colour, marker="o" if len(xs[0]) < 30 else "", markersize=2.5)
        return
    first, last = max(x[0] for x in xs), min(x[-1] for x in xs)
    if first >= last:
        axes.plot(np.concatenate(xs), np.concatenate(ys), "o", color=colour, markersize=4)
        return
    grid = np.linspace(first, last, 200)
    values = np.array([np.interp(grid, x, y) for x, y in zip(xs, ys, strict=True)])
    axes.plot(grid, values.mean(0), color=colour)
    axes.fill_between(grid, values.min(0), values.max(0), color=colour, alpha=0.15, linewidth=0)


@contextlib.contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        yield


def save(figure: Figure, path: Path) -> None:
    image = io.BytesIO()
    with styled():
        figure.savefig(image, format=path.suffix[1:].lower(), dpi=100)
    write_atomically(path, image.getvalue())


def save_to(figure: Figure, path: Path) -> None:
    """For a path that the user named."""
    with writing(path):
        save(figure, path)
