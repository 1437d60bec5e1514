"""Model files: the classic format, shipped models, bad files and publishing."""

import dataclasses
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CARTPOLE, CLASSIC, FIXTURES, ROOT, evaluate

from hogwild import Agent, Trainer, UsageError
from hogwild.storage import checkpoint, model_store, publishing, reading
from hogwild.storage.score import Evaluation

EXPECTED = json.loads((FIXTURES / "classic/expected.json").read_text())


def test_the_classic_model_gives_its_expected_actions_and_rewards(cli):
    agent = Agent.load(CLASSIC)
    for step in EXPECTED["first_steps"]:
        np.testing.assert_allclose(agent.act(np.array(step["observation"], np.float32)), step["action"], atol=1e-4)
    result = evaluate(cli, "--env", "BipedalWalker-v3", "--load-model-dir", CLASSIC.parent, "--num-episodes", 10)
    assert np.median(result["episode_rewards"]) == pytest.approx(307.4, abs=2)


@pytest.mark.slow
def test_training_starts_from_a_classic_model_with_frozen_statistics():
    options = {"load": True, "load_rms_data": True, "load_model_dir": CLASSIC.parent, "lr": 1e-9}
    result = Trainer("BipedalWalker-v3", timesteps=2000, workers=1, eval={"screen_episodes": 3}, **options).run()
    trained, original = (model_store.open_model(path).policies["default"] for path in (result.best_model, CLASSIC))
    for name in ("count", "mean", "var"):  # only the range of inputs grows
        assert np.array_equal(getattr(trained.observations, name), getattr(original.observations, name))
    torch.testing.assert_close(trained.weights, original.weights)


@pytest.mark.parametrize("path", sorted((ROOT / "trained_models").glob("*.dat")), ids=lambda path: path.stem)
def test_a_shipped_model_is_small_and_plays_its_environment(cli, path):
    model = reading.load(path)
    assert path.stat().st_size < 5e6
    statistics = model_store.read_statistics(model_store.statistics_path(path, ".json"))
    for name in ("count", "mean", "var"):
        assert np.array_equal(
            *(getattr(item, name) for item in (statistics["default"], model.policies["default"].observations))
        )
    assert evaluate(cli, path, "--num-episodes", 1, "--max-episode-length", 20)["episode_lengths"][0] > 1


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_no_file_can_run_code(refused):
    shutil.copytree(FIXTURES / "classic", "classic")
    Path("classic/rms_data/obs_rms_BipedalWalker-v3.pkl").write_bytes(pickle.dumps(Trap()))
    torch.save({"format": "hogwild", "version": 1, "settings": Trap()}, "trap.dat")
    Path("trap.py").write_text("import os; os.mkdir('sprung')")
    assert "not allowed" in refused("eval", "classic/trained_models/BipedalWalker-v3.dat")
    assert "other than tensors" in refused("eval", "trap.dat")
    for env_id in ("trap.py:Env", "trap:Env-v0"):
        model = reading.load(CARTPOLE)
        model.config.env.id = env_id
        Path("run").mkdir(exist_ok=True)
        checkpoint.save(model, Path("run/latest.dat"))
        Agent.load("run/latest.dat")
        assert f"hogwild eval run/latest.dat --env {env_id}" in refused("eval", "run/latest.dat")
        assert "--env" in refused("--load", "run/latest.dat")
        assert "--env" in refused("--resume", "run")
    assert not Path("sprung").exists()


def edited(change):
    data = torch.load(CARTPOLE, weights_only=True)
    change(data)
    torch.save(data, "bad.dat")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: Path("bad.dat").write_bytes(CARTPOLE.read_bytes()[:-100]), "truncated"),
        (lambda: Path("bad.dat").write_text("a shopping list"), "not a"),
        (lambda: torch.save(torch.nn.Linear(1, 1).state_dict(), "bad.dat"), "not a hogwild model"),
        (lambda: torch.save(torch.zeros(1), "bad.dat"), "not a hogwild model"),
        (lambda: shutil.copy(CLASSIC, "bad.dat"), "obs_rms_bad.pkl"),
        (lambda: edited(lambda data: data.update(version=99)), "newer format version 99"),
        (lambda: edited(lambda data: data["counters"].update(warps=9)), "warps"),
        (lambda: edited(lambda data: data.pop("policies")), "damaged: KeyError: 'policies'"),
        (lambda: edited(lambda data: data["settings"]["agent"].update(hidden_size=65536)), "do not match"),
        (lambda: edited(lambda data: data["policies"]["default"]["weights"]["lstm.bias_ih"].fill_(np.nan)), "NaN"),
    ],
    ids=range(10),
)
def test_a_bad_file_gets_one_line(refused, spoil, cause):
    spoil()
    for words in (("eval", "bad.dat"), ("export", "bad.dat", "--onnx", "x.onnx"), ("--load", "bad.dat")):
        assert cause in refused(*words)
    with pytest.raises(UsageError, match=cause):
        Agent.load("bad.dat")


def test_a_model_must_fit_its_environment(refused):
    assert "does not fit Acrobot-v1" in refused("eval", CARTPOLE, "--env", "Acrobot-v1")
    assert "does not fit Pendulum-v1" in refused("--load", CARTPOLE, "--env", "Pendulum-v1")
    assert "network.hidden_size" in refused("--load", CARTPOLE, "--hidden-size", 9)
    assert "do not fit" in refused("--env", "Acrobot-v1", "--load-rms-data", CARTPOLE)


def test_publishing_never_replaces_a_better_or_an_unscored_model():
    model, path = reading.load(CARTPOLE), Path("trained_models/CartPole-v1.dat")
    for mean, kept in ((10, 10), (5, 10), (20, 20)):
        publishing.publish_model(dataclasses.replace(model, evaluation=Evaluation(mean, 0, 100)), path)
        assert reading.load(path).evaluation.mean == kept
    shutil.copy(CLASSIC, path)
    assert "no score" in publishing.publish_model(model, path)
    assert path.read_bytes() == CLASSIC.read_bytes()
