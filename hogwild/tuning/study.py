"""Runs a study's trials, and then its finalists again."""

import contextlib
import itertools
import json
import math
import threading
import time
import urllib.parse
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from hogwild.config import loading
from hogwild.config.schema import Config, Layer
from hogwild.envs.fingerprint import same_code
from hogwild.envs.scenario import expand_scenario
from hogwild.envs.sources import EnvSource
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError
from hogwild.evaluation.episodes import play_episodes, score
from hogwild.player_util import PolicySet
from hogwild.reporting.console import Console
from hogwild.runtime import launch
from hogwild.runtime.check_process import CheckProcess
from hogwild.runtime.plan import Request, plan_new
from hogwild.runtime.preflight import opened_env
from hogwild.runtime.signals import catching_signals
from hogwild.storage.metrics import read_records
from hogwild.storage.run_folder import RunFolder
from hogwild.tuning.report import Finalist, seeds_to_decide, write_report
from hogwild.tuning.space import read_space
from hogwild.utils import Stream, derive_seed, format_cut, format_score, seed_globals, usable_cores, write_atomically

MAX_TRIALS, FINALISTS, CONFIRMATION_EPISODES, RANDOM_TRIALS = 10_000, 3, 30, 6
# A trial is pruned only in the second half of its budget, and only if three quarters of the others did better there.
STAGES, FIRST_PRUNED_STAGE, KEPT_PERCENTILE = 10, 5, 75.0
WORKERS = 2
OWN_KEYS = ("seed", "run_dir", "cluster.address", "output.log_dir", "output.save_model_dir")


OUTPUTS = ("best.dat", "best.yaml", "report.md", "summary.json", "latest.dat", "config.yaml")
CODE = "the environment's code"
SCORING_ATTEMPTS = 2


def _fresh_score(source: EnvSource, config: Config, folder: Path, attempt: int) -> float:
    """On episodes that played no part in choosing the run's best model."""
    model = RunFolder(folder).load_best()
    assert model
    model.config.agent.encoder_code = config.agent.encoder_code
    seed_globals(first := model.config.seed % 2**29 + attempt * CONFIRMATION_EPISODES)
    with opened_env(source, model.config) as env:
        return score(list(play_episodes(PolicySet(model), [env], range(first, first + CONFIRMATION_EPISODES)))).mean


