"""Whole runs, with real processes."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import HOGWILD, ROOT, awkward, custom, pitfall, records, slow, summary
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hogwild import Agent, Trainer, evaluate
from hogwild.config.loading import build, read_file
from hogwild.runtime.spawning import child_environment
from hogwild.shared.job import Job
from hogwild.storage import checkpoint, reading


def train(env, **keywords):
    return Trainer(env, **{"run_dir": "run", "workers": 2} | keywords).run()


def score(result, env, episodes=100):
    return evaluate(result.best_model, env, num_episodes=episodes)["mean_reward"]


def test_the_launcher_solves_cartpole_and_writes_everything():
    command = [sys.executable, ROOT / "main.py", "--env", "CartPole-v1", "--stop-when-solved", "--tensorboard-logger"]
    done = subprocess.run([*command, "--timesteps", "3000000"], capture_output=True, text=True, check=True)
    folder = Path("runs/latest").resolve()
    best, result = reading.load(folder / "best.dat"), summary(folder)
    assert done.stdout.splitlines()[-1] == f"Model: {folder.absolute() / 'best.dat'}"
    assert not re.search("[\x1b\r]", done.stdout)
    assert (result["status"], result["restarts"], result["best_reward"]) == ("solved", 0, best.evaluation.mean)
    assert best.evaluation.episodes >= 100
    assert build(read_file(folder / "config.yaml")) == best.config
    checkpoint.save(best, Path("again.dat"))
    assert Path("trained_models/CartPole-v1.dat").read_bytes() == Path("again.dat").read_bytes()
    statistics = json.loads(Path("rms_data/obs_rms_CartPole-v1.json").read_text())["policies"]["default"]
    assert statistics["mean"] == best.policies["default"].observations.mean.tolist()

    logged = re.findall(r"steps (\d+), episode reward (\S+),", Path("logs/CartPole-v1_log").read_text())
    confirmation = logged[-best.evaluation.episodes :]
    assert {int(steps) for steps, _ in confirmation} == {best.counters.steps}
    assert np.mean([float(reward) for _, reward in confirmation]) == pytest.approx(best.evaluation.mean)

    steps = [record["steps"] for record in records(folder)]
    assert steps == sorted(steps)
    tags = EventAccumulator(str(folder / "tensorboard")).Reload().Tags()
    assert {"train/reward_mean", "eval/reward_sum"} <= set(tags["scalars"])
    assert "weights/lstm.weight_hh" in tags["histograms"]
    assert tags["graph"]


@pytest.mark.parametrize(
    ("env", "bar"),
    [
        slow(awkward("Offset"), 9),
        (awkward("Lopsided"), 8),
        (awkward("Nested"), 9),
        (awkward("Remember"), 0.9),
        slow(custom("Picture"), 9),
        slow(custom("Faint"), 9e6),
        slow(custom("Everything"), 8),
        slow(custom("OneStep"), 0.9),
    ],
    ids=lambda value: str(value).rpartition(":")[2],
)
def test_the_defaults_learn(env, bar):
    result = train(env, timesteps=150_000, solved_reward=bar * 1.05, stop_when_solved=True)
    assert score(result, env) > bar


@pytest.mark.slow
@pytest.mark.parametrize(("bound", "size"), [(1, 1), (100, 1), (float("inf"), 50)])
def test_the_range_of_actions_does_not_matter(bound, size):
    result = train(pitfall("Echo"), timesteps=100_000, env_kwargs={"bound": bound, "size": size})
    assert result.final["mean_reward"] > -3


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_large_batch_does_not_silence_an_action_whose_noise_costs(seed):
    battery = f"{ROOT / 'benchmarks/field.py'}:many"
    train(battery, timesteps=1_500_000, env_kwargs={"task": "battery"}, seed=seed, output={"record_seconds": 0.1})
    early = [record for record in records() if "train/exploration" in record and record["steps"] < 500_000]
    assert min(record["train/exploration"] for record in early) > 0.1  # a fast gain took it to 0.02


@pytest.mark.slow
def test_nan_observations_are_reported_and_do_not_stop_learning(capsys):
    result = train(awkward("Glitches"), timesteps=40_000)
    assert result.nonfinite["observations"] >= 16  # the busier worker's copies each get that far
    assert "NaN" in capsys.readouterr().err
    assert score(result, awkward("Glitches")) > 9


def test_workers_quieten_their_exploration():
    settings = {"agent.head": "gaussian", "agent.final_noise": 0.1, "agent.lr": 1e-9, "training.adapt": False}
    train("Pendulum-v1", config=settings, timesteps=4000)
    entropy = [record["train/policy_entropy"] for record in records() if "train/policy_entropy" in record][-1]
    # A unit Gaussian has 1.42, and so has each worker's first rollout, which this mean may include.
    assert 1.42 + np.log(0.1) - 0.01 < entropy < 0


@pytest.mark.slow
def test_a_time_limit_keeps_its_value():
    train(awkward("TimeLimited"), timesteps=60_000, gamma=0.9)
    assert Agent.load("run/latest.dat").value(np.zeros(3)) == pytest.approx(10, abs=0.5)


def test_endless_episodes_are_capped_and_report_no_training_return(cli):
    result = train(awkward("Endless"), algo="a2c_v2", timesteps=20_000, eval={"max_episode_frames": 200})
    assert result.best_reward > 180
    assert [record["eval/snapshot_steps"] // 10_000 for record in records() if "eval/reward_sum" in record] == [1, 2]
    assert not any("train/reward_mean" in record for record in records())
    assert reading.load(Path("run/latest.dat")).counters.steps == result.steps
    _, output, _ = cli("eval", "run", "--env", awkward("Endless"), "--num-episodes", "2", "--json")
    assert json.loads(output)["capped_episodes"] == 2


@pytest.mark.slow
def test_the_papers_algorithm_with_private_rmsprop_and_a_time_budget():
    options = {"num_envs": 1, "optimizer": "RMSprop", "shared_optimizer": False, "model": "CONV"}
    result = train(awkward("Match"), max_seconds=12, solved_reward=11, stop_when_solved=True, **options)
    assert (result.status, result.exit_code) == ("finished", 0)
    assert result.seconds >= 12
    assert result.best_reward > 9


@pytest.mark.slow
def test_the_300_check_saves_a_solved_model_and_trains_on():
    result = train(awkward("Match"), timesteps=120_000, solved_reward=9, model_300_check=True)
    assert result.solved
    assert reading.load(result.best_model).counters.steps < 120_000 <= result.steps


@pytest.mark.slow
def test_a_script_with_no_main_guard_can_use_its_own_class_and_id():
    Path("script.py").write_text(
        "import gymnasium as gym\n"
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "from hogwild import Agent, Trainer, evaluate\n"
        "class Mine(CartPoleEnv): pass\n"
        "gym.register('Mine-v0', Mine, max_episode_steps=50)\n"
        "gym.register('Named-v0', '__main__:Mine', max_episode_steps=50)\n"
        "for env in ('Mine-v0', 'Named-v0', lambda: gym.make('Named-v0')):\n"
        "    result = Trainer(env=env, timesteps=500, workers=1, quiet=True).run()\n"
        "    print(result.status, Agent.load(result.best_model).act([0, 0, 0, 0]) in (0, 1))\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=False)
    assert done.stdout == "finished True\n" * 3, done.stderr


@pytest.mark.slow
def test_a_terminal_gets_one_live_line_and_a_module_is_imported_everywhere():
    Path("my_envs.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Mine-v0', 'gymnasium.envs.classic_control:CartPoleEnv', max_episode_steps=9)"
    )
    reader, writer = pty.openpty()
    words = ["--env", "my_envs:Mine-v0", "--timesteps", "15000", "--workers", "1"]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "120"}
    process = subprocess.Popen([*HOGWILD, *words], stdout=writer, env=environment)
    os.close(writer)
    screen = b""
    with pytest.raises(OSError, match="Input/output"):
        while True:
            screen += os.read(reader, 4096)
    assert process.wait() == 0
    assert re.search(rb"\r *\d+%\|[^\n\r]*\| [\d:]+, [\d:]+ left \| best \d", screen)
    assert not re.search(rb"\x1b\[[\d;]*m", screen)


def test_each_process_is_shown_only_its_own_gpu(monkeypatch):
    config = build({"collector.workers": 4, "training.gpu_ids": [2, 0, 1]})
    jobs = [Job(config, None, {}, None, None, 0, index) for index in range(8)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,6,7")
    assert [child_environment(job.gpu_id)["CUDA_VISIBLE_DEVICES"] for job in jobs[:3]] == ["7", "5", "6"]
    assert [job.device for job in jobs[3:]] == ["cpu"] * 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "options", "bar"),
    [
        ("BipedalWalker-v3", {}, 300),
        ("BipedalWalker-v3", {"model": "CONV"}, 300),
        ("BipedalWalker-v3", {"env_backend": "gymnasium"}, 300),
        ("LunarLanderContinuous-v3", {}, 200),
        ("LunarLanderContinuous-v3", {"algo": "ppo"}, 200),
    ],
)
def test_real_tasks_are_solved(env, options, bar):
    result = train(env, stop_when_solved=True, max_seconds=900, **options)
    assert result.solved
    assert score(result, env) >= bar
