"""One page of curves for one or several runs."""

import os
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.config import loading
from hogwild.config.derived import INCIDENTAL_KEYS
from hogwild.config.schema import KEYS
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError, suggestion
from hogwild.paths import check_suffix, user_path
from hogwild.reporting.diagnosis import diagnose
from hogwild.reporting.drawing import MAX_PANELS, Panel, draw
from hogwild.reporting.notebook import Shown
from hogwild.reporting.tables import csv_table
from hogwild.storage.metrics import TASK_CHANGED, Point, of_last_task, read_records, series
from hogwild.storage.run_folder import RunFolder
from hogwild.utils import SPOILT_SCORE, write_output

PANELS = {
    "train/reward_mean": "training return",
    "eval/reward_sum": "greedy return (★ best.dat)",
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


class LoggedRun:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = loading.build(loading.read_file(folder / "config.yaml"))
        self.records = records = of_last_task(read_records(folder / "metrics.jsonl"))
        self.latest = {key: value for record in records for key, value in record.items()}
        if summary := RunFolder(folder).read_summary():
            cause = (summary.error or "").strip().splitlines()
            ending = {"failed": "The run failed.", "interrupted": "The run was stopped before its end."}
            notes = [" ".join([ending.get(summary.status, ""), *dict.fromkeys(cause[:1] + cause[-1:])]), summary.note]
        else:
            notes = ["The run has not ended: it is live, or was killed."]
        if TASK_CHANGED in self.latest:
            notes.append(f"The task changed at step {records[0]['steps']:,}. The scores from before are left out.")
        if "eval/capped_episodes" in self.latest:
            notes.append("Greedy episodes were cut at the length limit, and their returns cover only that part.")
        findings = summary.findings if summary else diagnose(records, self.config, folder, False)
        self.notes = [*filter(None, notes), *(finding["message"] for finding in findings)]
        self.settings = {
            key: self.config.get(key) for key in (*KEYS, "facts.fingerprint") if not key.startswith(INCIDENTAL_KEYS)
        }
        """Those that are the same for every seed of an experiment."""


Groups = dict[str, list[LoggedRun]]


def find_runs(folders: list[Path]) -> list[LoggedRun]:
    """A folder of runs, such as a sweep's, stands for all that it holds."""
    found: dict[Path, Path] = {}
    for folder in folders:
        logs = [*folder.glob("metrics.jsonl")] or sorted(folder.rglob("metrics.jsonl"))
        inside = [path.parent for path in logs]
        if not inside:
            raise UsageError(f"There is no run in {folder}.")
        found |= {path.resolve(): path for path in inside}
    if len(found) > MAX_RUNS:
        raise UsageError(f"That is {len(found):,} runs, and the limit is {MAX_RUNS}.")
    return list(map(LoggedRun, found.values()))


def group_seeds(runs: list[LoggedRun]) -> Groups:
    """Named by the settings in which the groups differ, or by their folders where those are many."""
    groups: dict[str, list[LoggedRun]] = {}
    for run in runs:
        groups.setdefault(repr(run.settings), []).append(run)
    layers = [group[0].settings for group in groups.values()]
    differing = [key for key in layers[0] if any(layer[key] != layers[0][key] for layer in layers)]
    given = {key for run in runs for key in run.config.facts.given}
    for keys in (differing, [key for key in differing if key in given]):  # what follows from those need not be named
        named = [" ".join(f"{key}={layer[key]}" for key in keys) for layer in layers]
        if len(set(named)) == len(layers):
            labels = named
    if not differing or max(map(len, labels)) > 60:
        labels = [f"{group[0].config.algo}, {group[0].folder}" for group in groups.values()]
    return dict(zip(labels, groups.values(), strict=True))


def _framed(panel: Panel) -> None:
    """A beginner's scores can be a thousand times a trained policy's, and would flatten all that matters."""
    values = [point[-1] for own in panel.curves.values() for curve in own for point in curve]
    if len(values := [value for value in values if value > SPOILT_SCORE]) > 2:
        goals = [level for name, level in panel.levels.items() if name != "random play"]
        low = min([np.quantile(values, EARLY_SHARE), *goals])
        high = max(values + goals)
        if 0 < 4 * (span := high - low) < high - min([*values, *panel.levels.values()]):
            panel.options["ylim"] = low - span, high + 0.2 * span


def _by_policy(runs: list[LoggedRun], key: str) -> dict[str, str]:
    """Where a game has several policies, the key of each one's metric."""
    names = {found[1] for run in runs for own in run.latest if (found := re.fullmatch(r"train/(.+)/reward_mean", own))}
    keys = {name: key.replace("/", f"/{name}/", 1) for name in sorted(names - {"info"})}
    return {name: own for name, own in keys.items() if any(own in run.latest for run in runs)}


def _panel(groups: Groups, key: str, task: str = "") -> Panel:
    """`groups` are all of one task, which is named if the page has others."""
    runs = [run for group in groups.values() for run in group]
    title = PANELS.get(key, key.replace("eval/limit/", "share of episodes with "))
    policies = _by_policy(runs, key)
    curves: Any = {
        f"{policy}: {name}".removeprefix(": "): [series(run.records, own_key) for run in own]
        for name, own in groups.items()
        for policy, own_key in (policies or {"": key}).items()
    }
    title = title.partition(" (")[0] if policies else title
    panel = Panel(curves, title=f"{task[:45]}\n{title[:45]}".lstrip(), xlabel="steps", xlim=(0, None))
    if policies:  # the levels and the best score are of all together
        return panel
    # With validation, the levels are of another task than the training return.
    if key == "eval/reward_sum" or (key == "train/reward_mean" and not runs[0].config.validates):
        levels = {"solved at": [runs[0].config.eval.solved_reward]}
        for name, source in ("baseline", "baseline/reward_mean"), ("random play", "random/reward_mean"):
            levels[name] = [run.latest.get(source) for run in runs]
        for name, values in levels.items():
            if known := [value for value in values if value is not None and value > SPOILT_SCORE / 1e6]:
                panel.levels[name] = float(np.mean(known))
    if key == "eval/reward_sum":
        for name, own in groups.items():
            best = [
                (run.latest.get("eval/best_steps", 0), run.latest.get("eval/best_reward", SPOILT_SCORE)) for run in own
            ]
            panel.stars[name] = [point for point in best if point[1] > SPOILT_SCORE]
    if key in list(PANELS)[:3]:
        _framed(panel)
    return panel


def draw_page(
    tasks: dict[str, Groups], kind: str = "png", with_findings: bool = True, metrics: Sequence[str] = ()
) -> bytes:
    """Of several `tasks`, only the returns are shown, unless `metrics` says what to show."""
    runs = [run for groups in tasks.values() for group in groups.values() for run in group]
    keys = sorted({key for run in runs for key in run.latest}, key=lambda key: key.split("/")[::-1])
    own = [key for key in keys if key.startswith("eval/limit/")] + [key for key in keys if "/info/" in key]
    usual = [key for index, key in enumerate(PANELS) if index < 2 or key in keys or _by_policy(runs, key)]
    several = len(tasks) > 1
    shown = metrics or (usual[:2] if several else usual + own[:MAX_PANELS])
    panels = []
    for task, groups in tasks.items():
        groups = {name + f" (mean and range of {len(own)} seeds)" * (len(own) > 1): own for name, own in groups.items()}
        panels += [_panel(groups, key, task * several) for key in shown]
    texts = [f"{run.folder}: " * (len(runs) > 1) + text for run in runs for text in run.notes] or ["No findings."]
    texts[MAX_PANELS:] = [f"And {len(texts) - MAX_PANELS} more."] * (len(texts) > MAX_PANELS)
    notes = "\n".join(textwrap.fill(text, 165, subsequent_indent="    ") for text in texts)
    return draw(panels, "; ".join(tasks), kind, 2 if several and len(shown) == 2 else 3, notes=notes * with_findings)


def _full_names(metrics: Sequence[str], runs: list[LoggedRun]) -> list[str]:
    """A metric's last part will do, and then stands for all that end so."""
    keys = sorted({key for run in runs for key in run.latest} - {"steps", "seconds"})
    found = []
    for name in metrics:
        if not (own := [key for key in keys if f"/{key}".lower().endswith(f"/{name}".lower())]):
            raise UsageError(
                f"These runs have no metric {name!r}.{suggestion(name, keys)} They have {', '.join(keys):.600}."
            )
        found += own
    return found


def plot(
    *runs: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, metric: str | Sequence[str] = ()
) -> Shown:
    """Draw one page of curves for these run folders, or for runs/latest. Returns its path, which a notebook shows.

    out     a .png, .svg or .pdf file, or a .csv file for the numbers
    metric  the name of one to show, or several, in place of the usual ones
    """
    folders = [*map(user_path, runs)] or [Path("runs/latest")]
    path = user_path(out) if out else (folders[0] if len(folders) == 1 else Path()) / "curves.png"
    check_suffix(path, "--out", ".png", ".svg", ".pdf", ".csv")
    found = find_runs(folders)
    metrics = _full_names([metric] if isinstance(metric, str) else metric, found)
    titles = {TaskId.of(run.config).title: None for run in found}
    tasks = {task: group_seeds([run for run in found if TaskId.of(run.config).title == task]) for task in titles}
    is_table = path.suffix.lower() == ".csv"
    write_output(path, _numbers(tasks, metrics) if is_table else draw_page(tasks, path.suffix, metrics=metrics))
    return Shown(path)


def _numbers(tasks: dict[str, Groups], metrics: Sequence[str]) -> bytes:
    """A row for each point. With no `metrics`, it has all."""
    rows = (
        [task, name, run.folder, run.config.seed, key, *point]
        for task, groups in tasks.items()
        for name, group in groups.items()
        for run in group
        for key in metrics or sorted(key for key in run.latest if "/" in key)
        for point in series(run.records, key)
    )
    return csv_table(["task", "group", "run", "seed", "metric", *Point._fields], rows).encode()
