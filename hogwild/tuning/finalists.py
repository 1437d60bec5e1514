"""Trains a study's best trials and its defaults again, on fresh seeds, and scores them."""

import contextlib
import itertools
import json
from pathlib import Path

from optuna.trial import FrozenTrial

from hogwild.config.schema import Config
from hogwild.envs.sources import EnvSource
from hogwild.errors import UsageError
from hogwild.evaluation.play import play, score
from hogwild.player_util import ModelPlayer
from hogwild.reporting.console import Console
from hogwild.runtime.check_process import CheckProcess
from hogwild.runtime.plan import Plan
from hogwild.runtime.pool import MAX_EARLY_ERRORS
from hogwild.runtime.preflight import opened_envs
from hogwild.seeds import seed_globals
from hogwild.storage.run_folder import RunFolder
from hogwild.tuning.report import Finalist, seeds_to_decide
from hogwild.tuning.runs import StudyRuns
from hogwild.utils import write_atomically

FINALISTS, CONFIRMATION_EPISODES = 3, 30


def _fresh_score(source: EnvSource, config: Config, folder: Path, attempt: int) -> float:
    """On episodes that played no part in choosing the run's best model."""
    model = RunFolder(folder).load_best()
    assert model
    model.config.network.code = config.network.code
    seed_globals(first := model.config.seed % 2**29 + attempt * CONFIRMATION_EPISODES)
    with opened_envs(source, model.config, 1) as envs:
        envs.encode_for(model.specs, model.config)
        return score(list(play(ModelPlayer(model), envs, range(first, first + CONFIRMATION_EPISODES)))).mean


class Final:
    def __init__(self, runs: StudyRuns, plan: Plan, folder: Path, confirm_seeds: int, console: Console) -> None:
        self.runs, self.plan, self.folder, self.confirm_seeds, self.console = runs, plan, folder, confirm_seeds, console
        self.scorer: CheckProcess | None = None

    def _score(self, folder: Path, apart: contextlib.ExitStack) -> float | None:
        """None if the run did not reach its end, or its model could not be played."""
        run, path = RunFolder(folder), folder / "fresh_score.json"
        summary = run.read_summary()
        if not (summary and run.load_best()) or summary.exit_code:
            return None
        run.discard_replay()
        for attempt in range(MAX_EARLY_ERRORS):
            if self.runs.signals or path.exists():
                break
            try:
                self.scorer = self.scorer or apart.enter_context(CheckProcess(self.plan.config.env_id))
                patience = CONFIRMATION_EPISODES * (self.plan.config.collector.step_timeout + summary.seconds)
                mean = self.scorer(_fresh_score, self.plan.source, self.plan.config, folder, attempt, seconds=patience)
                write_atomically(path, json.dumps(mean).encode())
            except (UsageError, RuntimeError) as error:
                self.console.warn(f"Could not score {folder}: {str(error).splitlines()[-1]}")
                apart.close()
                self.scorer = None
        return float(json.loads(path.read_text())) if path.exists() else None

    def _train_afresh(self, finalists: list[Finalist], seeds: int) -> None:
        runs = {
            self.folder / f"confirmation/{item.number}/seed_{seed}": (
                item,
                self.runs.layer(item.settings, 1, item.number, seed),
            )
            for item in finalists
            for seed in range(seeds)
        }
        self.runs.train(
            [(layer, folder) for folder, (_, layer) in runs.items() if not (folder / "fresh_score.json").exists()]
        )
        with contextlib.ExitStack() as apart:
            self.scorer = None
            for folder, (item, _) in runs.items():
                if (found := self._score(folder, apart)) is not None:
                    item.scores[folder] = found
        for item in finalists:
            item.missing = seeds - len(item.scores)

    def run(self, done: list[FrozenTrial]) -> list[Finalist]:
        """The best trial is mostly the luckiest, so only fresh runs count."""
        best = sorted((trial for trial in done if trial.number), key=lambda trial: -(trial.value or 0))[:FINALISTS]
        finalists = [Finalist(0, {}), *(Finalist(trial.number, trial.user_attrs["settings"]) for trial in best)]
        self.console.say(
            f"Training the defaults and the best {len(best)} again, on {self.confirm_seeds} fresh seeds each."
        )
        self._train_afresh(finalists, self.confirm_seeds)
        defaults, *challengers = finalists
        needed = [seeds_to_decide(item.values, defaults.values, len(challengers)) for item in challengers]
        if (seeds := max(needed, default=0)) > self.confirm_seeds and not (defaults.missing or self.runs.signals):
            self.console.say(f"So few scores cannot tell a lead from luck. Going on to {seeds} seeds.")
            self._train_afresh([defaults, *itertools.compress(challengers, needed)], seeds)
        return finalists
