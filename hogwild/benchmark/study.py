"""A benchmark of several tasks: one folder for each, and one comparison of them all."""

import json
import os
from collections.abc import Sequence
from typing import Any

from hogwild.benchmark.comparison import write_comparison
from hogwild.benchmark.runner import VERSION, Benchmark, folder_name
from hogwild.errors import UsageError, refusing
from hogwild.paths import env_file_name, user_path
from hogwild.storage.run_folder import RunFolder
from hogwild.utils import write_json

MANIFEST = "study.json"


class Study:
    """`options` are those of `Benchmark`. The tasks that `outdir` already holds are kept, unless `envs` names some."""

    def __init__(self, envs: Sequence[str] = (), *, outdir: str | os.PathLike[str], **options: Any) -> None:
        self.outdir = user_path(outdir)
        self.manifest = self.outdir / MANIFEST
        if (self.outdir / "benchmark.json").exists():
            raise UsageError(f"{self.outdir} holds a benchmark of one --env. Choose another --outdir for --envs.")
        self.earlier: dict[str, str] = {}
        """By folder, its task."""
        if self.manifest.exists():
            with refusing(f"Cannot read {self.manifest}"):
                self.earlier = dict(json.loads(self.manifest.read_bytes())["tasks"])
        self.tasks = {folder_name(env_file_name(env)): env for env in envs} or self.earlier
        if len(self.tasks) < len(set(envs)):
            raise UsageError("Two of these environments have one name. Rename one of the classes.")
        self.benchmarks = [Benchmark(env, outdir=self.outdir / name, **options) for name, env in self.tasks.items()]
        if not self.benchmarks:
            raise UsageError("Name the tasks with --envs.")

    def run(self, skip_train: bool = False) -> int:
        """Returns the exit status."""
        for benchmark in self.benchmarks:  # so that bad input is refused before anything is trained
            if self.earlier and not benchmark.manifest.exists():
                benchmark.inherited = self.outdir / next(iter(self.earlier)) / benchmark.manifest.name
            benchmark.prepare(skip_train)
        with RunFolder(self.outdir).locked():
            if not skip_train:
                for benchmark in self.benchmarks:
                    benchmark.save()
                write_json(self.manifest, {"version": VERSION, "tasks": self.earlier | self.tasks})
            for benchmark in self.benchmarks:
                if not benchmark.train_and_report(skip_train):
                    return benchmark.exit_code
            results = {benchmark.title: benchmark.results() for benchmark in self.benchmarks}
            self.benchmarks[0].console.say(f"\n{write_comparison(results, self.outdir)}")
        return max(benchmark.exit_code for benchmark in self.benchmarks)
