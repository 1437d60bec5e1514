"""Records episodes frame by frame, and draws them against time or writes them as a table."""

import csv
import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.envs.batch import Step
from hogwild.envs.spaces import MASK, is_image, leaves, pick, size_of
from hogwild.envs.spaces.signals import ROLES, signal_names, with_unit
from hogwild.envs.wrappers import Wrapper
from hogwild.errors import UsageError
from hogwild.playback.request import Opened
from hogwild.storage.checkpoint import Checkpoint
from hogwild.utils import write_output

SUFFIXES = (".png", ".svg", ".pdf", ".csv")
Frame = dict[str, float]


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"--trace must end in {', '.join(SUFFIXES)}, not {path.name}.")


def _named(names: list[str], space: Any, value: Any) -> Frame:
    """Images and masks are left out."""
    frame, first = Frame(), 0
    for route, leaf in leaves(space):
        if route != (MASK,):
            own, first = names[first : first + size_of(leaf)], first + size_of(leaf)
            frame |= (
                {} if is_image(leaf) else zip(own, np.ravel(pick(value, route)).astype(float).tolist(), strict=True)
            )
    return frame


class Trace(Wrapper):
    """Of the first agent in the first copy. A frame holds what was seen, what was then done, and what came of it."""

    def __init__(self, model: Checkpoint, opened: Opened) -> None:
        super().__init__(opened.envs)
        self.limits = [goal.limit for goal in opened.requirements(model)]  # type: ignore[attr-defined]
        self.facts, self.own_spaces = model.config.facts, dict(zip(ROLES, self.spaces[self.agents[0]], strict=True))
        self.names = {role: signal_names(space, role, self.facts) for role, space in self.own_spaces.items()}
        if set(self.names["observation"]) & set(self.names["action"]):  # it sees what it has set
            self.names["action"] = [f"action.{name}" for name in self.names["action"]]
        self.episodes: list[list[Frame]] = []

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        if not self.lengths[0]:
            self.episodes.append([])
        observation, mask = self.shown(0)
        seen = observation if mask is None else {"observation": observation}
        frame = _named(self.names["observation"], self.own_spaces["observation"], seen) if self.playing[0] else {}
        frame |= _named(self.names["action"], self.own_spaces["action"], self.codecs[0][1].split(actions[:1])[0])
        step = self.envs.step(actions, active)
        if step.acted[0]:
            frame["reward"] = float(step.rewards[0])
            frame |= {f"info.{key}": float(values[0]) for key, values in self.numbers(np.arange(1)).items()}
            for index, limit in enumerate(self.limits):
                frame[f"limit {limit.text}"] = float(step.extras["last_readings"][0, index])
            self.episodes[-1].append(frame)
        return step


def _write_table(traces: dict[str, Trace], path: Path) -> None:
    rows = [
        {"player": name, "episode": episode, "step": step} | frame
        for name, trace in traces.items()
        for episode, frames in enumerate(trace.episodes)
        for step, frame in enumerate(frames)
    ]
    writer = csv.DictWriter(text := io.StringIO(), dict.fromkeys(key for row in rows for key in row))
    writer.writeheader()
    writer.writerows(rows)
    write_output(path, text.getvalue().encode())


def draw(traces: dict[str, Trace], title: str) -> Any:
    """The figure of each one's first episode."""
    from matplotlib.figure import Figure

    from hogwild.reporting.drawing import MAX_PANELS, styled

    model = traces["model"]
    names = [[key for key in model.names[role] if key in model.episodes[0][0]][:MAX_PANELS] for role in ROLES]
    limits = {f"limit {limit.text}": limit for limit in model.limits}
    keys = [*names[0], *names[1], "reward", *limits]
    columns = 1 + (len(keys) > 8)
    rows = math.ceil(len(keys) / columns)
    with styled():
        figure = Figure(figsize=(10, 1.35 * rows + 1), layout="constrained")
        figure.suptitle(title[:120], fontsize=10)
        grid = figure.subplots(rows, columns, squeeze=False, sharex=True)
        for axes, key in zip(grid.T.ravel(), keys, strict=False):
            limit = limits.get(key)
            for name, trace in traces.items():
                values = np.array([frame.get(key, np.nan) for frame in trace.episodes[0]])
                values = values.cumsum() if limit and limit.kind == "sum" else values
                axes.plot(values, label=name, linewidth=1.1, zorder=3 if name == "model" else 2)
            kind = (
                {"sum": ", so far", "smooth": ", which bounds this change's mean"}.get(limit.kind, "") if limit else ""
            )
            axes.set_title(with_unit(key, model.facts)[:60] + kind, fontsize=9, loc="left", pad=2)
            if limit:
                axes.axhline(limit.bound, color="firebrick", linestyle="--", linewidth=1)
        for axes in grid[-1]:
            axes.set_xlabel("step")
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


def write_traces(traces: dict[str, Trace], title: str, path: Path) -> None:
    """A table holds every episode, and a picture the first."""
    if path.suffix.lower() == ".csv":
        return _write_table(traces, path)
    from hogwild.reporting.drawing import save_to

    return save_to(draw(traces, title), path)