class Tuner:
    def __init__(
        self, layer: Layer, folder: Path, trials: int, space: Path | None = None, confirm_seeds: int = 3
    ) -> None:
        given = loading.build(layer := expand_scenario(layer))
        if not (given.collector.total_frames or given.training.max_seconds):
            raise UsageError("tune needs a budget for each trial: --timesteps N or --max-seconds S.")
        if not (1 <= trials <= MAX_TRIALS and 2 <= confirm_seeds <= 100):
            raise UsageError(f"--trials must be between 1 and {MAX_TRIALS:,}, and --confirm-seeds between 2 and 100.")
        self.folder, self.trials, self.confirm_seeds = folder.absolute(), trials, confirm_seeds
        self.seed, self.address, self.console = given.seed, given.cluster.address, Console(given.output.quiet)
        self.given = {key: value for key, value in layer.items() if key not in OWN_KEYS}
        self.workers = given.collector.workers or min(WORKERS, usable_cores())
        self.plan = plan_new(Request(self.given | {"collector.workers": self.workers}))
        self.config, self.space = self.plan.config, read_space(space, self.plan.config)
        self.given["env.id"] = self.config.env_id  # in full, so that best.yaml works from any folder
        self.signals: list[int] = []
        self.lock = threading.Lock()
        self.scorer: CheckProcess | None = None

    def run(self) -> int:
        claim, taken = RunFolder(self.folder), [name for name in OUTPUTS if (self.folder / name).exists()]
        if taken and (claim.latest.exists() or not (self.folder / "study.db").exists()):
            raise UsageError(f"{self.folder} already holds {taken[0]}, which is no study's. Choose another --outdir.")
        claim.lock()
        try:
            with catching_signals() as self.signals, warnings.catch_warnings(action="ignore"):
                self._open_study()
                self._search()
                finalists = [] if self.signals else self._confirm()
            if self.signals:
                self.console.say("Stopped. Repeat the command to go on.")
                return 128 + self.signals[0]
            if not any(finalist.scores for finalist in finalists):
                self.console.error(f"Every run failed. The first said: {launch.last_words(self.folder / 'trials/0')}")
                return 1
            self.console.say(
                write_report(self.study.trials, finalists, self.given, TaskId.of(self.config), self.folder)
            )
            return 0
        finally:
            claim.unlock()

    def _open_study(self) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.study = optuna.create_study(
            storage=f"sqlite:///{urllib.parse.quote(str(self.folder / 'study.db'))}",
            study_name="hogwild",
            direction="maximize",
            load_if_exists=True,
            pruner=optuna.pruners.PercentilePruner(
                KEPT_PERCENTILE, n_startup_trials=4, n_warmup_steps=FIRST_PRUNED_STAGE
            ),
        )
        # Seeded by the trials so far, or a resumed study would repeat its first random ones.
        seed = derive_seed(self.seed, Stream.TRIALS, len(self.study.trials)) % 2**32
        self.study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS, constant_liar=True)
        now = {key: repr(value) for key, value in self.given.items() if not key.startswith("output.")}
        now |= {"space": repr(self.space), CODE: self.config.env.fingerprint or ""}
        before = self.study.user_attrs.get("request", now)
        if same_code(before[CODE].removesuffix("None"), now[CODE]):
            before = before | {CODE: now[CODE]}
        if changed := sorted(key for key in now.keys() | before.keys() if now.get(key) != before.get(key)):
            raise UsageError(f"{self.folder} holds a study that differs in {changed[0]}. Choose another --outdir.")
        self.study.set_user_attr("request", now)
        if not self.study.trials:
            defaults = {item.name(key): item.stored(self.config.get(key)) for key, item in self.space.items()}
            self.study.enqueue_trial({name: value for name, value in defaults.items() if value is not None})

    def _ask(self) -> Any:
        trial, settings = self.study.ask(), {}
        for key, item in self.space.items():
            usable = item.stored(default := self.config.get(key)) is not None
            if trial.number or usable:
                settings[key] = (item.with_default(default, not trial.number) if usable else item).suggest(trial, key)
        trial.set_user_attr("settings", settings if trial.number else {})
        return trial

    def _layer(self, settings: Layer, *route: int) -> Layer:
        seed = derive_seed(self.seed, Stream.TRIALS, *route) % 2**31
        return (
            self.given | {"collector.workers": self.workers, "output.record_seconds": 1.0} | settings | {"seed": seed}
        )

    def _train(self, runs: list[tuple[Layer, Path]], hopeless: Callable[[], bool] = lambda: False) -> None:
        if self.address:
            from hogwild.cluster.spread import spread

            list(spread(self.address, runs, self.signals))
            return

        def train(run: tuple[Layer, Path]) -> None:
            if not self.signals:
                launch.run_command(launch.training_command(*run), run[1], lambda: self.signals or hopeless())

        with ThreadPoolExecutor(self._side_by_side()) as pool:
            list(pool.map(train, runs))

    def _side_by_side(self) -> int:
        if not self.address:
            return max(usable_cores() // self.workers, 1)
        from hogwild.cluster.connection import connected, machines

        with connected(self.address):
            return max(sum(machine.cpus // self.workers for machine in machines()), 1)

    def _watch(self, trial: Any, folder: Path) -> Callable[[], bool]:
        """Reports a trial's training return at each tenth of its budget, and says whether to prune it."""
        frames, seconds = self.config.collector.total_frames or math.inf, self.config.training.max_seconds or math.inf
        stage, due, pruned = 0, 0.0, False

        def hopeless() -> bool:
            nonlocal stage, due, pruned
            if time.monotonic() < due or not (folder / "metrics.jsonl").exists() or isinstance(trial, FrozenTrial):
                return pruned
            due = time.monotonic() + 1
            for record in read_records(folder / "metrics.jsonl"):
                reached = int(STAGES * max(record["steps"] / frames, record["seconds"] / seconds))
                if "train/reward_mean" in record and stage < reached < STAGES - 1:
                    with self.lock:
                        trial.report(record["train/reward_mean"], stage := reached)
                        pruned = trial.number > 0 and trial.should_prune()
            return pruned

        return hopeless

    def _next(self, unfinished: list[FrozenTrial]) -> Any:
        with self.lock:
            begun = sum(trial.state != TrialState.WAITING for trial in self.study.trials)
            return (
                None
                if self.signals
                else unfinished.pop()
                if unfinished
                else self._ask()
                if begun < self.trials
                else None
            )

    def _run_trials(self, trials: list[Any]) -> None:
        runs = [
            (self._layer(t.user_attrs.get("settings", {}), 0, t.number), self.folder / f"trials/{t.number}")
            for t in trials
        ]
        self._train(runs, self._watch(trials[0], runs[0][1]))
        for trial, (_, folder) in zip(trials, runs, strict=True) if not self.signals else ():
            result = RunFolder(folder).read_summary()
            RunFolder(folder).discard_replay()
            with self.lock:
                if result and result.status == "interrupted":
                    self.study.tell(trial.number, state=TrialState.PRUNED)
                    outcome = f"pruned after {result.steps:,} steps"
                elif result and result.status != "failed" and result.best_reward is not None:
                    final = result.final or {"mean_reward": result.best_reward, "capped_episodes": result.best_capped}
                    self.study.tell(trial.number, final["mean_reward"])
                    outcome = format_score(final["mean_reward"]) + format_cut(final["capped_episodes"])
                else:
                    self.study.tell(trial.number, state=TrialState.FAIL)
                    outcome = f"failed: {launch.last_words(folder)}"
                self.console.say(
                    f"Trial {trial.number}: {outcome} with {Finalist.words(trial.user_attrs.get('settings', {}))}"
                )

    def _search(self) -> None:
        unfinished, count = list(self.study.get_trials(states=[TrialState.RUNNING])), self._side_by_side()

        def work(batch: int) -> None:
            while trials := [trial for _ in range(batch) if (trial := self._next(unfinished))]:
                self._run_trials(trials)

        if self.address:
            return work(count)
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(work, [1] * count))

    def _score(self, folder: Path, apart: contextlib.ExitStack) -> float | None:
        """None if the run did not reach its end, or its model could not be played."""
        run, path = RunFolder(folder), folder / "fresh_score.json"
        summary = run.read_summary()
        if not (summary and run.load_best()) or summary.exit_code:
            return None
        run.discard_replay()
        for attempt in range(SCORING_ATTEMPTS):
            if self.signals or path.exists():
                break
            try:
                self.scorer = self.scorer or apart.enter_context(CheckProcess(self.config.env_id))
                patience = CONFIRMATION_EPISODES * (self.config.collector.step_timeout + summary.seconds)
                mean = self.scorer(_fresh_score, self.plan.source, self.config, folder, attempt, seconds=patience)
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
                self._layer(item.settings, 1, item.number, seed),
            )
            for item in finalists
            for seed in range(seeds)
        }
        self._train(
            [(layer, folder) for folder, (_, layer) in runs.items() if not (folder / "fresh_score.json").exists()]
        )
        with contextlib.ExitStack() as apart:
            self.scorer = None
            for folder, (item, _) in runs.items():
                if (found := self._score(folder, apart)) is not None:
                    item.scores[folder] = found
        for item in finalists:
            item.missing = seeds - len(item.scores)

    def _confirm(self) -> list[Finalist]:
        """The best trial is mostly the luckiest, so only fresh runs count."""
        done = [trial for trial in self.study.get_trials(states=[TrialState.COMPLETE]) if trial.number]
        best = sorted(done, key=lambda trial: -(trial.value or 0))[:FINALISTS]
        finalists = [Finalist(0, {}), *(Finalist(trial.number, trial.user_attrs["settings"]) for trial in best)]
        self.console.say(
            f"Training the defaults and the best {len(best)} again, on {self.confirm_seeds} fresh seeds each."
        )
        self._train_afresh(finalists, self.confirm_seeds)
        defaults, *challengers = finalists
        needed = [seeds_to_decide(item.values, defaults.values, len(challengers)) for item in challengers]
        if (seeds := max(needed, default=0)) > self.confirm_seeds and not (defaults.missing or self.signals):
            self.console.say(f"So few scores cannot tell a lead from luck. Going on to {seeds} seeds.")
            self._train_afresh([defaults, *itertools.compress(challengers, needed)], seeds)
        return finalists
