"""The benchmark's table, as Markdown and CSV."""

import csv
import dataclasses
import io
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hogwild.benchmark.logs import RunLog
from hogwild.benchmark.plots import draw_plots
from hogwild.config.loading import build
from hogwild.config.schema import Layer
from hogwild.envs.spaces.action_mix import Dimension, collapsed
from hogwild.envs.task_id import TaskId
from hogwild.evaluation.scores import bootstrap_interval, interquartile_mean, mean_interval
from hogwild.reporting.console import Console
from hogwild.reporting.tables import markdown_table, markdown_text
from hogwild.utils import counted, format_score, write_atomically

MIX_DIMENSIONS = 6
COMPARED = ("env.", "collector.", "network.", "agent.", "shaping.", "ppo.", "optimizer.", "training.", "eval.")


@dataclass
class AlgorithmRuns:
    """One algorithm's runs, by seed: the logs of those that finished, and the status and cause of the rest."""

    name: str
    logs: dict[int, RunLog] = field(default_factory=dict)
    problems: dict[int, tuple[str, str]] = field(default_factory=dict)

    @property
    def final_actions(self) -> list[Dimension]:
        """The last checkpoints' actions, added up over the seeds."""
        finals = [log.actions[-1] for log in self.logs.values() if log.actions]
        return [
            dataclasses.replace(same[0], counts=np.sum([dimension.counts for dimension in same], axis=0).tolist())
            for same in zip(*finals, strict=True)
        ]


@dataclass
class Row:
    """One line of results_summary.csv. Figures are over the seeds that finished, and None where there are none."""

    algorithm: str
    status: str
    seeds_finished: int
    seeds: int
    best_reward: float | None = None
    final_reward: float | None = None
    iqm: float | None = None
    iqm_low: float | None = None
    iqm_high: float | None = None
    seeds_solved: int | None = None
    seconds_to_solve: float | None = None
    steps_to_solve: float | None = None
    steps_per_second: float | None = None
    action_mix: str = ""
    seeds_collapsed: int | None = None


def _mix(dimensions: list[Dimension]) -> str:
    parts = []
    for dimension in dimensions[:MIX_DIMENSIONS]:
        values, shares = np.array(dimension.values), dimension.shares
        if dimension.continuous:
            mean = values @ shares
            text = f"{mean:.2f} ± {np.sqrt((values - mean) ** 2 @ shares):.2f}"
        else:
            commonest = sorted(np.argsort(-shares)[:MIX_DIMENSIONS])
            text = ", ".join(f"{values[index]:g}: {shares[index]:.0%}" for index in commonest)
        parts.append(text if len(dimensions) == 1 else f"{dimension.name} {text}")
    return "; ".join([*parts, *["…"] * (len(dimensions) > MIX_DIMENSIONS)])


def summarise(runs: AlgorithmRuns, threshold: float | None) -> Row:
    logs, statuses = list(runs.logs.values()), {status for status, _ in runs.problems.values()}
    status = "failed" if "failed" in statuses else "incomplete" if statuses else "finished"
    row = Row(runs.name, status, len(logs), len(logs) + len(runs.problems))
    if not logs:
        return row
    finals = [log.rewards[-1].value for log in logs]
    row.best_reward = float(np.mean([max(point.value for point in log.rewards) for log in logs]))
    row.final_reward, row.iqm = float(np.mean(finals)), interquartile_mean(finals)
    if mean_interval(finals):
        row.iqm_low, row.iqm_high = bootstrap_interval(finals)
    row.steps_per_second = float(np.mean([log.steps / log.seconds for log in logs]))
    if threshold is not None:
        reached = [next((point for point in log.rewards if point.value >= threshold), None) for log in logs]
        solves = [point for point in reached if point]
        row.seeds_solved = len(solves)
        if solves:
            row.steps_to_solve, row.seconds_to_solve, _ = np.median(solves, axis=0).tolist()
    if logs[0].actions:
        row.action_mix = _mix(runs.final_actions)
        row.seeds_collapsed = sum(collapsed(log.actions[-1]) for log in logs)
    return row


def to_csv(rows: list[Row]) -> str:
    def cell(value: object) -> object:
        # A spreadsheet would run such text as a formula.
        is_formula = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
        if isinstance(value, float):
            return round(value, 4) if abs(value) >= 1 else float(f"{value:.4g}")
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(item.name for item in dataclasses.fields(Row))
    writer.writerows(map(cell, dataclasses.astuple(row)) for row in rows)
    return text.getvalue()


def _number(value: float | None) -> str:
    return "-" if value is None else format_score(value) if abs(value) < 10 or value < -1e20 else f"{value:,.1f}"


