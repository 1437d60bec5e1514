"""Programs written against the first release keep working."""

import importlib
import inspect
import operator
import subprocess
import sys

import numpy as np
import pytest
from helpers import FIXTURES, Bench

from hogwild import moved
from hogwild.utils import Stream

RELEASED = {module: names for module, *names in map(str.split, (FIXTURES / "names1.txt").read_text().splitlines())}


@pytest.mark.parametrize("path", RELEASED)
def test_every_released_name_is_there_and_takes_its_arguments(path):
    module = importlib.import_module(path)
    for entry in RELEASED[path]:
        name, _, arguments = entry.rstrip(")").partition("(")
        found = operator.attrgetter(name)(module)
        if not arguments or isinstance(found, property):
            continue
        renamed = {old: new for table in moved.KEYWORDS.values() for old, new in table.items()}
        wrapped = hasattr(found.__init__ if inspect.isclass(found) else found, "__wrapped__")
        old = [renamed.get(word, word) if wrapped else word for word in arguments.split(",")]
        now = [word for word in inspect.signature(found).parameters if word != "self"]
        assert [word for word in now if word in old] == old, entry


def test_every_form_of_import_works_in_a_fresh_process():
    script = (
        "import hogwild.crew, hogwild.config; from hogwild import settings, checkpoint\n"
        "from hogwild.benchmark import OutsideTrainer, outside; from hogwild.config import Config, KEYS\n"
        "assert hogwild.crew.Crew is hogwild.runtime.pool.ProcessPool and outside.OutsideTrainer is OutsideTrainer\n"
        "assert Config(algo='ppo').synchronous and hogwild.verdict.judge and not hasattr(settings, 'absent')"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_loop_of_the_released_parts_learns_what_the_worker_does():
    from hogwild.collector import Collector
    from hogwild.learner import create_learner, learning_rate
    from hogwild.store import create_store

    from hogwild.environment import create_batch

    settings = {"agent.lr_decay_frames": 1000, "agent.lr_decay_reward": None, "collector.max_frames_per_traj": 30}
    ours, theirs = (Bench("BipedalWalker-v3", settings) for _ in range(2))
    shared, config, job = theirs.shared, theirs.config, theirs.job
    store = create_store(shared, 0, "cpu")
    learner = create_learner(store.replicas["default"], config)
    envs = create_batch(job.source, job.specs, config, job.seed(Stream.ENVIRONMENTS), store.pulse)
    collector = Collector(envs, {"default": store.replicas["default"].engine}, config, job.seed(Stream.ACTIONS))
    for _ in range(5):
        ours.worker.step()
        experience = collector.collect(store.pull())
        learner.update(store.exchange(experience)["default"], lr := learning_rate(config, shared.frames, 0))
        learner.set_noise(lr)
        learner.timeouts.extend(experience.timeouts["default"])
        store.commit()
    np.testing.assert_array_equal(ours.shared.policies["default"].weights, shared.policies["default"].weights)
