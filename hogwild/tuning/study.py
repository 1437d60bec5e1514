"""Runs a study: asks Optuna for trials, tells it how they did, and hands the best to the final."""

import functools
import re
import sqlite3
import threading
import warnings
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from hogwild.config import loading
from hogwild.config.renamed import RENAMED
from hogwild.config.schema import Layer
from hogwild.envs.checks.fingerprint import same_code
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError
from hogwild.reporting.console import Console
from hogwild.runtime import launch
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.runtime.signals import catching_signals
from hogwild.seeds import Stream, derive_seed
from hogwild.storage.run_folder import RunFolder
from hogwild.tuning.finalists import confirm
from hogwild.tuning.report import Finalist, write_report
from hogwild.tuning.runs import StudyRuns
from hogwild.tuning.space import read_space

MAX_TRIALS = 10_000
RANDOM_TRIALS = 6


OUTPUTS = ("best.dat", "best.yaml", "report.md", "summary.json", "latest.dat", "config.yaml")
CODE = "the environment's code"


class Tuner:
    def __init__(
        self, layer: Layer, folder: Path, trials: int, space: Path | None = None, confirm_seeds: int = 3
    ) -> None:
        given = loading.build(layer := loading.expanded(layer))
        if not (given.collector.total_frames or given.training.max_seconds):
            raise UsageError("tune needs a budget for each trial: --timesteps N or --max-seconds S.")
        if not (1 <= trials <= MAX_TRIALS and 2 <= confirm_seeds <= 100):
            raise UsageError(f"--trials must be between 1 and {MAX_TRIALS:,}, and --confirm-seeds between 2 and 100.")
        self.folder = folder.absolute()
        self.trials = trials
        self.confirm_seeds = confirm_seeds
        self.runs = StudyRuns(loading.combine(layer), given)
        self.console = Console(given.output.quiet)
        self.given = self.runs.given
        self.config = plan_new(Request(self.given | {"collector.workers": self.runs.workers})).config
        self.space = read_space(space, self.config)
        self.given["env.id"] = self.config.env_id  # in full, so that best.yaml works from any folder
        self.lock = threading.Lock()

    def run(self) -> int:
        claim = RunFolder(self.folder)
        taken = [name for name in OUTPUTS if (self.folder / name).exists()]
        if taken and (claim.latest.exists() or not (self.folder / "study.db").exists()):
            raise UsageError(f"{self.folder} already holds {taken[0]}, which is no study's. Choose another --outdir.")
        with claim.locked(), catching_signals() as self.runs.signals, warnings.catch_warnings(action="ignore"):
            self._open_study()
            unfinished = self.study.get_trials(states=[TrialState.RUNNING])
            self.runs.each(self._run_trial, unfinished + [None] * (self.trials - len(self.study.trials)))
            done = self.study.get_trials(states=[TrialState.COMPLETE])
            signals = self.runs.signals
            finalists = [] if signals else confirm(self.runs, done, self.confirm_seeds, self.folder, self.console)
            if signals:
                self.console.say("Stopped. Repeat the command to go on.")
                return 128 + signals[0]
            if not any(finalist.scores for finalist in finalists):
                self.console.error(f"Every run failed. The first said: {launch.last_words(self.folder / 'trials/0')}")
                return 1
            self.console.say(
                write_report(self.study.trials, finalists, self.given, TaskId.of(self.config), self.folder)
            )
            return 0

    def _open_study(self) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # The path is kept out of the URL, which SQLAlchemy's releases unquote differently.
        connect = functools.partial(sqlite3.connect, self.folder / "study.db", check_same_thread=False)
        self.study = optuna.create_study(
            storage=optuna.storages.RDBStorage("sqlite:///study.db", {"creator": connect}),
            study_name="hogwild",
            direction="maximize",
            load_if_exists=True,
        )
        # Seeded by the trials so far, or a resumed study would repeat its first random ones.
        seed = derive_seed(self.runs.seed, Stream.TRIALS, len(self.study.trials)) % 2**32
        self.study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS, constant_liar=True)
        now = {key: repr(value) for key, value in self.given.items() if not key.startswith("output.")}
        now |= {"space": repr(self.space), CODE: self.config.facts.fingerprint or ""}
        before = loading.combine(self.study.user_attrs.get("request", now))
        before["space"] = re.sub(r"\w+\.\w+", lambda key: RENAMED.get(key[0], key[0]), before["space"])
        if same_code(before[CODE].removesuffix("None"), now[CODE]):
            before = before | {CODE: now[CODE]}
        if changed := sorted(key for key in now.keys() | before.keys() if now.get(key) != before.get(key)):
            raise UsageError(f"{self.folder} holds a study that differs in {changed[0]}. Choose another --outdir.")
        self.study.set_user_attr("request", now)

    def _ask(self) -> Any:
        """The first trial has the defaults."""
        trial = self.study.ask()
        space = self.space.items() if trial.number else ()
        trial.set_user_attr("settings", {key: item.suggest(trial, key, self.config.get(key)) for key, item in space})
        return trial

    def _run_trial(self, unfinished: FrozenTrial | None) -> None:
        with self.lock:
            if self.runs.signals:
                return
            trial = unfinished or self._ask()
        settings = trial.user_attrs.get("settings", {})
        folder = self.folder / f"trials/{trial.number}"
        self.runs.train(self.runs.layer(settings, 0, trial.number), folder)
        if self.runs.signals:
            return
        result = RunFolder(folder).read_summary()
        RunFolder(folder).discard_replay()
        with self.lock:
            if result and not result.exit_code and result.score is not None:
                self.study.tell(trial.number, result.score)
                outcome = result.score_words
            else:
                self.study.tell(trial.number, state=TrialState.FAIL)
                outcome = f"failed: {launch.last_words(folder)}"
            self.console.say(f"Trial {trial.number}: {outcome} with {Finalist.words(settings)}")
