"""What earlier releases stored still opens, and what later ones store is told from damage."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import FIXTURES, ROOT, records

from hogwild import Agent, Trainer
from hogwild.config import loading
from hogwild.config.migrations import VERSION
from hogwild.config.schema import KEYS
from hogwild.storage import reading

ACTIONS = json.loads((FIXTURES / "actions1.json").read_text())


@pytest.mark.parametrize("name", ACTIONS)
def test_a_version_1_model_gives_the_actions_that_it_gave(name):
    agent, random = Agent.load(ROOT / name), np.random.default_rng(0)
    space = agent.model.specs["default"].observation_space
    for expected in ACTIONS[name]:
        if hasattr(space, "n"):
            observation = random.integers(space.n)
        elif space.dtype == np.uint8:
            observation = random.integers(256, size=space.shape, dtype=np.uint8)
        else:
            observation = random.normal(0, 0.3, space.shape)
        np.testing.assert_allclose(agent.act(observation), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["walker1", "version2", "version3", "version4", "version5"])
def test_a_stored_run_resumes_at_its_progress_and_never_raises_its_rate(name):
    shutil.copytree(FIXTURES / name, "run")
    before, logged = reading.load(Path("run/latest.dat")), len(records())
    assert before.progress > 0.5
    Trainer(resume="run", timesteps=before.counters.steps + 1500).run()
    agent, after = before.config.agent, reading.load(Path("run/latest.dat"))
    rates = [record["train/lr"] for record in records()[logged:] if "train/lr" in record]
    assert max(rates) <= 1.0001 * (agent.lr + (agent.lr_min - agent.lr) * before.progress)
    assert after.progress >= before.progress
    assert (after.config.agent, after.config.optimizer) == (before.config.agent, before.config.optimizer)


def test_a_new_key_needs_a_new_version_and_its_fixture():
    stored = torch.load(FIXTURES / f"version{VERSION}/latest.dat", weights_only=True)
    assert (stored["version"], loading.flatten(stored["settings"]).keys() & KEYS.keys()) == (VERSION, KEYS.keys())


@pytest.mark.parametrize("name", ["config.yaml", "latest.dat", "best.dat"])
def test_a_newer_run_is_refused_as_newer_and_left_alone(refused, name):
    path = Path(shutil.copytree(FIXTURES / "version1", "run"), name)
    if name == "config.yaml":
        path.write_text(f"version: 99\nwarp: 9\n{path.read_text()}")
    else:
        torch.save(torch.load(path, weights_only=True) | {"version": 99}, path)
    content = path.read_bytes()
    assert "newer format version 99" in refused("--resume", "run", "--timesteps", 9000)
    assert path.read_bytes() == content


def test_every_key_of_version_2_is_still_read():
    stored = json.loads((FIXTURES / "keys2.json").read_text())
    config = loading.build(loading.flatten(stored))
    for retired in ("collector.overlap", "training.compile"):
        del stored[retired]  # which is accepted, though its mechanism has gone
    assert {key: config.get(loading.spelling(key)) for key in stored} == stored


def test_a_setting_whose_mechanism_has_gone_is_accepted_with_a_warning(cli):
    code, _, error = cli("--env", "CartPole-v1", "--timesteps", 500, "collector.episode_growth=0.01")
    assert code == 0
    assert "collector.episode_growth is ignored" in error
