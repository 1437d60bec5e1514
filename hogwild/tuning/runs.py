"""Trains a study's runs, side by side here or on a cluster."""

import itertools
import queue
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hogwild.config.schema import Config, Layer
from hogwild.config.worker_scaling import TUNED_WORKERS
from hogwild.machine import usable_cores
from hogwild.runtime import launch
from hogwild.seeds import Stream, derive_seed

OWN_KEYS = ("seed", "run_dir", "cluster.address", "output.log_dir", "output.save_model_dir")


class StudyRuns:
    def __init__(self, layer: Layer, given: Config) -> None:
        self.seed, self.address = given.seed, given.cluster.address
        self.given = {key: value for key, value in layer.items() if key not in OWN_KEYS}
        """The user's settings that every run shares."""
        self.workers = given.collector.workers or min(TUNED_WORKERS, usable_cores())
        self.signals: list[int] = []
        self.gpus = queue.SimpleQueue[int]()
        """Each once for every run that it may hold."""
        for gpu in itertools.islice(itertools.cycle(given.training.gpu_ids), max(usable_cores() // self.workers, 1)):
            self.gpus.put(gpu)

    def layer(self, settings: Layer, *route: int) -> Layer:
        seed = derive_seed(self.seed, Stream.TRIALS, *route) % 2**31
        return (
            self.given | {"collector.workers": self.workers, "output.record_seconds": 1.0} | settings | {"seed": seed}
        )

    def train(self, runs: list[tuple[Layer, Path]], hopeless: Callable[[], bool] = lambda: False) -> None:
        if self.address:
            from hogwild.cluster.spread import spread

            list(spread(self.address, runs, self.signals))
            return

        def train_one(run: tuple[Layer, Path]) -> None:
            layer, folder = run
            gpu = self.gpus.get()
            if not self.signals:
                command = launch.training_command(layer | {"training.gpu_ids": [gpu]}, folder)
                launch.run_command(command, folder, lambda: self.signals or hopeless())
            self.gpus.put(gpu)

        with ThreadPoolExecutor(self.side_by_side()) as pool:
            list(pool.map(train_one, runs))

    def side_by_side(self) -> int:
        if not self.address:
            return max(usable_cores() // self.workers, 1)
        from hogwild.cluster.connection import connected, machines

        with connected(self.address):
            return max(sum(machine.cpus // self.workers for machine in machines()), 1)
