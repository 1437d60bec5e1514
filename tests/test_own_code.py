"""Wrappers, encoders, callbacks and Stable-Baselines3's tools."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import problems
import psutil
import pytest
import torch
from helpers import CARTPOLE, ROOT, Bench, custom, evaluate, problem, records, saved, slow, summary

import hogwild
from hogwild import Agent, RunFailed, Trainer, UsageError
from hogwild.storage import reading

QUICK = {"workers": 1, "run_dir": "run", "output": {"record_seconds": 0.05}}


def test_wrappers_belong_to_the_task_and_are_asked_for_again(cli, refused):
    wrappers = ["--wrapper", "gymnasium.wrappers:TimeLimit max_episode_steps=5", "--wrapper", problem("Bonus amount=2")]
    assert cli("--env", "CartPole-v1", *wrappers, "--timesteps", 500, "--workers", 1, "--run-dir", "run")[0] == 0
    assert summary()["best_reward"] == 15
    assert [path.name[:20] for path in Path("trained_models").iterdir()] == ["CartPole-v1__wrapped"]
    command = shlex.split(refused("eval", "run").splitlines()[1])
    assert (
        evaluate(cli, *command[2:])["mean_reward"]
        == evaluate(cli, "--env", "CartPole-v1", *wrappers)["mean_reward"]
        == 15
    )
    assert evaluate(cli, "run", "--wrapper", "none", "--num-episodes", 2)["task"] == "CartPole-v1"
    _, _, error = cli("--resume", "run", *wrappers[:2], "--timesteps", 1000)
    assert ("task has changed" in error, summary()["best_reward"]) == (True, 5)
    assert "Did you mean Bonus" in refused("--env", "CartPole-v1", "--wrapper", problem("Bonos"))
    assert "module:Name" in refused("--env", "CartPole-v1", "--wrapper", "Bonus")


@pytest.mark.parametrize("algo", ["a3c", slow("ppo")])
def test_an_encoder_keeps_its_weights_and_buffers(cli, refused, algo):
    named = "--encoder", problem("Network")
    words = "--env", "CartPole-v1", "--algo", algo, "--workers", 1, "--run-dir", "run", "--timesteps"
    assert cli(*words, 1500, *named)[0] == cli("--resume", "run", "--timesteps", 3000)[0] == 0
    weights = reading.load(Path("run/latest.dat")).policies["default"].weights
    first = Bench("CartPole-v1", {"agent.encoder": named[1]}).plan.start.policies["default"].weights
    changed = {
        name.removeprefix("encoder.network.")
        for name in first
        if name in weights and not torch.equal(first[name], weights[name])
    }
    assert {"norm.running_mean", "norm.num_batches_tracked", "layer.weight", "again.weight"} <= changed
    assert not {"frozen.weight", "frozen.bias", "shift"} & changed
    assert (weights["encoder.network.frozen.bias"] == 0.5).all()
    assert shlex.join(named) in refused("export", "run", "--onnx", "policy.onnx")
    assert evaluate(cli, "run", *named, "--num-episodes", 2)["mean_reward"] > 0
    played = hogwild.evaluate(Agent.load("run", encoder=problems.Network), num_episodes=2)
    assert played == evaluate(cli, "run", *named, "--num-episodes", 2)
    with pytest.raises(UsageError, match="pass it as `encoder`"):
        Agent.load("run")
    with pytest.raises(UsageError, match="do not fit"):
        Agent.load("run", encoder=lambda space: torch.nn.Linear(4, 3))
    if algo == "a3c":
        assert cli("export", "run", *named, "--onnx", "policy.onnx")[0] == 0


def test_an_encoder_sees_the_shapes_of_its_space():
    class Shapes(torch.nn.Module):
        def __init__(self, space):
            super().__init__()
            self.space = space

        def forward(self, images):
            assert images.shape[1:] == self.space.shape == (12, 12, 3)
            return images.mean((1, 2))

    model = reading.load(saved(custom("Picture"), {"env.resize": 12}))
    model.config.network.encoder, model.config.network.code = "a:Shapes", {"encoder": Shapes}
    from hogwild.model import Policy

    assert Policy(model.specs["default"], model.config).encoder.features == 3


@pytest.mark.slow
def test_a_curriculum_reaches_replacements_and_a_resumed_run():
    def curriculum(event):
        level = event.metrics.get("train/info/level")
        if not stages:
            event.call_envs("set_level", 2)
            stages.append("called")
        elif level == 2 and stages == ["called"]:
            workers = [child for child in psutil.Process().children() if child.pid not in before]
            next(child for child in workers if "Train" in " ".join(child.cmdline())).kill()
            stages.append(event.steps)
        elif len(stages) == 2 and event.steps > stages[1] + 20_000:
            event.stop()

    stages, before = [], {child.pid for child in psutil.Process().children()}
    result = Trainer(problem("Doors"), callbacks=[curriculum], max_seconds=60, **QUICK).run()
    assert (result.status, result.restarts, result.seconds < 60) == ("finished", 1, True)
    Trainer(resume="run", timesteps=result.steps + 2000).run()
    assert {record.get("train/info/level", 2) for record in records() if record["steps"] > stages[1]} == {2}
    assert {record.get("eval/info/level", 0) for record in records()} == {0}


@pytest.mark.parametrize(
    ("callback", "cause"), [(lambda _: 1 / 0, "ZeroDivisionError"), (lambda e: e.call_envs("fly"), "no such method")]
)
def test_a_faulty_callback_ends_the_run_saved(callback, cause):
    with pytest.raises(RunFailed, match=cause):
        Trainer("CartPole-v1", callbacks=[callback], **QUICK).run()
    assert reading.load(Path("run/latest.dat")).counters.steps == summary()["steps"]


def test_stable_baselines_can_evaluate_an_agent():
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    agent, env = Agent.load(CARTPOLE), gym.make("CartPole-v1")
    ours = []
    for seed in (7, 8):
        (observation, _), over, total = env.reset(seed=seed), False, 0
        agent.reset()
        while not over:
            observation, reward, *ends, _ = env.step(agent.act(observation))
            total, over = total + reward, any(ends)
        ours.append(total)
    theirs, _ = evaluate_policy(agent, make_vec_env("CartPole-v1", 2, seed=7), 2, return_episode_rewards=True)
    assert sorted(theirs) == sorted(ours)


RECIPES = re.findall(r"```(bash|python)\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)


@pytest.mark.parametrize(("language", "text"), RECIPES, ids=range(len(RECIPES)))
@pytest.mark.slow
def test_a_recipe_runs(cli, language, text):
    shutil.copytree(ROOT / "examples", "examples")
    text = re.sub(r"(timesteps[ =])\w+", r"\g<1>1500", text)
    if language == "python":
        subprocess.run([sys.executable, "-c", text], check=True)
    for line in text.splitlines() if language == "bash" else ():
        assert cli(*shlex.split(line)[1:])[0] == 0
    assert summary("runs/latest")["status"] == "finished"
