"""Programs written against an earlier release keep working."""

import copy
import importlib
import inspect
import json
import operator
import subprocess
import sys

import numpy as np
import pytest
from helpers import FIXTURES, Bench

from hogwild import moved
from hogwild.config import loading
from hogwild.config.schema import KEYS, AgentConfig, Config
from hogwild.utils import Stream

LINES = [line.split() for number in (1, 2) for line in (FIXTURES / f"names{number}.txt").read_text().splitlines()]
RELEASED = {module: [name for path, *names in LINES if path == module for name in names] for module, *_ in LINES}


@pytest.mark.parametrize("path", RELEASED)
def test_every_released_name_is_there_and_takes_its_arguments(path, monkeypatch):
    monkeypatch.undo()  # the fixture that forks children wraps `execute`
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


def test_every_released_key_is_read_set_and_looked_up_as_it_was():
    released = json.loads((FIXTURES / "keys2.json").read_text())
    assert {key: operator.attrgetter(key)(loading.build(loading.flatten(released))) for key in released} == released
    layer = loading.flatten({"agent": {"hidden_size": 5}, "training.num_epochs": 3})
    config = copy.deepcopy(loading.build(layer))
    config.env.reward_scale = 2
    assert (config.network.hidden_size, config.ppo.num_epochs, config.shaping.reward_scale) == (5, 3, 2)
    assert (layer["agent.hidden_size"], KEYS["agent.hidden_size"].default) == (5, 64)
    assert Config(agent=AgentConfig(lr=0.5, hidden_size=7)).network.hidden_size == 7


def test_no_folder_holds_over_16_modules():
    package = FIXTURES.parents[1] / "hogwild"
    assert max(len(list(path.parent.glob("*.py"))) for path in package.rglob("__init__.py")) <= 16
