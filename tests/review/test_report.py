"""`hogwild report`, and the faults that it injects and that `--robust` trains under."""

import hashlib
import json
import shlex
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import Bench, custom, problem, saved

from hogwild.storage import checkpoint, reading

NAME = "<script>alert('$x^$')</script>"
RAMP = f"{__file__}:Ramp"


class Ramp(gym.Env):
    """Shows 0, 1 ... 10, and pays the action."""

    observation_space, action_space = gym.spaces.Box(-99, 99, (1,)), gym.spaces.Box(-20, 40, (1,))
    metadata = {"observation_names": [NAME], "action_names": ["push"], "units": {"push": "<b>N"}}  # noqa: RUF012

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.t]), self.pay * float(action[0]), False, self.t == 10, {"push": float(action[0])}


def ramps(num_envs):
    return gym.vector.SyncVectorEnv([Ramp] * num_envs, autoreset_mode="SameStep")


def echo(seen):
    return seen


def constant(push):
    """A model that always pushes so hard."""
    model = reading.load(
        path := saved(RAMP, {"network.action_gain": 0, "agent.hold_noise": 0, "env.normalize_reward": False})
    )
    weights = model.policies["default"].weights
    weights["actor.linear.weight"] *= 0
    weights["actor.linear.bias"] = torch.tensor([(push - 10) / 30])
    checkpoint.save(model, path)
    return path


def reported(cli, *words):
    code, _, error = cli("report", *words, "--num-episodes", 5, "--out", "out/report.html")
    assert code == 0, error
    return json.loads(Path("out/report.json").read_text()), Path("out/report.html").read_text()


def test_faults_reach_both_sides_and_the_verdict_says_where_the_policy_loses(cli):
    path = constant(4.7)
    report, page = reported(cli, path, "--env", RAMP, "--baseline", f"{__file__}:echo", "--limit", "push<=5.5")
    rows = {
        (kind, row["size"]): (row["policy"], row["baseline"]) for kind, own in report["faults"].items() for row in own
    }
    assert rows["gain", -0.1] == pytest.approx((0.9 * 47, 0.9 * 45), rel=1e-5)
    assert rows["offset", 0.1] == pytest.approx((47, 45 + np.arange(10).std()), rel=1e-5)
    assert rows["delay", 2] == pytest.approx((47, 28), rel=1e-5)
    assert 0 < abs(rows["noise", 0.05][1] - 45) < 1
    verdict = report["verdict"]
    assert verdict["headline"] == "This policy beats the baseline. It has weaknesses."
    assert "With sensor offset +10%, it loses, 47.00 to 47.87." in verdict["losses"]
    assert "With actuator gain +20%, it breaks push<=5.5, as the baseline does." in verdict["losses"]
    assert "--robust" in verdict["advice"][0]
    assert [own["push (<b>N)"]["mean_change"] for own in report["travel"].values()] == [0, 1]
    assert (report["inputs"][0]["name"], report["inputs"][0]["effect"]) == (NAME, 0)
    assert (
        hashlib.sha256(path.read_bytes()).hexdigest() in page
        and shlex.split(report["command"])[-1] == "out/report.html"
    )
    assert not any(text in page for text in ("<script", "<b>", "http")) and "&lt;script&gt;" in page


@pytest.mark.slow
def test_a_policy_that_is_worse_is_not_to_be_deployed(cli):
    report, _ = reported(cli, constant(4), "--env", RAMP, "--baseline", f"{__file__}:echo", "--vary", "pay=1,2")
    assert report["verdict"]["headline"] == "Do not deploy this policy: it is worse than the baseline."
    assert "With pay=2, it loses, 80.00 to 90.00." in report["verdict"]["losses"]


@pytest.mark.slow
@pytest.mark.parametrize("env", [custom("Everything"), custom("Picture"), problem("Doors"), f"{__file__}:ramps"])
def test_any_spaces_and_a_batch_get_a_report(cli, env):
    for baseline in ((), ("--baseline", "random")):
        report, _ = reported(cli, saved(env, {"env.robust": True}), "--env", env, *baseline)
        assert list(report["faults"]) == ["gain", "offset", "noise", "delay"] and report["inputs"]
        assert not any("--robust" in text for text in report["verdict"]["advice"])


@pytest.mark.parametrize("env", [RAMP, f"{__file__}:ramps"], ids=["single", "batched"])
def test_robust_draws_faults_for_each_episode_and_the_policy_is_not_told(env):
    settings = {"env.robust": True, "collector.num_envs": 64, "collector.num_steps": 10, "collector.stagger": False}
    bench = Bench(
        env,
        settings
        | {
            "network.action_gain": 0,
            "agent.hold_noise": 0,
            "env.normalize_reward": False,
        },
    )
    faults, gains = bench.worker.extensions[0].faults, []
    for _ in range(3):
        late = faults.acts_late.copy()
        rollout = bench.collect()["default"]
        asked = (10 + 30 * rollout.actions[..., 0]).clip(-20, 40)
        asked[1:, late] = asked[:-1, late]
        ratios = np.ma.array(rollout.rewards / asked, mask=(np.abs(asked) > 17) | (np.abs(asked) < 1))
        assert late.any() and ratios.std(0).max() < 1e-4
        gains.append(ratios.mean(0))
    assert 0.85 <= np.min(gains) < 0.9 < 1.1 < np.max(gains) <= 1.15 and np.abs(gains[0] - gains[1]).max() > 0.1
    errors = bench.experience.steps["default"].observations[5:, :, 0] - np.arange(5, 10)[:, None]
    exact, late, noisy = (errors == 0).all(0), (errors == -1).all(0), errors.std(0) > 0.01
    assert exact.any() and late.any() and noisy.any()
