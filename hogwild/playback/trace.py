"""Records episodes frame by frame, and draws them against time or writes them as a table."""

import csv
import io
from typing import Any

import numpy as np

from hogwild.envs.batch import BatchEnv, Step
from hogwild.envs.spaces import MASK, is_image, leaves, pick, size_of
from hogwild.envs.spaces.signals import ROLES, signal_names, with_unit
from hogwild.envs.wrappers import Wrapper
from hogwild.playback.playing import Playback
from hogwild.reporting.drawing import MAX_PANELS, Panel, draw

Frame = dict[str, float]


def _named(names: list[str], space: Any, value: Any) -> Frame:
    """Images and masks are left out."""
    frame = Frame()
    first = 0
    for route, leaf in leaves(space):
        if route != (MASK,):
            own = names[first : first + size_of(leaf)]
            first += size_of(leaf)
            if not is_image(leaf):
                frame |= zip(own, np.ravel(pick(value, route)).astype(float).tolist(), strict=True)
    return frame


class Trace(Wrapper):
    """Of the first agent in the first copy. A frame holds what was seen, what was then done, and what came of it."""

    def __init__(self, envs: BatchEnv, playback: Playback) -> None:
        super().__init__(envs)
        self.limits = [goal.limit for goal in playback.goals]
        self.facts = playback.config.facts
        self.own_spaces = dict(zip(ROLES, self.spaces[self.agents[0]], strict=True))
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


def trace_table(traces: dict[str, Trace]) -> bytes:
    """Every episode, as CSV."""
    rows = [
        {"player": name, "episode": episode, "step": step} | frame
        for name, trace in traces.items()
        for episode, frames in enumerate(trace.episodes)
        for step, frame in enumerate(frames)
    ]
    writer = csv.DictWriter(text := io.StringIO(), dict.fromkeys(key for row in rows for key in row))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def trace_picture(traces: dict[str, Trace], title: str = "", kind: str = "png") -> bytes:
    """Each one's first episode."""
    model = traces["model"]
    panels = []
    names = [[key for key in model.names[role] if key in model.episodes[0][0]][:MAX_PANELS] for role in ROLES]
    limits = {f"limit {limit.text}": limit for limit in model.limits}
    for key in *names[0], *names[1], "reward", *limits:
        limit = limits.get(key)
        curves = dict[str, Any]()
        for name, trace in traces.items():
            values = [frame.get(key, np.nan) for frame in trace.episodes[0]]
            curves[name] = [list(enumerate(np.cumsum(values) if limit and limit.kind == "sum" else values))]
        words = {"sum": ", so far", "smooth": ", which bounds this change's mean"}.get(limit.kind, "") if limit else ""
        levels = {"limit": limit.bound} if limit else {}
        panels.append(Panel(curves, levels=levels, title=with_unit(key, model.facts)[:60] + words, xlabel="step"))
    return draw(panels, title, kind, columns=1 + (len(panels) > 4), height=1.8)
