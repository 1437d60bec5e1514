"""Ways to drive the product: as a user does, and part by part inside the test's own process."""

import contextlib
import dataclasses
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from hogwild import block, train, trainer
from hogwild.algorithms import BUILT_IN
from hogwild.algorithms.collector import Experience
from hogwild.config import loading
from hogwild.config.algorithms import REGISTRY
from hogwild.environment import scoring_envs
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.shared.job import Job
from hogwild.shared.layout import run_layout
from hogwild.shared.restoring import restore
from hogwild.shared.state import SharedState
from hogwild.shared.worker import Worker
from hogwild.storage import checkpoint
from hogwild.test import Evaluator

TESTS = Path(__file__).parent
ROOT = TESTS.parent
FIXTURES = TESTS / "fixtures"
HOGWILD = (sys.executable, "-m", "hogwild")


def slow(*values):
    """One case of a parametrised test, left out of the quick suite."""
    return pytest.param(*values, marks=pytest.mark.slow)


def awkward(name):
    return f"{TESTS / 'awkward.py'}:{name}"


def simulator(name):
    return f"{TESTS / 'simulators.py'}:{name}"


def problem(name):
    return f"{TESTS / 'problems.py'}:{name}"


def pitfall(name):
    return f"{TESTS / 'pitfalls.py'}:{name}"


def plant(name):
    return f"{TESTS / 'plants.py'}:{name}"


def trap(name):
    return f"{TESTS / 'traps.py'}:{name}"


def verdict(name):
    return f"{TESTS / 'verdicts.py'}:{name}"


def habit(name):
    return f"{TESTS / 'habits.py'}:{name}"


def custom(name):
    return f"{TESTS / 'more_envs.py'}:{name}"


def hogwild(*words, prefix=(), timeout=240, **options):
    command = [*prefix, *HOGWILD, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False, **options)


def loopback_only():
    """A command prefix for a network namespace with nothing but loopback. Ray and W&B only ever start inside one."""
    prefix = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-")
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], check=False).returncode:
        assert not (os.environ.get("CI") and sys.platform == "linux"), "CI must be able to make a network namespace"
        pytest.skip("needs unshare, ip and the right to make a network namespace")
    return prefix


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return value


def summary(folder="run"):
    return json.loads(Path(folder, "summary.json").read_text())


def records(folder="run"):
    path = Path(folder, "metrics.jsonl")
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def same(first, second):
    """Exact equality of nested data that holds tensors."""
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    return torch.equal(first, second) if isinstance(first, torch.Tensor) else first == second


class LiveRun:
    """A training command in a process group of its own, writing to ./run."""

    def __init__(self, *words, prefix=()):
        self.log = Path(f"output-{time.monotonic_ns()}.txt")
        command = [*prefix, *HOGWILD, "--run-dir", "run", "output.record_seconds=0.1", *map(str, words)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        self.seen = set()

    @property
    def output(self):
        return self.log.read_text()

    def child(self, title):
        for child in psutil.Process(self.process.pid).children(recursive=True):
            self.seen.add(child)
            with contextlib.suppress(psutil.Error):
                if " ".join(child.cmdline()).strip() == title:
                    return child
        return None

    def steps(self):
        assert self.process.poll() is None, self.output
        self.child("")
        return max((record["steps"] for record in records()), default=0)

    def wait_for_progress(self):
        before = self.steps()
        wait_for(lambda: self.steps() > before + 2000)

    def finish(self, seconds=60):
        """The exit status, once nothing of the run is left."""
        code = self.process.wait(seconds)
        wait_for(lambda: not any(map(running, self.seen)), 5)
        return code

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, 9)
        self.process.wait()


