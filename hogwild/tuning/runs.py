"""Trains a study's runs, side by side here or on a cluster."""

import contextlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hogwild.cluster.connection import connected, machines
from hogwild.cluster.spread import spread
from hogwild.config.schema import Config, Layer
from hogwild.machine import usable_cores
from hogwild.runtime import launch
from hogwild.runtime.planning.workers import TUNED_WORKERS
from hogwild.seeds import Stream, derive_seed

OWN_KEYS = ("seed", "run_dir", "cluster.address", "output.log_dir", "output.save_model_dir")


class StudyRuns:
    def __init__(self, layer: Layer, given: Config) -> None:
        self.seed = given.seed
        self.address = given.cluster.address
        self.given = {key: value for key, value in layer.items() if key not in OWN_KEYS}
        """The user's settings that every run shares."""
        self.workers = given.collector.workers or min(TUNED_WORKERS, usable_cores())
        self.signals: list[int] = []

    def layer(self, settings: Layer, *route: int) -> Layer:
        seed = derive_seed(self.seed, Stream.TRIALS, *route) % 2**31
        return (
            self.given | {"collector.workers": self.workers, "output.record_seconds": 1.0} | settings | {"seed": seed}
        )

    def train(self, layer: Layer, folder: Path) -> None:
        if self.address:
            list(spread(self.address, [(layer, folder)], self.signals))
        elif not self.signals:
            launch.run_command(launch.training_command(layer, folder), folder, lambda: self.signals)

    def each(self, function: Callable[[Any], None], items: Iterable[Any]) -> None:
        """Side by side, as far as there are cores for the runs that the function trains."""
        with connected(self.address) if self.address else contextlib.nullcontext():
            cores = [machine.cpus for machine in machines()] if self.address else [usable_cores()]
            room = sum(count // self.workers for count in cores)
            with ThreadPoolExecutor(max(room, 1)) as pool:
                list(pool.map(function, items))
