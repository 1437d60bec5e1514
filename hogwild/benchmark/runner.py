"""Trains each algorithm and seed in a process of its own, and remembers how far it has got."""

import dataclasses
import hashlib
import json
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hogwild.benchmark.comparison import write_comparison
from hogwild.benchmark.external import ExternalTrainer
from hogwild.benchmark.logs import Run, RunLog
from hogwild.benchmark.report import Row, write_report
from hogwild.benchmark.variants import Variants, definition, read_variants
from hogwild.config import loading
from hogwild.config.algorithms import FOR_ANY_TASK
from hogwild.config.derived import GIVEN, given_keys
from hogwild.config.preset_matching import packaged
from hogwild.config.schema import ALGORITHMS, Config, Layer
from hogwild.envs.checks.fingerprint import same_code
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError, refusing, suggestion
from hogwild.paths import safe_name, user_path
from hogwild.reporting.console import Console
from hogwild.runtime import launch
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.runtime.planning.settings import check_given, shared_by_algorithms
from hogwild.runtime.signals import catching_signals
from hogwild.storage.run_folder import RunFolder
from hogwild.trainer import with_own_algorithm
from hogwild.utils import json_bytes, write_json

VERSION = 2
DEFAULT_SETTINGS = {"collector.total_frames": 100_000, "eval.episodes": 5}
DEFAULT_SEEDS = range(1, 4)
CHECKPOINTS = 10
LEAST_INTERVAL = 5000
# What a policy is shown. Every algorithm gets the same, whatever its own presets would choose.
PREPROCESSING = tuple(
    f"env.{key}" for key in ("backend", "frame_skip", "frame_stack", "grayscale", "resize", "keep_obs")
)
OURS_TO_SET = {"algo": "--algos, or algo= in each --variant", "seed": "--seeds", "run_dir": "--outdir"}


def folder_name(name: str) -> str:
    """Names that had to be changed get a hash, so that a/b and a|b stay apart."""
    safe = safe_name(name)
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


