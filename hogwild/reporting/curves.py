"""One page of curves for one or several runs."""

import json
import math
import os
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from hogwild.config import loading
from hogwild.config.schema import KEYS, Config, Layer
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError, file_errors, writing
from hogwild.paths import env_file_name, user_path
from hogwild.reporting.diagnosis import diagnose, random_play
from hogwild.reporting.drawing import MAX_PANELS, band, save, styled
from hogwild.storage.metrics import TASK_CHANGED, Record, of_last_task, read_records, series
from hogwild.utils import SPOILT_SCORE, format_score

PANELS = {
    "train/reward_mean": "training return",
    "eval/reward_sum": "greedy return",
    "eval/lead": "lead on the baseline, seed by seed",
    "train/imitation_loss": "imitation loss",
    "train/episode_length": "episode length",
    "train/policy_entropy": "entropy",
    "train/policy_loss": "policy loss",
    "train/value_loss": "value loss",
    "train/explained_variance": "explained variance",
}
MAX_RUNS = 200
EARLY_SHARE = 0.2


def _notes(summary: dict[str, Any], records: list[Record]) -> list[str]:
    notes = []
    if summary.get("status") == "failed":
        lines = (summary.get("error") or "The cause was not recorded.").strip().splitlines()
        notes.append(f"The run failed. {lines[0][:200]} {lines[-1][:200] * (len(lines) > 1)}")
    elif summary.get("status") == "interrupted":
        notes.append("The run was stopped before its end.")
    elif not summary:
        notes.append("The run has not ended: it is live, or was killed.")
    if records and TASK_CHANGED in records[0]:
        notes.append(f"The task changed at step {records[0]['steps']:,}. The scores from before are left out.")
    if any(record.get("eval/capped_episodes") for record in records):
        notes.append("Greedy episodes were cut at the length limit, and their returns cover only that part.")
    return [*notes, *filter(None, [summary.get("note")])]


@dataclass
class LoggedRun:
    folder: Path
    config: Config
    records: list[Record]
    findings: list[dict[str, str]]
    notes: list[str] = field(default_factory=list)
    """What a reader must know beside the findings, such as that the run failed."""

    @classmethod
    @file_errors("read")
    def read(cls, folder: Path) -> "LoggedRun":
        try:
            config, records = (
                loading.build(loading.read_file(folder / "config.yaml")),
                read_records(folder / "metrics.jsonl"),
            )
            summary = json.loads(path.read_bytes()) if (path := folder / "summary.json").exists() else {}
        except json.JSONDecodeError:
            raise UsageError(f"{path} is damaged.") from None
        findings = summary["findings"] if "findings" in summary else diagnose(records, config, folder, False)
        records = of_last_task(records)
        return cls(folder, config, records, findings, _notes(summary, records))

    @property
    def settings(self) -> Layer:
        """Those that are the same for every seed of an experiment."""
        layer = loading.as_layer(self.config)
        shared = (key for key in KEYS if key not in ("seed", "run_dir") and not key.startswith("output."))
        return {key: layer[key] for key in (*shared, "facts.fingerprint")}


Groups = dict[str, list[LoggedRun]]


def find_runs(folders: list[Path]) -> list[LoggedRun]:
    """A folder of runs, such as a sweep's, stands for all that it holds."""
    found: dict[Path, Path] = {}
    for folder in folders:
        inside = (
            [folder] if (folder / "metrics.jsonl").exists() else sorted(p.parent for p in folder.rglob("metrics.jsonl"))
        )
        if not inside:
            raise UsageError(f"There is no run in {folder}.")
        found |= {path.resolve(): path for path in inside}
    if len(found) > MAX_RUNS:
        raise UsageError(f"That is {len(found):,} runs, and the limit is {MAX_RUNS}.")
    return [LoggedRun.read(path) for path in found.values()]


def group_seeds(runs: list[LoggedRun]) -> Groups:
    """Named by the settings in which the groups differ, or by their folders where those are many."""
    groups: dict[str, list[LoggedRun]] = {}
    for run in runs:
        groups.setdefault(repr(run.settings), []).append(run)
    layers = [group[0].settings for group in groups.values()]
    differing = [key for key in layers[0] if any(layer[key] != layers[0][key] for layer in layers)]
    labels = [" ".join(f"{key}={layer[key]}" for key in differing) for layer in layers]
    if not differing or max(map(len, labels)) > 60:
        labels = [f"{group[0].config.algo}, {group[0].folder}" for group in groups.values()]
    return dict(zip(labels, groups.values(), strict=True))


def _last(run: LoggedRun, key: str) -> float | None:
    return next((record[key] for record in reversed(run.records) if key in record), None)


def _frame(axes: Axes, runs: list[LoggedRun], key: str, goals: list[float]) -> None:
    """A beginner's scores can be a thousand times a trained policy's, and would flatten all that matters."""
    curves = [[point for point in series(run.records, key) if point.value > SPOILT_SCORE] for run in runs]
    values = [point.value for curve in curves for point in curve]
    later = [point.value for curve in curves for point in curve if point.steps >= EARLY_SHARE * curve[-1].steps]
    if len(later) < 3:
        return
    low, high = min(float(np.quantile(later, 0.05)), *goals, math.inf), max(values + goals)
    if (span := high - low) > 0 and high - axes.get_ylim()[0] > 4 * span:
        axes.set_ylim(low - span, high + 0.2 * span)


