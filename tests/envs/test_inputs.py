"""Inputs count as they are, at any scale, and none goes wrong in silence."""

import runpy
import warnings

import gymnasium as gym
import habits
import numpy as np
import pytest
import traps
from helpers import ROOT, evaluate, habit, saved, slow, summary, verdict

from hogwild import Agent, RunFailed, Trainer, UsageError


def trained(env, timesteps, **options):
    return Trainer(env, timesteps=timesteps, run_dir="run", workers=2, **options).run().final["mean_reward"]


@pytest.mark.parametrize(
    ("env", "steps", "least"),
    [
        (verdict("Pico"), 30_000, -2),
        slow(habit("Crate"), 100_000, 9.5),
        (habit("Scout"), 60_000, 0.95),
        (habit("Waits"), 30_000, 4.8),
    ],
    ids=["Pico", "Crate", "Scout", "Waits"],
)
def test_it_is_learnt(env, steps, least):
    assert trained(env, steps) > least


def test_one_bad_reading_spoils_neither_learning_nor_the_range():
    assert trained(verdict("Glitch"), 40_000) > -2
    agent = Agent.load("run/latest.dat")
    exported = runpy.run_path(agent.export("policy.py"))["Agent"]()
    for value, status in ((0.5, "ok"), (50, "out_of_range")):
        agent.act([value]), exported.act([value])
        assert agent.status == exported.status == status


@pytest.mark.parametrize(("mode", "status"), [(1, "ok"), (2, "out_of_range"), (7, "out_of_range")])
def test_a_choice_that_training_never_showed_goes_to_the_fallback(mode, status):
    agent, seen = Agent.load(saved(verdict("Modes")), fallback=lambda _: [1.0]), {"mode": mode, "x": np.zeros(1)}
    exported = runpy.run_path(agent.export("policy.py"))["Agent"]()
    exported.act(seen)
    assert (agent.act(seen)[0] == 1) == (status != "ok")
    assert agent.status == exported.status == status


def test_a_little_more_training_does_not_make_a_range_of_its_own_steps(cli):
    cli("--load", ROOT / "trained_models/BipedalWalker-v3.dat", "--timesteps", 2000, "--workers", 1, "--run-dir", "run")
    assert evaluate(cli, "run/latest.dat", "--num-episodes", 2)["status"]["out_of_range"] < 0.01


def test_a_frame_with_its_width_first_is_refused_with_both_shapes():
    with pytest.raises(UsageError, match=r"(?=.*\(18, 12, 3\))(?=.*\(12, 18, 3\))"):
        Agent.load(saved(habit("Camera"))).act(np.zeros((18, 12, 3), np.uint8))


def test_bytes_in_a_space_of_floats_are_not_cut_off_in_silence():
    with pytest.raises((RunFailed, UsageError), match="leave its observation space"):
        trained(habit("Bytes"), 1000, algo="dqn")


def test_an_environment_may_change_its_action_in_place(cli):
    model = saved(habit("Gantry"), {"env.frame_skip": 2})
    task = "--env", habit("Gantry"), "--num-episodes", 3, "--env-kwargs"
    scores = [evaluate(cli, model, *task, f"in_place={flag}")["episode_rewards"] for flag in (True, False)]
    assert scores[0] == scores[1]


def test_training_holds_an_action_that_the_environment_changes_in_place():
    def weights(in_place):
        settings = {"env.frame_skip": 2, "algo": "a2c", "env.kwargs": {"in_place": in_place}}
        return Agent.load(saved(habit("Gantry"), settings)).model.policies["default"].weights["actor.linear.bias"]

    assert weights(True).tolist() == weights(False).tolist()


def test_predict_says_when_a_memory_is_not_passed_back():
    agent = Agent.load(saved(habit("Order")))
    with warnings.catch_warnings(action="error"):
        _, state = agent.predict(np.ones(1))
        agent.predict(np.zeros(1), state)
    with pytest.warns(UserWarning, match="state"):
        habits.deploy("Order", "model.dat", episodes=1)


def test_a_batch_may_give_its_info_as_a_list():
    def make():
        batch = gym.vector.SyncVectorEnv([traps.Potholes] * 4, autoreset_mode="SameStep")
        return gym.wrappers.vector.DictInfoToList(batch)

    trained(make, 2000)
    assert (summary()["status"], summary()["restarts"]) == ("finished", 0)
