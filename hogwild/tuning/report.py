"""What a study leaves: its verdict, best.yaml, best.dat, summary.json and report.md."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from hogwild.config import loading
from hogwild.config.schema import Layer
from hogwild.envs.task_id import TaskId
from hogwild.evaluation.goals import LEVEL
from hogwild.evaluation.scores import mean_interval
from hogwild.reporting.curves import LoggedRun, draw_page
from hogwild.reporting.drawing import MAX_PANELS, Panel, draw
from hogwild.reporting.tables import markdown_table, markdown_text
from hogwild.utils import SPOILT_SCORE, format_interval, format_score, write_json, write_output


@dataclass
class Finalist:
    number: int
    settings: Layer
    scores: dict[Path, Any] = field(default_factory=dict)
    """By the folder of each fresh run."""
    missing: int = 0
    """The fresh runs that gave no score. Those that did may be the lucky ones, so they prove nothing."""

    @staticmethod
    def words(settings: Layer) -> str:
        return " ".join(f"{key}={value}" for key, value in settings.items()) or "the defaults"

    @property
    def name(self) -> str:
        return f"trial {self.number}" if self.number else "defaults"

    @property
    def values(self) -> list[float]:
        return list(self.scores.values())

    @property
    def mean(self) -> float:
        return float(np.mean(self.values)) if self.scores else -math.inf

    def __str__(self) -> str:
        return format_score(self.mean) + format_interval(mean_interval(self.values)) if self.scores else "no score"


def _needs_exact_test(challenger: list[float], defaults: list[float]) -> bool:
    """A t-test takes scores to be bell-shaped. Two cannot show that, and ties, as of scores of 0 or 1, disprove it."""
    scores = [*challenger, *defaults]
    return min(len(challenger), len(defaults)) < 3 or len(set(scores)) < len(scores) or min(scores) <= SPOILT_SCORE


def beats(challenger: list[float], defaults: list[float], challengers: int) -> bool:
    """By a one-sided t-test, or where that cannot be trusted, by a permutation test."""
    if len(challenger) < 2 or len(defaults) < 2:
        return False
    if _needs_exact_test(challenger, defaults):
        test = stats.permutation_test(
            (challenger, defaults), lambda a, b, axis: a.mean(axis) - b.mean(axis), alternative="greater", rng=0
        )
    else:
        test = stats.ttest_ind(challenger, defaults, alternative="greater")
    return bool(test.pvalue < LEVEL / 2 / challengers)  # one side's share, split among the challengers


def _draw_trials(trials: list[Any]) -> bytes:
    scored = [trial for trial in trials if trial.state.name == "COMPLETE"]
    levels = {"the defaults": scored[0].value} if scored and not scored[0].number else {}
    scales = {name: getattr(item, "log", False) for trial in scored for name, item in trial.distributions.items()}
    panels = []
    for name in ["trial", *scales][:MAX_PANELS]:
        places = (((trial.params | {"trial": trial.number}).get(name), trial.value) for trial in scored)
        curves: Any = {"a trial": [[(x, y) for x, y in places if x is not None]]}
        panels.append(
            Panel(curves, "o", levels, xlabel=name, ylabel="score", xscale="log" if scales.get(name) else "linear")
        )
    return draw(panels, "Each trial's score.")


def write_report(trials: list[Any], finalists: list[Finalist], given: Layer, task: TaskId, folder: Path) -> str:
    """Returns the verdict. The first finalist is the defaults."""
    defaults, *challengers = finalists
    complete = [item for item in challengers if not (item.missing or defaults.missing)]
    proven = [item for item in complete if beats(item.values, defaults.values, len(challengers))]
    best = max(finalists, key=lambda item: item.mean)
    if proven:
        best = max(proven, key=lambda item: item.mean)
        verdict = f"Trial {best.number} beats the defaults on fresh seeds: {best} against {defaults}."
        verdict += f" It has {best.words(best.settings)}."
    else:
        verdict = f"Found nothing better: the defaults, at {defaults}, were not beaten on fresh seeds."
        if defaults.missing:
            verdict = f"Nothing is confirmed, since {defaults.missing} of the defaults' fresh runs gave no score."
        if any(item.missing for item in finalists):
            verdict += " Repeat the command to try the runs without a score again."
        if best is not defaults:
            verdict += f" best.yaml holds trial {best.number}, whose higher mean of {best} may be luck."
            verdict += " To find out, repeat the command with more --confirm-seeds."
    model = max(best.scores, key=best.scores.__getitem__) / "best.dat"
    states = [trial.state.name.lower() for trial in trials]
    summary = {
        "task": str(task),
        "beats_defaults": bool(proven),
        "verdict": verdict,
        "best_trial": best.number,
        "best_settings": best.settings,
        "trials": {state: states.count(state) for state in ("complete", "fail")},
        "finalists": [
            {
                "trial": item.number,
                "settings": item.settings,
                "scores": item.values,
                "missing": item.missing,
                "interval": mean_interval(item.values),
            }
            for item in finalists
        ],
    }
    rows = [
        [item.name, str(item), ", ".join(map(format_score, item.values)), item.words(item.settings)]
        for item in finalists
    ]
    report = [
        f"# Tuning {markdown_text(task)}\n\n{markdown_text(verdict)}\n",
        "Trials: {complete} finished and {fail} failed. ".format(**summary["trials"])  # type: ignore[arg-type]
        + "The scores below are of fresh runs, on episodes that played no part in choosing their models.\n",
        markdown_table(["Finalist", "Mean", "Each seed", "Settings"], rows),
        "\n![The trials](trials.png)\n\n![The finalists' fresh runs](finalists.png)\n",
    ]
    groups = {item.name: list(map(LoggedRun, item.scores)) for item in finalists if item.scores}
    write_output(folder / "trials.png", _draw_trials(trials))
    write_output(folder / "finalists.png", draw_page({str(task): groups}, with_findings=False))
    write_output(folder / "best.dat", model.read_bytes())
    write_output(folder / "best.yaml", loading.to_yaml(given | best.settings).encode())
    write_output(folder / "report.md", "\n".join(report).encode())
    write_json(folder / "summary.json", summary)
    return f"{verdict}\nReport: {folder / 'report.md'}\nSettings for --config: {folder / 'best.yaml'}"
