"""What a paper needs of a benchmark: `comparison.json`, two figures, and a table in Markdown and LaTeX."""

from pathlib import Path
from typing import Any

import numpy as np

from hogwild.benchmark import statistics
from hogwild.benchmark.logs import Run, RunLog
from hogwild.reporting.drawing import Intervals, Panel, draw
from hogwild.reporting.tables import latex_table, markdown_table, markdown_text
from hogwild.utils import SPOILT_SCORE, counted, format_score, write_json, write_output

Results = list[tuple[Run, RunLog | None]]
Logs = dict[str, dict[str, list[RunLog]]]
"""Those of finished runs, by variant and task."""
ENOUGH_SEEDS = 5
# A mean below this holds an episode whose reward was not finite.
SPOILT = SPOILT_SCORE / 1e6
# In inches: the text of a journal's page.
PAGE_WIDTH = 7.5


def _range(logs: list[RunLog]) -> list[float]:
    """The returns that count as 0 and 1 in one task: that of random play or a worse run, and that of the best run."""
    finals = [log.rewards[-1].value for log in logs]
    random = [point.value for log in logs for point in log.series.get("random_reward", ())]
    sound = [value for value in finals + ([sum(random) / len(random)] if random else []) if value > SPOILT] or [0]
    return [min(sound), max(sound) if max(sound) > min(sound) else min(sound) + 1]


def _figures(logs: Logs, scores: dict[str, Any], variants: dict[str, Any], unit: str) -> dict[str, list[Panel]]:
    first, *others = variants
    pooled = np.concatenate([own for tasks in scores.values() for own in tasks])
    levels = np.linspace(pooled[pooled > SPOILT].min(initial=pooled.max()), pooled.max(), 400)
    profiles: Any = {
        name: [[*zip(levels, statistics.profile(own, levels), strict=True)]] for name, own in scores.items()
    }
    chances = {
        name: (variants[name]["probability_of_improvement"], variants[name]["improvement_interval"]) for name in others
    }
    summary = [
        Intervals(
            {name: (row["iqm"], row["interval"]) for name, row in variants.items()},
            title="Interquartile mean",
            xlabel=unit,
        ),
        Intervals(chances, 0.5, title=f"Better than {first:.20}", xlabel="probability", xlim=(-0.03, 1.03)),
        Panel(profiles, title="Performance profile", xlabel=unit, ylabel="share of runs above", ylim=(-0.03, 1.03)),
    ]
    curves = []
    for task in logs[first]:
        for skipped, axis in enumerate(("steps", "seconds")):
            own: Any = {name: [[point[skipped:] for point in log.rewards] for log in logs[name][task]] for name in logs}
            curves.append(Panel(own, title=task[:45], xlabel=axis, ylabel="return", xlim=(0, None)))
    return {"scores": summary, "curves": curves}


def _estimate(value: float | None, interval: list[float] | None) -> str:
    return format_score(value) + (" ({} to {})".format(*map(format_score, interval)) if interval else "")


def _table(variants: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    first = next(iter(variants))
    rows = []
    for name, row in variants.items():
        chance = _estimate(row["probability_of_improvement"], row["improvement_interval"])
        returns = [
            format_score(np.mean(own)) + f" ± {format_score(np.std(own, ddof=len(own) > 1))}" * (len(own) > 1)
            for own in row["returns"].values()
        ]
        rows.append(
            [
                name,
                *returns,
                _estimate(row["iqm"], row["interval"]),
                *(["-", "-"] if name == first else [chance, row["verdict"]]),
            ]
        )
    return ["Variant", *variants[first]["returns"], "IQM (95%)", f"P(better than {first})", "Verdict"], rows


def _notes(results: dict[str, Results], variants: dict[str, Any]) -> list[str]:
    notes = []
    for name in dict.fromkeys(run.name for own in results.values() for run, _ in own):
        if lost := sum(run.name == name and not log for own in results.values() for run, log in own):
            outcome = "so its figures may flatter it" if name in variants else "so it is left out"
            notes.append(f"{name} has {counted(lost, 'run')} that did not finish, {outcome}.")
    if (seeds := min(len(own) for row in variants.values() for own in row["returns"].values())) < ENOUGH_SEEDS:
        notes.append(
            f"With {counted(seeds, 'seed')} there are too few seeds to trust an interval. Use {ENOUGH_SEEDS} or more."
        )
    if any(row["verdict"] == "no clear difference" for row in [*variants.values()][1:]):
        notes.append("Where no difference is clear, there may be too few seeds to tell a small one.")
    return notes


def write_comparison(results: dict[str, Results], folder: Path) -> str:
    """`results` are by task. The first variant is what the others are held against. Returns the table and its notes."""
    names = dict.fromkeys(run.name for own in results.values() for run, _ in own)
    logs: Logs = {
        name: {task: [log for run, log in own if log and run.name == name] for task, own in results.items()}
        for name in names
    }
    logs = {name: own for name, own in logs.items() if all(own.values())}
    if not logs:
        for stale in (
            *folder.glob("comparison.*"),
            *folder.glob("figures/scores.p*"),
            *folder.glob("figures/curves.p*"),
        ):
            stale.unlink()
        return "No variant has finished a run of every task, so there is no comparison."
    # Returns of different tasks have different units.
    ranges = {task: _range([log for own in logs.values() for log in own[task]]) for task in results if len(results) > 1}
    scores: dict[str, Any] = {}
    variants: dict[str, Any] = {}
    for name, own in logs.items():
        returns = {task: [log.rewards[-1].value for log in own[task]] for task in results}
        scores[name] = ours = [
            np.interp(values, ranges[task], (0, 1)) if ranges else np.array(values) for task, values in returns.items()
        ]
        variants[name] = {
            "iqm": float(statistics.pooled_iqm(*ours)),
            "interval": statistics.interval(statistics.pooled_iqm, ours),
        }
        variants[name] |= statistics.against(ours, next(iter(scores.values())), max(len(logs) - 1, 1)) | {
            "returns": returns
        }
    notes = _notes(results, variants)
    write_json(folder / "comparison.json", {"variants": variants, "ranges": ranges, "notes": notes})

    unit = "normalised score" if ranges else "return"
    for title, panels in _figures(logs, scores, variants, unit).items():
        for kind in ("pdf", "png"):
            picture = draw(panels, kind=kind, columns=2 if title == "curves" else 3, height=2.1, width=PAGE_WIDTH)
            write_output(folder / f"figures/{title}.{kind}", picture)
    table = _table(variants)
    text = "\n\n".join([markdown_table(*table), *map(markdown_text, notes)])
    method = (
        f"A task's column is the mean and deviation of its runs' last returns. The IQM is of their {unit}s. "
        "A curve is the mean over seeds, and its band is their range."
    )
    pictures = "![Scores](figures/scores.png)\n\n![Curves](figures/curves.png)"
    write_output(folder / "comparison.md", f"{text}\n\n{method}\n\n{pictures}\n".encode())
    write_output(folder / "comparison.tex", latex_table(*table).encode())
    return f"{text}\n\nComparison: {folder / 'comparison.md'}"
