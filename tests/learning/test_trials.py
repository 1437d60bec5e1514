"""Choices that could hold a policy back apply only while the run's episodes bear them out."""

import dataclasses
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from helpers import Bench

from hogwild.config.schema import Config
from hogwild.learning.controls import Controls
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.trials.from_training import Novelty, Played, TerminationCost

LENGTHS = range(10, 100, 3)


def played(rewards=((0,),), episodes=(), timeouts=()):
    return Played(SimpleNamespace(rewards=np.array(rewards)), None, episodes, list(timeouts), None, 1)


def adjusted(trial, **scheduled):
    trial.adjust(controls := dataclasses.replace(Controls.scheduled(Config()), **scheduled), Config())
    return controls


@pytest.mark.parametrize(
    ("episodes", "cost"),
    [
        ([], 0),
        ([(steps, 2.0 * steps) for steps in LENGTHS], 10),
        ([(steps, 2.0 * steps) for steps in LENGTHS] + [(500, 1000.0 + steps) for steps in LENGTHS] * 2, 10),
        ([(steps, 100.0 - steps) for steps in LENGTHS], 0),  # the ending is a success
        ([(steps, 1.0) for steps in LENGTHS], 0),
        ([(steps, 2.0 * steps) for steps in LENGTHS] + [(500, 5.0)] * 9, 0),  # it has learnt to linger
    ],
)
def test_an_ending_costs_only_while_longer_episodes_earn_more(episodes, cost):
    trial = TerminationCost()
    for episode in episodes:
        trial.observe(played(episodes=[episode]))
    assert adjusted(trial, termination_cost=10).termination_cost == cost


@pytest.mark.parametrize(("env", "cost"), [("CartPole-v1", 10), ("FrozenLake-v1", 0)])
def test_a_worker_judges_by_its_own_episodes(env, cost):
    settings = {"shaping.termination_cost": 10, "training.on_trial": ["shaping.termination_cost"]}
    bench = Bench(env, settings | {"training.adapt": False})
    for _ in range(8):
        bench.learn(bench.collect())
    assert bench.shared.controls().termination_cost == cost


class Harvest(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, payoff):
        self.payoff = payoff

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.t += 1
        reward = self.np_random.uniform(-1, 1) + self.payoff * (self.t == 100)
        return self.observation_space.sample(), reward, False, self.t == 100, {}


@pytest.mark.parametrize(
    ("payoff", "on_trial", "cut"), [(0, True, True), (50, True, False), (-50, True, False), (50, False, True)]
)
def test_early_restarts_end_once_they_are_seen_to_hide_a_payoff(payoff, on_trial, cut):
    settings = {"training.adapt": False, "collector.num_steps": 130, "collector.episode_growth": 1e-9}
    settings |= {"training.on_trial": ["collector.episode_growth"] * on_trial, "env.kwargs": {"payoff": payoff}}
    bench = Bench(f"{__file__}:Harvest", settings)
    for _ in range(3):  # the episodes that are under way keep their cuts
        bench.learn(bench.collect())
    assert bench.worker.collector.writers["default"].restarted.any() == cut


@pytest.mark.parametrize(("env", "cuts"), [("Hopper-v5", False), ("HalfCheetah-v5", True)])
def test_early_restarts_end_where_episodes_end_by_themselves(env, cuts):
    bench = Bench(env, {"env.backend": "gymnasium"})
    bench.shared.cells.frames[0] = 10_000
    for _ in range(20):
        bench.learn(bench.collect())
    assert bool(bench.shared.controls().restart_frames) == cuts


def test_novelty_fades_as_episodes_reach_their_goal():
    (trial := Novelty()).observe(played(timeouts=[False] * 7))
    assert adjusted(trial, novelty=1).novelty == pytest.approx(0.3)


def test_what_the_user_sets_is_not_on_trial():
    def on_trial(settings):
        return plan_new(
            Request({"env.id": "Hopper-v5", "env.backend": "gymnasium"} | settings)
        ).config.training.on_trial

    assert on_trial({}) == ["agent.gamma", "shaping.termination_cost", "collector.episode_growth"]
    assert on_trial({"shaping.termination_cost": 3, "agent.gamma": 0.9}) == ["collector.episode_growth"]


@pytest.mark.parametrize(("rewards", "left"), [([-1, -1, -1], 10), ([0, 0, 1], 8), ([-0.1, -0.05, 0], 10)])
def test_novelty_fades_where_a_reward_is_found_in_episodes_that_never_end(rewards, left):
    (trial := Novelty()).observe(played(np.tile(rewards, (2, 1)).T))
    assert adjusted(trial, novelty=10).novelty == left


class Scripted(gym.Env):
    """Each episode earns one reward in its first ten steps, and another in the other twenty."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, script, unit, offset):
        self.script, self.episode = unit * np.array(script) + offset, -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.episode = 0, min(self.episode + 1, len(self.script) - 1)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        return np.zeros(1, np.float32), self.script[self.episode, int(self.t > 10)], False, self.t == 30, {}


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e3, -1e4)])
@pytest.mark.parametrize(
    ("script", "stretches"),
    [
        ([(0, 0), (1, 1)], (1, 1)),
        ([(1, 0)], (1, 1)),  # the task pays early, whatever the policy
        ([(0, 0), *[(2, 0), (0, 0)] * 20], (1, 1)),  # luck
        ([(0, 0), (1, 0)], (10, 1)),
        ([(0, 0), *[(1, 0)] * 10, (1, 1)], (10, 10)),
    ],
)
def test_the_horizon_stretches_for_a_shortsighted_policy_and_stays_so_only_if_that_pays(
    script, stretches, unit, offset
):
    settings = {"training.adapt": False, "training.on_trial": ["agent.gamma"], "agent.gamma": 0.9}
    settings |= {"collector.num_envs": 1, "collector.num_steps": 30, "network.hidden_size": 4}
    settings |= {"env.kwargs": {"script": [list(item) for item in script], "unit": unit, "offset": offset}}
    bench = Bench(f"{__file__}:Scripted", settings)
    for episodes, stretch in zip((8, 30), stretches, strict=True):
        for _ in range(episodes):
            bench.learn(bench.collect())
        assert bench.learners["default"].controls.stretch == stretch
        assert bench.worker.collector.rewards["default"].normalizer.gamma == pytest.approx(1 - 0.1 / stretch)
    resumed = Bench(f"{__file__}:Scripted", settings, bench.shared.snapshot())
    resumed.learn(resumed.collect())
    assert resumed.learners["default"].controls.stretch == stretches[-1]


def test_a_run_that_seeks_a_rare_reward_keeps_its_noise():
    bench = Bench("MountainCarContinuous-v0")
    for _ in range(150):
        bench.learn(bench.collect())
    assert bench.experience.rollouts["default"].actions.std() > 0.2
