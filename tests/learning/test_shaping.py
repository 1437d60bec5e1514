import dataclasses

import numpy as np
import pytest
import torch
from helpers import RAW, Bench, custom

from hogwild import train
from hogwild.nets.distributions import Distribution
from hogwild.nets.normalizer import Moments


@pytest.mark.parametrize(
    ("progress", "truncate", "late", "cost"),
    [
        (0, False, None, 0),
        (0.5, False, None, 2),
        (1, False, None, 8),
        (1, True, None, 0),
        (0.875, False, 50, 6.125),
        (0.925, False, 50, 50),
        (1, False, 0, 0),
    ],
)
def test_the_cost_of_a_termination_grows_with_progress(progress, truncate, late, cost):
    settings = {"agent.lr_min": 1e-4, "agent.termination_cost": 8, "agent.late_termination_cost": late}
    bench = Bench(custom("Counter"), RAW | settings | {"env.kwargs": {"truncate": truncate}})
    bench.shared.cells.saved_progress = progress
    charged = bench.collect()["default"].rewards
    assert charged.ravel()[:3] == pytest.approx([1, 2, 3 - cost])


@pytest.mark.parametrize("late", [None, 8])
@pytest.mark.parametrize(
    ("truncate", "waive", "rollouts", "cost"),
    [(True, True, 1, 6.4), (True, True, 6, 0), (False, True, 6, 8), (True, False, 6, 8)],
)
def test_each_recent_timeout_waives_a_tenth_of_the_termination_cost(truncate, waive, rollouts, cost, late):
    settings = {"agent.termination_cost": 8, "agent.late_termination_cost": late, "agent.waive_on_timeout": waive}
    bench = Bench(custom("Counter"), RAW | settings | {"env.kwargs": {"truncate": truncate}, "env.timeout_reward": -1})
    for _ in range(rollouts):
        train.step(bench.worker)
    bench.controls()
    assert bench.worker.extensions[0].termination_cost == pytest.approx(cost)


@pytest.mark.parametrize(("waive", "charged"), [(False, True), (True, False)])
def test_the_action_cost_is_a_term_of_the_loss_until_episodes_time_out(waive, charged):
    settings = {"shaping.action_cost": 1, "shaping.waive_on_timeout": waive, "env.kwargs": {"max_episode_steps": 2}}
    bench = Bench("Pendulum-v1", RAW | settings)
    for _ in range(5):
        train.step(bench.worker)
    assert (bench.worker.extensions[0].add_to_loss(bench.algorithms["default"], None) > 0) == charged


@pytest.mark.parametrize(("progress", "deviation"), [(0, 1), (0.5, 0.8), (1, 0.2)])
def test_exploration_quietens_with_progress(progress, deviation):
    settings = {"agent.lr": 1e-9, "agent.lr_min": 0, "agent.final_noise": 0.2, "network.log_std_init": 0}
    bench = Bench("Pendulum-v1", settings | {"collector.num_steps": 200, "agent.hold_noise": 0})
    bench.learn(bench.collect(), progress)
    rollout = bench.collect()["default"]
    assert (rollout.actions - rollout.outputs[..., :1]).std() == pytest.approx(deviation, rel=0.05)


def test_a_low_learning_rate_does_not_bring_the_late_costs_forward():
    bench = Bench("BipedalWalker-v3", {"agent.lr": 1e-4})
    for progress, expected in ((0, (1, 0)), (1, (0.55, 160))):
        bench.shared.cells.saved_progress = progress
        assert (bench.controls().noise, bench.worker.extensions[0].termination_cost) == expected


@pytest.mark.parametrize("recent_return", [np.nan, -50], ids=["no-episode-yet", "failures-end-first"])
@pytest.mark.parametrize(("saved", "after"), [(50_000, 40_000), (500_000, 500_007)], ids=["beginner", "trained"])
def test_a_restored_model_forgets_its_statistics_only_if_it_is_a_beginner(recent_return, saved, after):
    settings = {"env.forget_below": 0, "collector.num_envs": 1, "collector.num_steps": 7}
    start = Bench("Pendulum-v1", settings).plan.start
    start.policies["default"].observations = dataclasses.replace(Moments.empty(3, 3), count=saved)
    bench = Bench("Pendulum-v1", settings, start)
    bench.shared.cells.recent_return[:] = recent_return
    bench.collect()
    assert bench.shared.policies["default"].statistics()["observations"].count == after


def test_shaping_changes_training_rewards_but_not_reported_ones():
    shaping = {"env.timeout_reward": -100, "env.reward_scale": 2, "env.reward_floor": -20}
    bench = Bench(custom("Counter"), RAW | shaping | {"env.kwargs": {"truncate": True}})
    rollout, experience = bench.collect()["default"], bench.experience
    assert rollout.rewards.ravel().tolist()[:3] == [2, 4, -20]
    assert rollout.terminated[2]
    assert not rollout.truncated.any()
    assert experience.returns == {"default": [6, 6]}


def test_the_log_barrier_pulls_on_a_choice_however_unlikely():
    bench = Bench("CartPole-v1", {"agent.log_barrier": 0.5, "agent.lr_min": 0})
    logits = torch.tensor([[0.0, -30.0]], requires_grad=True)
    policy = Distribution(bench.algorithms["default"].policy.actor, logits)
    policy.log_barrier().sum().backward()
    assert logits.grad.tolist() == [[0.5, -0.5]]


@pytest.mark.parametrize(
    ("chances", "pull"),
    [
        ([0.7, 0.1, 0.1, 0.1], [0, 0, 0, 0]),
        ([0.6, 0.2, 0.16, 0.04], [0.15, 0.05, 0.04, -0.24]),
        ([0.88, 0.12, 0, 0], [0, 0, 0, 0]),
        ([0.92, 0.08, 0, 0], [0.46, -0.46, 0, 0]),  # an even chance is a half where only two are legal
    ],
)
def test_the_barrier_can_leave_likely_choices_alone(chances, pull):
    head = Bench("FrozenLake-v1").algorithms["default"].policy.actor
    logits = torch.tensor([chances]).log().clamp(min=-1e9).requires_grad_()
    Distribution(head, logits).log_barrier(0.2).sum().backward()
    assert logits.grad[0].tolist() == pytest.approx(pull, abs=1e-6)


def test_novelty_pays_the_rare_at_the_cost_of_the_common():
    bench = Bench("FrozenLake-v1", RAW | {"shaping.novelty": 1, "collector.num_steps": 200})
    bench.collect()
    rewards = bench.collect()["default"].rewards.ravel()
    reached = np.array(bench.experience.steps["default"].next_observations).argmax(2).ravel()
    assert rewards[reached == 0].mean() < 0 < rewards[reached > 5].mean()


@pytest.mark.parametrize("env", ["CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0"])
def test_by_default_the_reward_that_is_trained_on_is_the_tasks_own(env):
    bench = Bench(env, {"env.normalize_reward": False, "agent.lr_decay_frames": 1})
    for _ in range(6):
        bench.learn(rollouts := bench.collect(), progress=0.5)
    actions = bench.experience.steps["default"].actions[..., 0].clip(-1, 1)
    expected = {"CartPole-v1": 1, "MountainCar-v0": -1, "MountainCarContinuous-v0": -0.1 * actions**2}[env]
    np.testing.assert_allclose(rollouts["default"].rewards, expected, atol=1e-6)