class Bench:
    """The real worker, in this process, so that a test can take its loop one call at a time."""

    def __init__(self, env=None, settings=None, start=None, plan=None):
        self.plan = plan or plan_new(Request({"env.id": env, "collector.workers": 1} | (settings or {})))
        self.config, specs = self.plan.config, self.plan.start.specs
        memory = block.allocate(run_layout(specs, self.config))
        self.shared = SharedState(memory, specs, self.config)
        os.close(memory)
        restore(self.shared, start or self.plan.start)
        self.shared.cells.warm[:] = True
        self.messages = []
        # A replacement, since a first worker begins by trying its environments out.
        self.job = Job(self.config, self.plan.source, specs, Path("best.dat"), Path("log"), -1, life=1)
        self.worker = Worker(self.job, self.shared, self.messages.append, contextlib.ExitStack())
        self.experience = Experience()
        self.store, self.algorithms, self.envs = self.worker.store, self.worker.algorithms, self.worker.collector.envs

    def collect(self):
        statistics = self.store.pull(lambda: None)
        self.experience = train.collect(self.worker, statistics, train.current_controls(self.worker))
        rollouts = self.store.exchange(self.experience)
        self.shared.merge_statistics()  # as the evaluator would
        return rollouts

    def learn(self, rollouts, progress=0.0):
        self.shared.cells.saved_progress = progress
        self.worker.sums = {}
        train.learn(self.worker, rollouts, self.experience, train.current_controls(self.worker))
        return {name.removeprefix("train/"): total / count for name, (total, count) in self.worker.sums.items()}

    def warm_up(self):
        """Random steps, which only start the statistics."""
        statistics = self.store.pull(lambda: None)
        self.store.exchange(self.worker.warm_up(self.worker.collector, statistics, self.controls()))
        self.shared.merge_statistics()

    def controls(self):
        return train.current_controls(self.worker)

    def extension(self, name):
        return next(item for item in self.worker.extensions if item.name == name)

    def evaluator(self):
        """The real one, which writes ./best.dat."""
        source = Request({}, objects={"env.id": [self.plan.source.factory]}).bind(self.config)
        job = dataclasses.replace(self.job, index=self.config.ranks, life=0, source=source)
        return Evaluator(job, self.shared, self.messages.append)


RAW = {"training.adapt": False} | {
    "env.normalize_obs": False,
    "env.normalize_reward": False,
    "collector.num_envs": 1,
    "collector.num_steps": 7,
}


def collect(env, settings):
    bench = Bench(env, RAW | settings)
    return bench, bench.collect()["default"]


CLASSIC = FIXTURES / "classic/trained_models/BipedalWalker-v3.dat"
CARTPOLE = FIXTURES / "version1/best.dat"


def saved(env, settings=None):
    if REGISTRY[(settings or {}).get("algo", "a3c")].replay:  # which needs two processes
        assert not trainer.execute(
            Request({"env.id": env, "run_dir": "run", "collector.total_frames": 700} | settings), False
        ).error
        return Path("run/latest.dat")
    bench = Bench(env, {"agent.lr": 0.01} | (settings or {}))
    for _ in range(3):
        bench.learn(bench.collect())
    checkpoint.save(bench.shared.snapshot(), Path("model.dat"))
    return Path("model.dat")


def opened(env, settings=None, copies=1):
    """The environments that give scores. `env` is an id or a function."""
    config = loading.build({"env.id": "<factory>:make" if callable(env) else env} | (settings or {}))
    source = Request({}, objects={"env.id": [env]}).bind(config)
    return scoring_envs(source, config, copies, source.extensions)


def add_step(buffer, *row):
    """One transition, in a replay buffer's first slot."""
    buffer.add_rows(*(np.array([value]) for value in (0, *row)))


def evaluate(cli, *words):
    code, output, error = cli("eval", *words, "--json")
    assert code == 0, error
    return json.loads(output)


def built_in(replica, shared):
    """The run's algorithm, outside any worker."""
    config, master = shared.config, replica.master
    algorithm = BUILT_IN[config.algorithm.learner](replica.engine, replica.optimizer, master.learner, config)
    algorithm.controls, algorithm.master = shared.controls(), master
    return algorithm
