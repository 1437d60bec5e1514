"""Whole runs on a real GPU. Without one they are skipped, and test_placement.py checks what it can."""

from pathlib import Path

import pytest
from helpers import TESTS, custom, evaluate, plant, same, summary

from hogwild.storage import reading

pytestmark = pytest.mark.gpu
GPU = "--gpu-ids", 0


def train(cli, env, *words, folder="run"):
    code, _, error = cli("--env", env, "--run-dir", folder, "--workers", 2, *words)
    assert code == 0, error
    assert summary(folder)["restarts"] == 0
    return reading.load(Path(folder, "latest.dat"))


@pytest.mark.parametrize("algo", ["a3c", "ppo"])
def test_a_gpu_trains_a_model_that_plays_alike_on_the_cpu(cli, algo):
    env = custom("Everything")
    train(cli, env, "--algo", algo, "--timesteps", 150_000, "--solved-reward", 8.4, "--stop-when-solved", *GPU)
    on_cpu, on_gpu = (evaluate(cli, "run", "--env", env, "--gpu-id", gpu)["mean_reward"] for gpu in (-1, 0))
    assert on_cpu > 7
    assert on_gpu == pytest.approx(on_cpu, abs=0.05)
    assert cli("export", "run", "--numpy", "policy.py")[0] == 0


@pytest.mark.parametrize(
    ("algo", "env"),
    [("a3c", custom("Picture")), ("a2c", custom("Picture")), ("dqn", custom("Picture")), ("sac", "Pendulum-v1")],
)
def test_a_run_on_a_gpu_resumes(cli, algo, env):
    first = train(cli, env, "--algo", algo, "--timesteps", 2000, *GPU)
    code, _, error = cli("--env", env, "--run-dir", "run", "--resume", "--timesteps", 3000)
    assert code == 0, error
    second = reading.load(Path("run/latest.dat"))
    assert second.counters.steps >= 3000
    assert not same(first.policies["default"].weights, second.policies["default"].weights)


def test_a_seed_repeats_on_a_gpu(cli):
    words = "--algo", "ppo", "--timesteps", 3000, "--seed", 3, *GPU
    first, second = (train(cli, custom("Picture"), *words, folder=folder) for folder in "ab")
    assert same(first.policies["default"].weights, second.policies["default"].weights)


def test_a_teacher_teaches_on_a_gpu(cli):
    train(cli, plant("Secret"), "--teacher", plant("Knows"), "--timesteps", 6000, *GPU)
    assert summary()["final"]["mean_reward"] > 0.9


@pytest.mark.parametrize("arrays", ["cuda", "jax"])
def test_a_batch_may_keep_its_arrays_on_the_gpu(cli, monkeypatch, arrays):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if arrays == "jax":
        pytest.importorskip("jax")
    env = f"{TESTS}/batches.py:Coins"
    train(cli, env, "--env-kwargs", f"arrays={arrays}", "--timesteps", 20_000)
    assert evaluate(cli, "run", "--env", env, "--num-episodes", 600)["mean_reward"] == pytest.approx(5, abs=0.5)
