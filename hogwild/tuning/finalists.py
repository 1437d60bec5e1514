"""Trains a study's best trials and its defaults again, on fresh seeds, and scores them."""

from pathlib import Path
from typing import Any

from hogwild.reporting.console import Console
from hogwild.storage.run_folder import Result, RunFolder
from hogwild.tuning.report import Finalist
from hogwild.tuning.runs import StudyRuns

FINALISTS = 3


def _train_afresh(runs: StudyRuns, finalists: list[Finalist], seeds: int, folder: Path) -> None:
    """A run's score is its closing one, on episodes that played no part in choosing its model."""
    folders = [
        (item, seed, folder / f"confirmation/{item.number}/seed_{seed}") for item in finalists for seed in range(seeds)
    ]

    def result(path: Path) -> Result | None:
        summary = RunFolder(path).read_summary()
        return summary if summary and not summary.exit_code and summary.score is not None else None

    runs.train(
        [(runs.layer(item.settings, 1, item.number, seed), path) for item, seed, path in folders if not result(path)]
    )
    for item, _, path in folders:
        if summary := result(path):
            RunFolder(path).discard_replay()
            item.scores[path] = summary.score
        item.missing = seeds - len(item.scores)


def confirm(runs: StudyRuns, done: list[Any], seeds: int, folder: Path, console: Console) -> list[Finalist]:
    """The best trial is mostly the luckiest, so only fresh runs count."""
    best = sorted((trial for trial in done if trial.number), key=lambda trial: -trial.value)[:FINALISTS]
    finalists = [Finalist(0, {}), *(Finalist(trial.number, trial.user_attrs["settings"]) for trial in best)]
    console.say(f"Training the defaults and the best {len(best)} again, on {seeds} fresh seeds each.")
    _train_afresh(runs, finalists, seeds, folder)
    return finalists
