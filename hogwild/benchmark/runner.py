"""Trains each algorithm and seed in a process of its own, and remembers how far it has got."""

import dataclasses
import hashlib
import json
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hogwild.benchmark.external import ExternalTrainer
from hogwild.benchmark.logs import Run, RunLog
from hogwild.benchmark.report import Row, write_report
from hogwild.config import loading
from hogwild.config.algorithms import FOR_ANY_TASK
from hogwild.config.derived import GIVEN, given_keys
from hogwild.config.preset_matching import packaged
from hogwild.config.schema import ALGORITHMS, Layer
from hogwild.envs.checks.fingerprint import same_code
from hogwild.errors import UsageError, refusing, suggestion
from hogwild.paths import safe_name, user_path
from hogwild.reporting.console import Console
from hogwild.runtime import launch
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.runtime.planning.settings import shared_by_algorithms
from hogwild.runtime.signals import catching_signals
from hogwild.storage.run_folder import RunFolder
from hogwild.utils import write_json

VERSION = 1
DEFAULT_SETTINGS = {"collector.total_frames": 100_000, "eval.episodes": 5}
DEFAULT_SEEDS = range(1, 4)
CHECKPOINTS = 10
LEAST_INTERVAL = 5000
# What a policy is shown. Every algorithm gets the same, whatever its own presets would choose.
PREPROCESSING = tuple(
    f"env.{key}" for key in ("backend", "frame_skip", "frame_stack", "grayscale", "resize", "keep_obs")
)
OURS_TO_SET = {"algo": "--algos", "seed": "--seeds", "run_dir": "--outdir"}


def folder_name(name: str) -> str:
    """Names that had to be changed get a hash, so that a/b and a|b stay apart."""
    safe = safe_name(name)
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


