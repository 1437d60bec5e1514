"""A batch or a wrapper is read as it is, or refused with the cause."""

import contextlib
import functools

import gymnasium as gym
import numpy as np
import pytest
import traps
from stable_baselines3.common import vec_env

from hogwild import UsageError
from hogwild.config import loading
from hogwild.envs.backends.vector import VectorBatch
from hogwild.envs.batch import UNWATCHED
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request


def planned(make):
    return plan_new(Request({"env.id": "<factory>:make", "collector.workers": 1}, objects={"env.id": [make]})).config


def normalised(frozen=False):
    env = gym.wrappers.NormalizeObservation(traps.Oven())
    env.update_running_mean = not frozen
    return env


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (traps.normalised_batch, "VecNormalize normalises observations"),
        (lambda: vec_env.VecMonitor(traps.normalised_batch()), "VecNormalize normalises observations"),
        (lambda: gym.wrappers.TimeLimit(normalised(), 9), "NormalizeObservation normalises observations"),
        (lambda: gym.wrappers.NormalizeReward(traps.Oven()), "NormalizeReward normalises rewards"),
        (lambda: gym.wrappers.vector.NormalizeObservation(traps.potholes_batch(2)), "normalises observations"),
        (lambda: gym.vector.AsyncVectorEnv([normalised] * 2), "each copy normalises observations"),
    ],
)
def test_running_statistics_outside_the_model_are_refused(make, cause):
    with pytest.raises(UsageError, match=cause):
        planned(make)


def test_frozen_statistics_are_part_of_the_environment():
    assert planned(lambda: gym.vector.SyncVectorEnv([functools.partial(normalised, True)] * 2)).facts.batched


class BaysInInfo(traps.Bays):
    action_masks = None

    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": np.arange(4) == self.free}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": np.arange(4) == self.free}


@pytest.mark.parametrize(
    "make",
    [
        traps.subprocess_batch,
        lambda: vec_env.VecMonitor(traps.subprocess_batch()),
        lambda: vec_env.VecMonitor(vec_env.DummyVecEnv([BaysInInfo] * 4)),
        lambda: gym.vector.AsyncVectorEnv([traps.Bays] * 4),
    ],
)
def test_masks_are_found_in_other_processes_and_under_wrappers(make):
    assert planned(make).facts.mask_source
    with contextlib.closing(make()) as batch:
        envs = VectorBatch(batch, loading.build({"facts.mask_source": "info"}), UNWATCHED)
        envs.reset([0], [0])
        steps = [envs.step(envs.masks.argmax(1)[:, None]) for _ in range(25)]
    assert all((step.rewards == step.acted).all() for step in steps)


@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_fraction_in_info_survives_a_whole_number_before_it(kind, mode):
    with contextlib.closing(kind([traps.Potholes] * 4, autoreset_mode=mode)) as batch:
        envs = VectorBatch(batch, loading.build(), UNWATCHED)
        seen = envs.reset([0], [0])
        for _ in range(100):
            step = envs.step(np.ones((4, 1)))
            costs = envs.numbers(np.arange(4)).get("cost", np.zeros(4))
            assert costs[step.acted] == pytest.approx(0.9 * seen[step.acted, 0])
            seen = envs.observations


class LateLaunch(traps.Launch):
    """Pays in its second step, for the first action or for remembering the cue."""

    def __init__(self, remembers, num_envs=8):
        super().__init__(num_envs)
        self.remembers = remembers

    def step(self, actions):
        earlier, cue, first = getattr(self, "actions", actions), self.cue, self.first
        seen, _, *rest = super().step(actions)
        self.actions = actions
        noise = self.np_random.uniform(-1, 1, seen.shape)
        return seen if self.remembers else noise, ((actions if self.remembers else earlier) == cue) * (not first), *rest


@pytest.mark.parametrize("make", [traps.Launch, lambda: LateLaunch(True), lambda: LateLaunch(False)])
def test_a_batch_that_resets_at_once_must_say_so(make):
    with pytest.raises(UsageError, match="declares no autoreset_mode"):
        planned(make)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1"])
def test_a_batch_that_resets_in_the_next_step_need_not(env):
    def make():
        batch = gym.make_vec(env, 4, "sync")
        batch.metadata = {}
        return batch

    assert planned(make).facts.batched


def test_a_step_of_six_values_gets_the_advice_for_costs():
    class Costly(traps.Oven):
        def step(self, action):
            return self.deal(), 0.0, 1.0, False, False, {}

    with pytest.raises(UsageError, match=r"SafetyGymnasium2Gymnasium.*sum\(cost\)"):
        planned(Costly)


def test_a_generator_that_each_reset_makes_anew_is_no_sign_of_an_ignored_seed():
    class Highway(traps.Oven):
        def reset(self, **options):
            self.action_space = gym.spaces.Box(-1, 1, (1,))
            self.action_space.sample()
            return super().reset(**options)

    assert not planned(Highway).facts.ignores_seed