class Benchmark:
    """One comparison, kept in `outdir`. `config` holds training settings for all of our algorithms.

    `variants` are further settings by name.
    Left out, `algos`, `variants`, `seeds` and the settings are those that `outdir` already holds, or else the defaults.
    """

    def __init__(
        self,
        env: str | None = None,
        *,
        outdir: str | os.PathLike[str],
        algos: Sequence[str] | None = None,
        variants: Variants | None = None,
        seeds: Sequence[int] | None = None,
        timesteps: int | None = None,
        eval_episodes: int | None = None,
        trainers: Sequence[ExternalTrainer] = (),
        config: Mapping[str, Any] | None = None,
    ) -> None:
        given = {"env.id": env, "collector.total_frames": timesteps, "eval.episodes": eval_episodes}
        layer = loading.read_tree(config or {})
        if GIVEN in layer:  # a run's own config, of which each algorithm derives the rest for itself
            layer = {key: layer[key] for key in given_keys(layer) if key not in OURS_TO_SET}
        layer |= {key: value for key, value in given.items() if value is not None}
        for key in OURS_TO_SET.keys() & layer.keys():
            raise UsageError(f"A benchmark sets {key} itself. Use {OURS_TO_SET[key]}.")
        self.layer = loading.expanded(layer)
        self.outdir = user_path(outdir)
        self.variants = read_variants(variants or {})
        self.names = [*(algos or ()), *self.variants]
        self.definitions: dict[str, dict[str, Any]] = {}
        """Of each variant, as its runs were made."""
        self.seeds = seeds
        self.trainers = {trainer.name: trainer for trainer in trainers}
        self.manifest = self.outdir / "benchmark.json"
        self.inherited = self.manifest
        """Where a task that is added to a study finds the study's settings."""
        self.console = Console(bool(layer.get("output.quiet")))
        self.runs: list[Run] = []
        self.threshold: float | None = None
        self.exit_code = 0

    def run(self, skip_train: bool = False) -> list[Row]:
        """Train what is left, write the report and return its rows. `exit_code` is then 1 if a run failed."""
        self.prepare(skip_train)
        rows = self.train_and_report(skip_train)
        if rows:
            self.console.say(f"\n{write_comparison({self.title: self.results()}, self.outdir)}")
        return rows

    @property
    def title(self) -> str:
        return TaskId.of(loading.build(self.layer)).title

    def prepare(self, skip_train: bool) -> None:
        """Works out which runs are wanted, and refuses bad input. It writes nothing."""
        self._recall(skip_train)
        self.chosen = self._choose(skip_train)
        self.outdated: list[Run] = []
        if not skip_train:
            for run in self.runs:
                if run.status == "finished" and not self._folder(run).exists():
                    run.status = "pending"
            self._check_settings()
        self.results()

    def train_and_report(self, skip_train: bool) -> list[Row]:
        """Returns no rows if it was stopped."""
        with RunFolder(self.outdir).locked():
            if not skip_train:
                with catching_signals() as signals:
                    self._train([run for run in self.chosen if run.status != "finished"], signals)
                if signals:
                    self.exit_code = 128 + signals[0]
                    self.console.say("Stopped. Repeat the command to go on from here.")
                    return []
            self.exit_code = int(any(run.status == "failed" for run in self.chosen))
            return write_report(self.results(), loading.build(self.layer), self.threshold, self.outdir, self.console)

    def _recall(self, skip_train: bool) -> None:
        if not self.inherited.exists():
            if skip_train:
                raise UsageError(f"There is nothing to replot: {self.manifest} is missing.")
            self.layer = DEFAULT_SETTINGS | self.layer
            return
        with refusing(f"Cannot read {self.inherited}"):
            saved = json.loads(self.inherited.read_bytes())
            if saved["version"] > VERSION:
                raise ValueError("a newer hogwild wrote it")
            self.runs = [Run(**run) for run in saved["runs"]]
            self.threshold = saved["threshold"]
            self.definitions = saved.get("variants", {})
            self.variants = {name: item["settings"] for name, item in self.definitions.items()} | self.variants
            if self.inherited != self.manifest:
                self.runs = [Run(run.name, run.seed, tags=run.tags) for run in self.runs]
                saved["settings"]["env.id"] = self.layer["env.id"]
            earlier = loading.build(saved["settings"])
            wanted = loading.build(saved["settings"], self.layer)
        for key in self.layer:
            if earlier.get(key) != wanted.get(key) and not key.startswith(("output.", "cluster.")):
                raise UsageError(f"The runs in {self.outdir} have {key}={earlier.get(key)}. Choose another --outdir.")
        self.layer = loading.combine(saved["settings"]) | self.layer

    def _choose(self, skip_train: bool) -> list[Run]:
        earlier = list(dict.fromkeys(run.name for run in self.runs))
        known = list(dict.fromkeys([*ALGORITHMS, *self.trainers, *self.variants, *earlier]))
        names = self.names or [*(earlier or FOR_ANY_TASK), *self.trainers]
        for name in self.variants.keys() & {*self.trainers, *(run.name for run in self.runs if not run.ours)}:
            raise UsageError(f"{name} is an external trainer, so a variant needs another name.")
        names = [name if name in known else loading.spelling(name) for name in names]
        for name in set(names) - set(known):
            raise UsageError(f"Unknown algorithm {name!r}.{suggestion(name, known)} Choose from {', '.join(known)}.")
        seeds = self.seeds or list(dict.fromkeys(run.seed for run in self.runs)) or DEFAULT_SEEDS
        chosen = []
        for name in dict.fromkeys(names):
            for seed in dict.fromkeys(loading.build({"seed": seed}).seed for seed in seeds):
                run = next((run for run in self.runs if (run.name, run.seed) == (name, seed)), None)
                if run is None and skip_train and self.names and name not in earlier:
                    raise UsageError(f"{self.outdir} has no runs of {name}. Leave out --skip-train to train it.")
                if run is None:
                    self.runs.append(run := Run(name, seed))
                if name in self.trainers:
                    run.tags = self.trainers[name].tags
                elif not run.ours and run.status != "finished" and not skip_train:
                    raise UsageError(f"{name} is an external trainer with runs left. Pass its --trainers file again.")
                chosen.append(run)
        return chosen

    def _settings(self, run: Run) -> Layer:
        config = loading.build(self.layer)
        common = loading.build().as_layer()
        for algo in ALGORITHMS:
            common |= packaged(algo, config.env_id, False)
        evaluation = {
            "eval.interval_frames": max((config.collector.total_frames or 0) // CHECKPOINTS, LEAST_INTERVAL),
            "eval.screen_episodes": config.eval.episodes,
            "eval.record_actions": True,
            "output.record_seconds": 0.5,
        }
        layer = {key: common[key] for key in PREPROCESSING} | evaluation | self.layer
        own = {"algo": run.name if run.ours and run.name in ALGORITHMS else ALGORITHMS[0], "seed": run.seed}
        return shared_by_algorithms(loading.override(layer | own, self.variants.get(run.name, {})))

    def _check_settings(self) -> None:
        """Refuses a bad variant, and what would fail for every algorithm alike, such as an unknown environment."""
        problems = []
        planned: dict[str, Config] = {}
        """By variant. Plain algorithms all run the same code, and so need only one plan."""
        for run in {run.name: run for run in self.chosen}.values():
            kind = run.name * (run.name in self.variants)
            if kind in planned:
                continue
            try:
                layer = self._settings(run) | {"cluster.address": None}
                planned[kind] = config = plan_new(with_own_algorithm(Request(layer))).config
                for warning in check_given(config, self.variants.get(run.name, {})):
                    self.console.warn(f"In the variant {run.name}: {warning}")
            except UsageError as error:
                if kind:
                    raise UsageError(f"In the variant {run.name}: {error}") from None
                problems.append(error)
        if not planned:
            raise problems[0]
        for kind, config in planned.items():
            self.threshold = config.eval.solved_reward
            runs = [run for run in self.runs if run.ours and run.name * (run.name in self.variants) == kind]
            if kind:
                self._define(kind, definition(self.variants[kind], config), runs)
            for earlier in (RunFolder(self._folder(run)).load_best() for run in runs if run not in self.outdated):
                if earlier and not same_code(earlier.config.facts.fingerprint, config.facts.fingerprint):
                    raise UsageError(
                        f"The code of {config.env_id} has changed since the runs in {self.outdir}, so new runs cannot "
                        "be compared with them. Choose another --outdir."
                    )

    def _define(self, name: str, wanted: dict[str, Any], runs: list[Run]) -> None:
        """A variant may change only while it has no finished run, as when a mistake in it is put right."""
        if self.definitions.get(name) != json.loads(json_bytes(wanted)):
            if any(run.status == "finished" for run in runs):
                raise UsageError(
                    f"The settings or the code of {name} have changed since its runs. Give it a new name, or delete "
                    f"{self._folder(runs[0]).parent}."
                )
            self.outdated += runs
        self.definitions[name] = wanted

    def _set_aside(self, run: Run) -> None:
        if (folder := self._folder(run)).exists():
            folder.rename(folder.with_name(f"{folder.name}.attempt-{time.time_ns()}"))

    def _folder(self, run: Run) -> Path:
        return self.outdir / "runs" / folder_name(run.name) / f"seed_{run.seed}"

    def save(self) -> None:
        while self.outdated:
            self._set_aside(self.outdated.pop())
        runs = [dataclasses.asdict(run) for run in self.runs]
        layer = {key: value for key, value in self.layer.items() if not key.startswith("cluster.")}
        data = {"version": VERSION, "settings": layer, "threshold": self.threshold, "runs": runs}
        data["variants"] = self.definitions
        write_json(self.manifest, data)

    def _train(self, runs: list[Run], signals: list[int]) -> None:
        self.save()
        if address := self.layer.get("cluster.address"):
            from hogwild.cluster.spread import spread

            ours = [run for run in runs if run.ours]
            for index, code in spread(address, [(self._settings(run), self._folder(run)) for run in ours], signals):
                self._conclude(ours[index], code)
            runs = [run for run in runs if run not in ours]
        for number, run in enumerate(runs, 1):
            if signals:
                return
            self.console.say(f"Training {run.name}, seed {run.seed}, on {self.title} ({number} of {len(runs)})")
            command = self._command(run)
            run.started = time.time()
            code = launch.run_command(command, self._folder(run), lambda: signals)
            run.seconds = time.time() - run.started
            if not signals:
                self._conclude(run, code)

    def _command(self, run: Run) -> list[str]:
        folder = self._folder(run)
        layer = self._settings(run)
        if run.ours:
            return launch.training_command(layer, folder)
        # An external trainer cannot be resumed. Its earlier attempt is kept, but out of the way.
        self._set_aside(run)
        folder.mkdir(parents=True)
        config = loading.build(layer)
        values = {"env": config.env_id, "timesteps": config.collector.total_frames, "seed": run.seed}
        # Unlike our own, such a trainer need not evaluate at its end.
        interval = min(filter(None, (config.eval.interval_frames, config.collector.total_frames)), default=None)
        evaluation = {"eval_episodes": config.eval.episodes, "eval_interval": interval}
        return self.trainers[run.name].arguments({**values, **evaluation, "run_dir": folder.absolute()})

    def _conclude(self, run: Run, code: int) -> None:
        run.status = "finished"
        run.error = None
        try:
            if code:
                raise UsageError(f"Exit status {code}: {launch.last_words(self._folder(run))}")
            run.read(self._folder(run))
            RunFolder(self._folder(run)).discard_replay()
        except UsageError as error:
            run.status = "failed"
            run.error = str(error)
            self.console.warn(f"{run.name}, seed {run.seed} failed. {run.error}")
        self.save()

    def results(self) -> list[tuple[Run, RunLog | None]]:
        results = []
        for run in self.chosen:
            try:
                results.append((run, run.read(self._folder(run)) if run.status == "finished" else None))
            except UsageError as error:
                remedy = f"Earlier results are kept. To train it again, delete {self._folder(run)}."
                raise UsageError(f"{error}\n{remedy}") from None
        return results
