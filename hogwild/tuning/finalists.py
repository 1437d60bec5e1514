"""Trains a study's best trials and its defaults again, on fresh seeds, and scores them."""

import itertools
from pathlib import Path
from typing import Any

from hogwild.reporting.console import Console
from hogwild.storage.run_folder import RunFolder
from hogwild.tuning.report import Finalist
from hogwild.tuning.runs import StudyRuns

FINALISTS = 3


def confirm(runs: StudyRuns, done: list[Any], seeds: int, folder: Path, console: Console) -> list[Finalist]:
    """The best trial is mostly the luckiest, so only the closing scores of fresh runs count."""
    best = sorted((trial for trial in done if trial.number), key=lambda trial: -trial.value)[:FINALISTS]
    finalists = [Finalist(0, {}), *(Finalist(trial.number, trial.user_attrs["settings"]) for trial in best)]
    console.say(f"Training the defaults and the best {len(best)} again, on {seeds} fresh seeds each.")

    def train(pair: tuple[Finalist, int]) -> None:
        item, seed = pair
        run = RunFolder(folder / f"confirmation/{item.number}/seed_{seed}")
        result = run.read_summary()
        if not result or result.exit_code:
            runs.train(runs.layer(item.settings, 1, item.number, seed), run.path)
        result = run.read_summary()
        if result and not result.exit_code and result.score is not None:
            run.discard_replay()
            item.scores[run.path] = result.score

    runs.each(train, itertools.product(finalists, range(seeds)))
    for item in finalists:
        item.missing = seeds - len(item.scores)
    return finalists