def results_table(rows: list[Row]) -> str:
    lines = []
    for row in rows:
        interval = "" if row.iqm_low is None else f" ({_number(row.iqm_low)} to {_number(row.iqm_high)})"
        solve = "-" if row.seeds_solved is None else "not reached"
        if row.seeds_solved:
            solve = (
                f"{row.seconds_to_solve:.1f} s, {row.steps_to_solve:,.0f} steps ({counted(row.seeds_solved, 'seed')})"
            )
        warning = f"COLLAPSED on {row.seeds_collapsed} of {row.seeds_finished}. " if row.seeds_collapsed else ""
        runs = f"{row.seeds_finished}/{row.seeds}" + ("" if row.status == "finished" else f", {row.status}")
        rewards = [_number(row.best_reward), _number(row.final_reward), _number(row.iqm) + interval]
        speed = "-" if row.steps_per_second is None else f"{row.steps_per_second:,.0f}"
        lines.append([row.algorithm, runs, *rewards, solve, speed, warning + row.action_mix or "-"])
    header = ["Algorithm", "Runs", "Best reward", "Final reward", "IQM (95%)", "Time to solve", "Steps/s", "Action mix"]
    return markdown_table(header, lines)


def _runs_table(results: list[AlgorithmRuns]) -> str:
    lines = []
    for runs in results:
        for seed, log in runs.logs.items():
            flat = sum(map(collapsed, log.actions))
            note = f"Collapsed onto one action at {flat} of {len(log.actions)} checkpoints." if flat else ""
            rewards = [_number(max(point.value for point in log.rewards)), _number(log.rewards[-1].value)]
            lines.append([runs.name, str(seed), "finished", f"{log.steps:,}", f"{log.seconds:.1f}", *rewards, note])
        for seed, (status, cause) in runs.problems.items():
            lines.append([runs.name, str(seed), status, *"----", cause])
    return markdown_table(["Algorithm", "Seed", "Status", "Steps", "Seconds", "Best", "Final", "Note"], lines)


def _differences(results: list[AlgorithmRuns]) -> str:
    logs = {runs.name: next(iter(runs.logs.values())) for runs in results if runs.logs}
    ours = {name: log.settings for name, log in logs.items() if log.settings}
    keys = [key for key in next(iter(ours.values()), {}) if key.startswith(COMPARED)]
    lines = [[key, *(str(layer.get(key)) for layer in ours.values())] for key in keys]
    lines = [line for line in lines if len(set(line[1:])) > 1]
    parts = (
        ["Settings that are not listed are the same for all. Reward settings apply in training only."] if ours else []
    )
    parts += [markdown_table(["Setting", *ours], lines)] if lines else []
    for name, log in logs.items():
        if not log.settings:
            source = "evaluation" if log.series.get("eval_reward") else "training episodes, which are not greedy"
            parts.append(
                f"The external trainer {markdown_text(name)} was given the environment and the budget. "
                "Its preprocessing is "
                f"its own, its rewards come from its own {source}, and its actions are not recorded."
            )
    return "\n\n".join(parts)


def write_report(
    results: list[AlgorithmRuns], layer: Layer, threshold: float | None, folder: Path, console: Console
) -> list[Row]:
    rows = [summarise(runs, threshold) for runs in results]
    solve = "The environment has no reward threshold; pass --solved-reward for a time to solve."
    if threshold is not None:
        solve = (
            f"Time to solve is the median, over the seeds that got there, of the first checkpoint at {threshold:g} "
            "or more. It is not a confirmed solve."
        )
    task = TaskId.of(build(layer))
    sections = [
        f"# Benchmark: {markdown_text(task)}",
        f"Each run had {int(layer['collector.total_frames']):,} frames. Rewards are raw means over "
        f"{layer['eval.episodes']} greedy episodes at each checkpoint. Best and final are means over seeds. The IQM "
        f"is of the seeds' final rewards, with a bootstrap interval. Times include start-up and evaluation. {solve}",
        results_table(rows),
        *(f"![{name}](plots/{name}.png)" for name in ("reward_curves", "loss_curves", "action_distribution")),
        "## Runs",
        _runs_table(results),
        "## Differences between the algorithms",
        _differences(results),
    ]
    logs = {runs.name: list(runs.logs.values()) for runs in results}
    actions = {runs.name: runs.final_actions for runs in results}
    draw_plots(logs, actions, str(task), threshold, folder / "plots")
    write_atomically(folder / "results_summary.md", "\n\n".join(sections).encode() + b"\n")
    write_atomically(folder / "results_summary.csv", to_csv(rows).encode())
    console.say(f"\n{results_table(rows)}\n\nReport: {folder / 'results_summary.md'}")
    return rows
