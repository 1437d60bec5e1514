"""Settings that follow the run's episodes."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from helpers import Bench

from hogwild.config.loading import build
from hogwild.config.schema import Config
from hogwild.learning.controls import Controls
from hogwild.nets.normalizer import reward_divisor
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.trials.from_training import Novelty, Played, TerminationCost, Timescale

LENGTHS = range(10, 100, 3)


def played(episodes=(), age=0):
    lengths, returns = np.reshape(episodes, (-1, 2)).T
    return Played(None, lengths, returns, [], age, None)


def adjusted(trial, **scheduled):
    trial.adjust(
        controls := dataclasses.replace(Controls.scheduled(Config()), **scheduled),
        build({"training.on_trial": ["agent.gamma"]}),
    )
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


@pytest.mark.parametrize(
    ("lengths", "age", "gamma", "common_length"),
    [
        ([], 0, 0.99, 0),
        ([100, 100], 0, 0.99, 100),
        ([500, 500], 0, 0.996, 500),
        ([400, 600], 0, 0.99, 0),
        ([5000], 0, 0.998, 5000),
        ([], 3000, 0.998, 0),  # it never ends
        ([1000, 20] + [1000] * 50, 0, 0.99, 0),
    ],
)
def test_the_horizon_starts_at_half_of_an_episode_while_all_last_equally_long(lengths, age, gamma, common_length):
    trial = Timescale()
    for seen in (*(played([(length, 0)]) for length in lengths), played(age=age)):
        trial.observe(seen)
    controls = adjusted(trial)
    assert (controls.gamma, controls.common_length) == pytest.approx((gamma, common_length), abs=1e-5)


@pytest.mark.parametrize(("length", "spent", "gamma"), [(1000, 0.5, 0.995), (1000, 1, 0.992), (500, 1, 0.99)])
def test_the_horizon_shrinks_to_an_eighth_of_an_episode(length, spent, gamma):
    trial = Timescale()
    trial.observe(played([(length, 0)]))
    assert adjusted(trial, spent=spent).gamma == pytest.approx(gamma)


class Wage(gym.Env):
    """Pays about 1 a step, and ends after one of `lengths` steps. It shows no clock."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, lengths):
        self.lengths = lengths

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.choice(self.lengths)
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        self.left -= 1
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), 1 + 0.01 * action, not self.left, False, {}


@pytest.mark.parametrize(("lengths", "steps_lost"), [([10], 0), ([9, 11], 9)])
def test_centring_charges_an_ending_only_if_it_could_have_come_later(lengths, steps_lost):
    bench = Bench(f"{__file__}:Wage", {"env.kwargs": {"lengths": lengths}, "shaping.novelty": 0})
    for _ in range(40):
        bench.learn(rollouts := bench.collect())
    rollout, returns = rollouts["default"], bench.shared.policies["default"].statistics()["returns"]
    rewards = rollout.rewards * reward_divisor(returns, bench.config.env)
    lost = rewards[~rollout.terminated].mean() - rewards[rollout.terminated].mean()
    assert lost == pytest.approx(steps_lost, rel=0.3, abs=0.01)


def test_what_the_user_sets_is_not_on_trial():
    def on_trial(settings):
        return plan_new(Request({"env.id": "Pendulum-v1"} | settings)).config.training.on_trial

    assert on_trial({}) == ["agent.gamma", "shaping.novelty", "shaping.termination_cost"]
    assert on_trial({"shaping.termination_cost": 3, "agent.gamma": 0.9}) == ["shaping.novelty"]


@pytest.mark.parametrize(
    ("env", "left"), [("MountainCar-v0", 4), ("MountainCarContinuous-v0", 4), ("Pendulum-v1", 0), ("CartPole-v1", 0)]
)
@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_novelty_lasts_while_rewards_are_alike_or_only_charge_for_effort(env, left, factor):
    def make():
        return gym.wrappers.TransformReward(gym.make(env), lambda reward: factor * reward)

    bench = Bench(plan=plan_new(Request({"env.id": "<factory>:make", "collector.workers": 1}, make)))
    for _ in range(24 if not left else 4):
        bench.learn(bench.collect())
    assert bench.shared.controls().novelty == left


@pytest.mark.parametrize(("flat", "informative", "left"), [(0, 1, 0), (3, 1, 3), (50, 5, 3), (50, 20, 0)])
def test_novelty_fades_slowly_only_after_rewards_that_told_nothing(flat, informative, left):
    bench, trial = Bench("MountainCar-v0"), Novelty()
    bench.collect()
    seen = Played.by(next(iter(bench.worker.collector.writers.values())))
    ending = seen._replace(raw=seen.raw._replace(terminated=np.ones_like(seen.raw.terminated)))
    for rollout in [seen] * flat + [ending] * informative:
        trial.observe(rollout)
    assert adjusted(trial, novelty=4).novelty == left


def test_a_run_that_seeks_a_rare_reward_keeps_its_noise():
    bench = Bench("MountainCarContinuous-v0")
    for _ in range(150):
        bench.learn(bench.collect())
    assert bench.experience.rollouts["default"].actions.std() > 0.2