def _levels(axes: Axes, runs: list[LoggedRun], key: str) -> None:
    def mean(values: list[float | None]) -> float | None:
        known = [value for value in values if value is not None and value > SPOILT_SCORE / 1e6]
        return float(np.mean(known)) if known else None

    levels = {
        ("solved at", "--", "left"): runs[0].config.eval.solved_reward,
        ("baseline", "-", "center"): mean([_last(run, "baseline/reward_mean") for run in runs]),
        ("random play", ":", "right"): mean([score.mean for run in runs if (score := random_play(run.records))]),
    }
    shown = {look: level for look, level in levels.items() if level is not None}
    for (_, style, _), level in shown.items():
        axes.axhline(level, color="grey", linestyle=style, linewidth=1)
    axes.margins(y=0.1)
    _frame(axes, runs, key, [level for (name, *_), level in shown.items() if name != "random play"])
    for (name, _, side), level in shown.items():
        height, text = max(level, axes.get_ylim()[0]), f"{name} {format_score(level)}"
        place: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "ha": side, "va": "bottom"}
        across = {"left": 0.01, "center": 0.5, "right": 0.99}[side]
        axes.text(
            across, height, text + ", below this axis" * bool(height > level), color="dimgrey", fontsize=8, **place
        )


def _mark_best(axes: Axes, groups: Groups) -> None:
    for index, runs in enumerate(groups.values()):
        for run in runs:
            place = _last(run, "eval/best_steps"), _last(run, "eval/best_reward")
            if place[0] is not None and place[1] is not None and place[1] > SPOILT_SCORE:
                axes.plot(
                    place[0], place[1], "*", color=f"C{index}", markersize=13, markeredgecolor="black", clip_on=False
                )
                axes.set_title(f"{PANELS['eval/reward_sum']} (★ best.dat)")


def _panel(axes: Axes, groups: Groups, key: str) -> None:
    for index, runs in enumerate(groups.values()):
        curves = [[point for point in series(run.records, key) if point.value > SPOILT_SCORE] for run in runs]
        band(axes, curves, "steps", f"C{index}")
    title = PANELS.get(key, key.replace("eval/limit/", "share of episodes with "))
    axes.set(title=title[:45], xlabel="steps", xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if key == "eval/lead":
        axes.axhline(0, color="grey", linewidth=1)
        _frame(axes, [run for runs in groups.values() for run in runs], key, [0])
    if key == "train/explained_variance":
        axes.set_ylim(-0.55, 1.05)


def _findings(groups: Groups) -> list[str]:
    runs = [run for group in groups.values() for run in group]
    texts = [
        f"{run.folder}: " * (len(runs) > 1) + text
        for run in runs
        for text in (*run.notes, *(finding["message"] for finding in run.findings))
    ]
    shown = texts[:MAX_PANELS] + [f"And {len(texts) - MAX_PANELS} more."] * (len(texts) > MAX_PANELS)
    return [line for text in shown or ["No findings."] for line in textwrap.wrap(text, 165, subsequent_indent="    ")]


def _changes(runs: list[LoggedRun], key: str) -> bool:
    return len({record[key] for run in runs for record in run.records if key in record}) > 1


def draw_page(groups: Groups, path: Path, with_findings: bool = True) -> None:
    runs = [run for group in groups.values() for run in group]
    keys = dict.fromkeys(key for run in runs for record in run.records for key in record)
    own = sorted(
        (key for key in keys if key.startswith(("train/info/", "eval/info/"))),
        key=lambda key: (key.split("/", 2)[2], key),
    )
    own = [key for key in keys if key.startswith("eval/limit/")] + own
    controls = [key for key in keys if key.startswith(("control/", "train/weight/")) and _changes(runs, key)]
    shown = [key for index, key in enumerate(PANELS) if index < 2 or key in keys]
    shown += controls[:MAX_PANELS] + own[:MAX_PANELS]
    tasks = dict.fromkeys(
        str(TaskId.of(run.config)).replace(run.config.env_id, env_file_name(run.config.env_id)) for run in runs
    )
    lines, rows = _findings(groups) if with_findings else [""], math.ceil((len(shown) - 2) / 3)
    heights = [3.4, *[2.3] * rows, 0.2 * len(lines)]
    with styled():
        figure = Figure(figsize=(12, sum(heights) + 0.9), layout="constrained")
        figure.suptitle(textwrap.shorten("; ".join(tasks), 130))
        grid = figure.add_gridspec(rows + 2, 6, height_ratios=heights)
        for index, key in enumerate(shown):
            row, column = divmod(index + 1, 3)
            axes = figure.add_subplot(
                grid[0, 3 * index : 3 * index + 3] if index < 2 else grid[row, 2 * column : 2 * column + 2]
            )
            _panel(axes, groups, key)
            if index == 1:
                _mark_best(axes, groups)
            # With validation, the levels are of another task than the training return.
            if index < 2 and len(tasks) == 1 and (index or not runs[0].config.validates):
                _levels(axes, runs, key)
        notes = figure.add_subplot(grid[-1, :])
        notes.axis("off")
        notes.text(0, 1, "\n".join(lines), va="top", fontsize=8.5, in_layout=False)
        labels = [
            f" {name}" + f" (mean and range of {len(group)} seeds)" * (len(group) > 1) for name, group in groups.items()
        ]
        handles = [Line2D([], [], color=f"C{index}") for index in range(len(groups))]
        figure.legend(
            handles,
            labels,
            loc="outside lower center",
            ncols=1 if len(groups) < 2 or max(map(len, labels)) > 60 else 2,
            frameon=False,
        )
        save(figure, path)


def plot(*runs: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Path:
    """Draw one page of curves for these run folders, or for runs/latest. Returns the .png, .svg or .pdf file."""
    folders = [*map(user_path, runs)] or [Path("runs/latest")]
    path = user_path(out) if out else (folders[0] if len(folders) == 1 else Path()) / "curves.png"
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"--out must end in .png, .svg or .pdf, not {path.name}.")
    found = find_runs(folders)
    with writing(path):
        draw_page(group_seeds(found), path)
    return path
