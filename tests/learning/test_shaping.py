import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import RAW, Bench, collect, custom

from hogwild import train
from hogwild.config.loading import flatten
from hogwild.config.schema import EnvConfig
from hogwild.envs.spaces import ObservationCodec
from hogwild.learning.controls import Controls
from hogwild.learning.penalties import penalised_loss
from hogwild.learning.rewards.novelty import Novelty
from hogwild.nets.distributions import Distribution
from hogwild.nets.normalizer import Moments, Normalizer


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
    bench, rollout = collect(custom("Counter"), settings | {"env.kwargs": {"truncate": truncate}})
    charged = Controls.scheduled(bench.config, progress).charge_endings(rollout.rewards, rollout.terminated)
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
    assert bench.shared.controls().termination_cost == pytest.approx(cost)


@pytest.mark.parametrize(("progress", "deviation"), [(0, 1), (0.5, 0.8), (1, 0.2)])
def test_exploration_quietens_with_progress(progress, deviation):
    settings = {"agent.lr": 1e-9, "agent.lr_min": 0, "agent.final_noise": 0.2, "network.log_std_init": 0}
    bench = Bench("Pendulum-v1", settings | {"collector.num_steps": 200})
    bench.learn(bench.collect(), progress)
    rollout = bench.collect()["default"]
    assert (rollout.actions - rollout.outputs[..., :1]).std() == pytest.approx(deviation, rel=0.05)


def test_a_low_learning_rate_does_not_bring_the_late_costs_forward():
    bench = Bench("BipedalWalker-v3", {"agent.lr": 1e-4})
    both = bench.shared.controls(), Controls.scheduled(bench.config, 1)
    assert [(controls.termination_cost, controls.noise) for controls in both] == [(0, 1), (160, 0.55)]


def test_the_collector_records_what_the_environment_gave():
    shaping = {"timeout_reward": -100, "reward_scale": 2, "reward_floor": -20}
    bench = Bench(custom("Counter"), RAW | flatten({"shaping": shaping, "env.kwargs.truncate": True}))
    raw = bench.worker.collector.record(bench.store.pull(), 3).rollouts["default"]
    assert (raw.rewards.ravel().tolist(), raw.truncated[2], raw.terminated[2]) == ([1, 2, 3], True, False)


@pytest.mark.parametrize("recent_return", [np.nan, -50], ids=["no-episode-yet", "failures-end-first"])
@pytest.mark.parametrize(("saved", "after"), [(50_000, 40_000), (500_000, 500_007)], ids=["beginner", "trained"])
def test_a_restored_model_forgets_its_statistics_only_if_it_is_a_beginner(recent_return, saved, after):
    settings = {"env.forget_below": 0, "collector.num_envs": 1, "collector.num_steps": 7}
    start = Bench("Pendulum-v1", settings).plan.start
    start.policies["default"].observations = Moments(saved, np.zeros(3), np.ones(3))
    bench = Bench("Pendulum-v1", settings, start)
    bench.shared.cells.recent_return[:] = recent_return
    bench.collect()
    assert bench.shared.policies["default"].statistics()["observations"].count == after


def test_shaping_changes_training_rewards_but_not_reported_ones():
    shaping = {"env.timeout_reward": -100, "env.reward_scale": 2, "env.reward_floor": -20}
    bench = Bench(custom("Counter"), RAW | shaping | {"env.kwargs": {"truncate": True}})
    experience = bench.worker.collect(bench.store.pull())
    rollout = experience.rollouts["default"]
    assert rollout.rewards.ravel().tolist()[:3] == [2, 4, -20]
    assert rollout.terminated[2]
    assert not rollout.truncated.any()
    assert experience.episode_rewards == {"default": [6, 6]}


def test_the_log_barrier_pulls_on_a_choice_however_unlikely():
    bench = Bench("CartPole-v1", {"agent.log_barrier": 0.5, "agent.lr_min": 0})
    logits = torch.tensor([[0.0, -30.0]], requires_grad=True)
    policy = Distribution(bench.learners["default"].policy.actor, logits)
    penalised_loss(torch.zeros(1), policy, Controls.scheduled(bench.config, 0.5).log_barrier, 0, 0).backward()
    assert logits.grad.tolist() == [[0.5 / 8 / 2, -0.5 / 8 / 2]]


@pytest.mark.parametrize(
    ("space", "seen"),
    [(spaces.Discrete(2), [0, 0, 0, 0, 1]), (spaces.Box(0, 99, (1,)), [[1.0], [3.5], [7.0], [9.9], [10.1]])],
)
def test_novelty_pays_the_rare_at_the_cost_of_the_common(space, seen):
    codec = ObservationCodec(space, False, 84)
    normalizer = Normalizer(Moments(1, np.zeros(codec.measured), np.full(codec.measured, 900)), codec.size, EnvConfig())
    bonus = Novelty(codec).bonus(codec.encode(np.array(seen))[None], normalizer, 1.0)
    np.testing.assert_allclose(bonus, [[-0.1, -0.1, -0.1, -0.1, 0.4]], atol=1e-6)


def test_far_values_are_new_however_far_the_last_ones_were():
    novelty = Novelty(ObservationCodec(spaces.Box(-np.inf, np.inf, (1,)), False, 84))
    normalizer = Normalizer(Moments(9, np.zeros(1), np.ones(1)), 1, EnvConfig())
    bonus = novelty.bonus(np.array([[[20.0], [20.0], [21.0]]]), normalizer, 1.0)
    assert bonus[0, 2] > bonus[0, 1]
