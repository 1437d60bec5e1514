"""The benchmark's table, as Markdown and CSV."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.benchmark.logs import Run, RunLog, final_actions
from hogwild.benchmark.plots import pictures
from hogwild.config.schema import KEYS, Config
from hogwild.envs.spaces.action_mix import Dimension, collapsed
from hogwild.envs.task_id import TaskId
from hogwild.evaluation.scores import bootstrap_interval, interquartile_mean, mean_interval
from hogwild.reporting.console import Console
from hogwild.reporting.tables import csv_table, markdown_table, markdown_text
from hogwild.utils import counted, format_score, write_output

MIX_DIMENSIONS = 6
COMPARED = (
    "algo",
    "learner",
    "extensions",
    "env.",
    "collector.",
    "network.",
    "agent.",
    "shaping.",
    "ppo.",
    "optimizer.",
    "training.",
    "eval.",
)


COLUMNS = (
    "algorithm status seeds_finished seeds best_reward final_reward iqm iqm_low iqm_high seeds_solved "
    "seconds_to_solve steps_to_solve steps_per_second action_mix seeds_collapsed"
)

Row = dict[str, Any]
"""One line of results_summary.csv. Its figures are over the seeds that finished, and absent where there are none."""


def _mix(dimensions: list[Dimension]) -> str:
    parts = []
    for dimension in dimensions[:MIX_DIMENSIONS]:
        values = np.array(dimension.values)
        shares = dimension.shares
        if dimension.continuous:
            mean = values @ shares
            text = f"{mean:.2f} ± {np.sqrt((values - mean) ** 2 @ shares):.2f}"
        else:
            commonest = sorted(np.argsort(-shares)[:MIX_DIMENSIONS])
            text = ", ".join(f"{values[index]:g}: {shares[index]:.0%}" for index in commonest)
        parts.append(text if len(dimensions) == 1 else f"{dimension.name} {text}")
    return "; ".join([*parts, *["…"] * (len(dimensions) > MIX_DIMENSIONS)])


def summarise(runs: list[Run], logs: list[RunLog], threshold: float | None) -> Row:
    """Of one algorithm."""
    statuses = {run.status for run in runs}
    status = "failed" if "failed" in statuses else "incomplete" if "pending" in statuses else "finished"
    row: Row = {"algorithm": runs[0].name, "status": status, "seeds_finished": len(logs), "seeds": len(runs)}
    if not logs:
        return row
    finals = [log.rewards[-1].value for log in logs]
    row |= {"best_reward": np.mean([log.best_reward for log in logs]), "final_reward": np.mean(finals)}
    row |= {"iqm": interquartile_mean(finals), "steps_per_second": np.mean([log.steps / log.seconds for log in logs])}
    if mean_interval(finals):
        row["iqm_low"], row["iqm_high"] = bootstrap_interval(finals)
    if threshold is not None:
        solves = [own[0] for log in logs if (own := [point for point in log.rewards if point.value >= threshold])]
        row["seeds_solved"] = len(solves)
        if solves:
            row["steps_to_solve"], row["seconds_to_solve"], _ = np.median(solves, 0)
    if logs[0].actions:
        row["action_mix"] = _mix(final_actions(logs))
        row["seeds_collapsed"] = sum(collapsed(log.actions[-1]) for log in logs)
    return row


def _results_line(row: Row) -> list[str]:
    best, final, iqm, low, high = (format_score(row.get(name)) for name in COLUMNS.split()[4:9])
    solve = "not reached" if "seeds_solved" in row else "-"
    if solved := row.get("seeds_solved"):
        solve = f"{row['seconds_to_solve']:.1f} s, {row['steps_to_solve']:,.0f} steps ({counted(solved, 'seed')})"
    warning = "COLLAPSED on {seeds_collapsed} of {seeds_finished}. ".format(**row) if row.get("seeds_collapsed") else ""
    runs = "{seeds_finished}/{seeds}, {status}".format(**row).removesuffix(", finished")
    speed = f"{row.get('steps_per_second', 0):,.0f}"
    mix = warning + row.get("action_mix", "-")
    return [row["algorithm"], runs, best, final, iqm + f" ({low} to {high})" * ("iqm_low" in row), solve, speed, mix]


def _run_line(run: Run, log: RunLog | None) -> list[Any]:
    if not log:
        return [run.name, run.seed, run.status, *"----", run.error or "It has not run to its end."]
    flat = sum(map(collapsed, log.actions))
    rewards = map(format_score, (log.best_reward, log.rewards[-1].value))
    note = f"Collapsed onto one action at {flat} of {len(log.actions)} checkpoints." * bool(flat)
    return [run.name, run.seed, run.status, f"{log.steps:,}", f"{log.seconds:.1f}", *rewards, note]


def _differences(logs: dict[str, list[RunLog]]) -> Iterator[str]:
    ours = {name: own[0].settings for name, own in logs.items() if own and own[0].settings}
    lines = [[key, *(str(layer.get(key)) for layer in ours.values())] for key in KEYS if key.startswith(COMPARED)]
    yield "Settings that are not listed are the same for all. Reward settings apply in training only."
    yield markdown_table(["Setting", *ours], [line for line in lines if len(set(line[1:])) > 1])
    for name in (name for name, own in logs.items() if own and name not in ours):
        source = "evaluation" if logs[name][0].series.get("eval_reward") else "training episodes, which are not greedy"
        yield (
            f"The external trainer {markdown_text(name)} was given the environment and the budget. Its preprocessing "
            f"is its own, its rewards come from its own {source}, and its actions are not recorded."
        )


def write_report(
    results: list[tuple[Run, RunLog | None]], config: Config, threshold: float | None, folder: Path, console: Console
) -> list[Row]:
    """A run that has not finished has no log."""
    logs = {run.name: [log for other, log in results if log and other.name == run.name] for run, _ in results}
    rows = [summarise([run for run, _ in results if run.name == name], logs[name], threshold) for name in logs]
    header = ["Algorithm", "Runs", "Best reward", "Final reward", "IQM (95%)", "Time to solve", "Steps/s", "Action mix"]
    table = markdown_table(header, list(map(_results_line, rows)))
    task = str(TaskId.of(config))
    solve = "The environment has no reward threshold; pass --solved-reward for a time to solve."
    if threshold is not None:
        solve = (
            f"Time to solve is the median, over the seeds that got there, of the first checkpoint at {threshold:g} "
            "or more. It is not a confirmed solve."
        )
    drawn = pictures(logs, task, threshold)
    header = ["Algorithm", "Seed", "Status", "Steps", "Seconds", "Best", "Final", "Note"]
    sections = [
        f"# Benchmark: {markdown_text(task)}",
        f"Each run had {config.collector.total_frames:,} frames. Rewards are raw means over {config.eval.episodes} "
        "greedy episodes at each checkpoint. Best and final are means over seeds. The IQM is of the seeds' final "
        f"rewards, with a bootstrap interval. Times include start-up and evaluation. {solve}",
        table,
        *(f"![{name}](plots/{name}.png)" for name in drawn),
        f"## Runs\n\n{markdown_table(header, [_run_line(*result) for result in results])}",
        "## Differences between the algorithms",
        *_differences(logs),
    ]
    for name, content in drawn.items():
        write_output(folder / f"plots/{name}.png", content)
    write_output(folder / "results_summary.md", "\n\n".join(sections).encode() + b"\n")
    write_output(
        folder / "results_summary.csv",
        csv_table(COLUMNS.split(), ([row.get(name, "") for name in COLUMNS.split()] for row in rows)).encode(),
    )
    console.say(f"\n{table}\n\nReport: {folder / 'results_summary.md'}")
    return rows
