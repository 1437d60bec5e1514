"""Python does what the commands do."""

import re
import runpy
from pathlib import Path

import gymnasium as gym
import pytest
from helpers import CARTPOLE, ROOT, evaluate
from pitfalls import Countdown, Echo

import hogwild
from hogwild.envs.user_code import env_name
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request


def test_a_notebooks_lambda_is_trained_scored_plotted_and_exported(capsys):
    result = hogwild.Trainer(lambda: Echo(bound=1), timesteps=500, run_dir="run").run()
    assert Path("trained_models/Echo.dat").exists()
    for line in capsys.readouterr().out.splitlines()[-3:-1]:
        exec(line.partition(": ")[2], {"hogwild": hogwild})
    assert Path("run/curves.png").exists()
    report = hogwild.evaluate(result.best_model, env=lambda: Echo(bound=1), baseline=Countdown, num_episodes=3)
    assert report["baseline"]["difference"] == report["mean_reward"] < 0
    agent = hogwild.Agent.load("run")
    assert runpy.run_path(agent.export("policy.py"))["Agent"]().act([0.5, 0]) == pytest.approx(
        agent.act([0.5, 0]), abs=1e-4
    )
    with pytest.raises(hogwild.UsageError, match=r"must end in \.onnx, \.h, \.py"):
        agent.export("policy.bin")


def test_evaluate_returns_what_eval_prints(cli):
    printed = evaluate(cli, CARTPOLE, "--num-episodes", 3, "--baseline", "random")
    assert hogwild.evaluate(CARTPOLE, baseline="random", num_episodes=3) == printed
    with pytest.raises(hogwild.UsageError, match="Did you mean num_episodes"):
        hogwild.evaluate(CARTPOLE, episodes=3)


def test_a_lambda_is_named_after_what_it_makes():
    made = [lambda: gym.wrappers.TimeLimit(Echo(), 5), lambda: gym.make("Pendulum-v1"), lambda: None]
    assert [env_name(item).partition(":")[2] for item in made] == ["Echo", "Pendulum_v1", "env"]


def test_a_key_that_the_algorithm_ignores_gets_a_warning():
    layer = {"env.id": "CartPole-v1", "algo": "dqn", "agent.novelty": 1, "ppo.num_epochs": 10, "dqn.epsilon": 0.1}
    assert plan_new(Request(layer)).warnings == ["dqn ignores shaping.novelty, which is for a3c, a2c, a2c_v2, ppo."]


def test_the_python_page_runs():
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1].replace("20_000", "2000")
    )
    assert (Path("curves.png").exists(), Path("policy.h").exists()) == (True, True)
