"""Records episodes frame by frame, and draws them against time or writes them as a table."""

import csv
import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.limits import Meter, limits_of
from hogwild.envs.multi_agent import MultiAgentEnv, Observer
from hogwild.envs.spaces import MASK, is_image, leaves, pick, size_of
from hogwild.envs.spaces.signals import ROLES, signal_names, with_unit
from hogwild.errors import UsageError
from hogwild.export.checking import write

SUFFIXES = (".png", ".svg", ".pdf", ".csv")
MAX_PANELS = {"observation": 12, "action": 6}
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


class Trace(Observer):
    """Of the first agent. A frame holds what was seen, what was then done, and what came of it."""

    def __init__(self, config: Config, env: MultiAgentEnv) -> None:
        self.agent, self.meter = next(iter(env.adapter.spaces)), Meter(limits_of(config), env)
        self.facts, self.spaces = config.facts, dict(zip(ROLES, env.adapter.spaces[self.agent], strict=True))
        self.names = {role: signal_names(space, role, self.facts) for role, space in self.spaces.items()}
        if set(self.names["observation"]) & set(self.names["action"]):  # it sees what it has set
            self.names["action"] = [f"action.{name}" for name in self.names["action"]]
        self.episodes: list[list[Frame]] = []

    def _look(self, env: MultiAgentEnv) -> None:
        if self.agent in env.observations:
            self.seen = _named(self.names["observation"], self.spaces["observation"], env.observations[self.agent])

    def began(self, env: MultiAgentEnv) -> None:
        self.episodes.append([])
        self.meter.began(env)
        self._look(env)

    def stepped(self, env: MultiAgentEnv, actions: dict[str, Any], results: dict[str, Any]) -> None:
        self.meter.stepped(env, actions, results)
        readings = zip(self.meter.limits, self.meter.take()[0], strict=True)
        if self.agent in actions:
            frame = self.seen | _named(self.names["action"], self.spaces["action"], actions[self.agent])
            frame["reward"] = float(np.ravel(results[self.agent][1])[0])
            frame |= {f"info.{key}": value for key, value in env.last_numbers().items()}
            self.episodes[-1].append(frame | {f"limit {limit.text}": value for limit, value in readings})
        self._look(env)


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
    write(path, text.getvalue().encode())


def draw(traces: dict[str, Trace], title: str) -> Any:
    """The figure of each one's first episode."""
    from matplotlib.figure import Figure

    from hogwild.reporting.drawing import styled

    model = traces["model"]
    names = [
        [key for key in model.names[role] if key in model.episodes[0][0]][:most] for role, most in MAX_PANELS.items()
    ]
    limits = {f"limit {limit.text}": limit for limit in model.meter.limits}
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
