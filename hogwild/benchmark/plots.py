"""The benchmark's three figures."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogFormatter, PercentFormatter

from hogwild.benchmark.logs import RunLog
from hogwild.envs.spaces.action_mix import Dimension
from hogwild.reporting.drawing import MAX_PANELS, band, save, styled

Logs = dict[str, list[RunLog]]


def _figure(title: str, panels: int, logs: Logs) -> tuple[Figure, list[Axes]]:
    columns = min(panels, 4)
    rows = math.ceil(panels / columns)
    figure = Figure(figsize=(max(4 * columns, 10 if columns > 1 else 8), 3.2 * rows + 1), layout="constrained")
    figure.suptitle(title)
    handles = [Line2D([], [], color=f"C{index}") for index in range(len(logs))]
    labels = [f" {name}" + ("" if runs else " (no finished run)") for name, runs in logs.items()]
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(logs), 6), frameon=False)
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(panels)]


def _rewards(logs: Logs, env_id: str, threshold: float | None) -> Figure:
    figure, panels = _figure(f"{env_id}: greedy reward, mean and range over seeds", 2, logs)
    for axes, against in zip(panels, ("steps", "seconds"), strict=True):
        for index, runs in enumerate(logs.values()):
            band(axes, [run.rewards for run in runs], against, f"C{index}")
        if threshold is not None:
            axes.axhline(threshold, color="grey", linestyle="--", linewidth=1)
        axes.set(xlabel=against, ylabel="episode reward", xlim=(0, None))
    panels[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


def _losses(logs: Logs, env_id: str) -> Figure:
    figure, panels = _figure(f"{env_id}: each algorithm's own losses, mean and range over seeds", 3, logs)
    for axes, name in zip(panels, ("policy_loss", "value_loss", "entropy"), strict=True):
        for index, runs in enumerate(logs.values()):
            band(axes, [run.series.get(name, []) for run in runs], "steps", f"C{index}")
        axes.set(xlabel="steps", title=name.replace("_", " "), xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if panels[1].lines:
        panels[1].set_yscale("log")  # reward scaling differs by orders of magnitude between trainers
        # The usual labels are maths, which is off so that users' names stay text.
        panels[1].yaxis.set_major_formatter("{x:g}")
        panels[1].yaxis.set_minor_formatter(LogFormatter())
    return figure


def _actions(logs: Logs, actions: dict[str, list[Dimension]], env_id: str) -> Figure:
    count = max(map(len, actions.values()))
    shown = f" (the first {MAX_PANELS} of {count} dimensions)" if count > MAX_PANELS else ""
    title = f"{env_id}: greedy actions at the last checkpoint{shown}" if count else "No actions were recorded"
    figure, panels = _figure(title, min(max(count, 1), MAX_PANELS), logs)
    recorded = [name for name, dimensions in actions.items() if dimensions]
    for index, (name, dimensions) in enumerate(actions.items()):
        for axes, dimension in zip(panels, dimensions, strict=False):
            if dimension.continuous:
                axes.step(dimension.values, dimension.shares, where="mid", color=f"C{index}")
            else:
                width = 0.8 / len(recorded)
                places = np.array(dimension.values) - 0.4 + width * (recorded.index(name) + 0.5)
                axes.bar(places, dimension.shares, width, color=f"C{index}")
                axes.set_xticks(dimension.values[:: math.ceil(len(dimension.values) / 20)])
            axes.set(xlabel=dimension.name, ylabel="share of steps", axisbelow=True)
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def draw_plots(
    logs: Logs, actions: dict[str, list[Dimension]], env_id: str, threshold: float | None, folder: Path
) -> None:
    folder.mkdir(exist_ok=True)
    with styled():
        figures = {
            "reward_curves": _rewards(logs, env_id, threshold),
            "loss_curves": _losses(logs, env_id),
            "action_distribution": _actions(logs, actions, env_id),
        }
        for name, figure in figures.items():
            save(figure, folder / f"{name}.png")