class Benchmark:
    """One comparison, kept in `outdir`. `config` holds training settings for all of our algorithms.

    Left out, `algos`, `seeds` and the settings are those that `outdir` already holds, or else the defaults.
    """

    def __init__(
        self,
        env: str | None = None,
        *,
        outdir: str | os.PathLike[str],
        algos: Sequence[str] | None = None,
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
        self.algos = algos
        self.seeds = seeds
        self.trainers = {trainer.name: trainer for trainer in trainers}
        self.manifest = self.outdir / "benchmark.json"
        self.console = Console(bool(layer.get("output.quiet")))
        self.runs: list[Run] = []
        self.threshold: float | None = None
        self.exit_code = 0

    def run(self, skip_train: bool = False) -> list[Row]:
        """Train what is left, write the report and return its rows. `exit_code` is then 1 if a run failed."""
        self._recall(skip_train)
        chosen = self._choose(skip_train)
        if not skip_train:
            self._check_settings(chosen)
        with RunFolder(self.outdir).locked():
            for run in chosen:
                if run.status == "finished" and not skip_train and not self._folder(run).exists():
                    run.status = "pending"
            # Before anything is overwritten.
            self._results(chosen)
            if not skip_train:
                with catching_signals() as signals:
                    self._train([run for run in chosen if run.status != "finished"], signals)
                if signals:
                    self.exit_code = 128 + signals[0]
                    self.console.say("Stopped. Repeat the command to go on from here.")
                    return []
            self.exit_code = int(any(run.status == "failed" for run in chosen))
            return write_report(
                self._results(chosen), loading.build(self.layer), self.threshold, self.outdir, self.console
            )

    def _recall(self, skip_train: bool) -> None:
        if not self.manifest.exists():
            if skip_train:
                raise UsageError(f"There is nothing to replot: {self.manifest} is missing.")
            self.layer = DEFAULT_SETTINGS | self.layer
            return
        with refusing(f"Cannot read {self.manifest}"):
            saved = json.loads(self.manifest.read_bytes())
            if saved["version"] > VERSION:
                raise ValueError("a newer hogwild wrote it")
            self.runs = [Run(**run) for run in saved["runs"]]
            self.threshold = saved["threshold"]
            earlier = loading.build(saved["settings"])
            wanted = loading.build(saved["settings"], self.layer)
        for key in self.layer:
            if earlier.get(key) != wanted.get(key) and not key.startswith(("output.", "cluster.")):
                raise UsageError(f"The runs in {self.outdir} have {key}={earlier.get(key)}. Choose another --outdir.")
        self.layer = loading.combine(saved["settings"]) | self.layer

    def _choose(self, skip_train: bool) -> list[Run]:
        earlier = list(dict.fromkeys(run.name for run in self.runs))
        known = list(dict.fromkeys([*ALGORITHMS, *self.trainers, *earlier]))
        names = self.algos or list(dict.fromkeys([*(earlier or FOR_ANY_TASK), *self.trainers]))
        names = [name if name in known else loading.spelling(name) for name in names]
        for name in set(names) - set(known):
            raise UsageError(f"Unknown algorithm {name!r}.{suggestion(name, known)} Choose from {', '.join(known)}.")
        seeds = self.seeds or list(dict.fromkeys(run.seed for run in self.runs)) or DEFAULT_SEEDS
        chosen = []
        for name in dict.fromkeys(names):
            for seed in dict.fromkeys(loading.build({"seed": seed}).seed for seed in seeds):
                run = next((run for run in self.runs if (run.name, run.seed) == (name, seed)), None)
                if run is None and skip_train and self.algos and name not in earlier:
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
        own = {"algo": run.name if run.ours else ALGORITHMS[0], "seed": run.seed}
        return shared_by_algorithms(layer | own)

    def _check_settings(self, chosen: list[Run]) -> None:
        """Refuse at once what would fail for every algorithm alike, such as an unknown environment."""
        problems = []
        for run in {run.name: run for run in chosen}.values():
            try:
                config = plan_new(Request(self._settings(run) | {"cluster.address": None})).config
            except UsageError as error:
                problems.append(error)
                continue
            self.threshold = config.eval.solved_reward
            for earlier in (RunFolder(self._folder(run)).load_best() for run in self.runs if run.ours):
                if earlier and not same_code(earlier.config.facts.fingerprint, config.facts.fingerprint):
                    raise UsageError(
                        f"The code of {config.env_id} has changed since the runs in {self.outdir}, so new runs cannot "
                        "be compared with them. Choose another --outdir."
                    )
            return
        raise problems[0]

    def _folder(self, run: Run) -> Path:
        return self.outdir / "runs" / folder_name(run.name) / f"seed_{run.seed}"

    def _save(self) -> None:
        runs = [dataclasses.asdict(run) for run in self.runs]
        layer = {key: value for key, value in self.layer.items() if not key.startswith("cluster.")}
        data = {"version": VERSION, "settings": layer, "threshold": self.threshold, "runs": runs}
        write_json(self.manifest, data)

    def _train(self, runs: list[Run], signals: list[int]) -> None:
        self._save()
        if address := self.layer.get("cluster.address"):
            from hogwild.cluster.spread import spread

            ours = [run for run in runs if run.ours]
            for index, code in spread(address, [(self._settings(run), self._folder(run)) for run in ours], signals):
                self._conclude(ours[index], code)
            runs = [run for run in runs if run not in ours]
        for run in runs:
            if signals:
                return
            self.console.say(f"Training {run.name}, seed {run.seed}")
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
        if folder.exists():
            folder.rename(folder.with_name(f"{folder.name}.attempt-{time.time_ns()}"))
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
        self._save()

    def _results(self, chosen: list[Run]) -> list[tuple[Run, RunLog | None]]:
        results = []
        for run in chosen:
            try:
                results.append((run, run.read(self._folder(run)) if run.status == "finished" else None))
            except UsageError as error:
                remedy = f"Earlier results are kept. To train it again, delete {self._folder(run)}."
                raise UsageError(f"{error}\n{remedy}") from None
        return results
