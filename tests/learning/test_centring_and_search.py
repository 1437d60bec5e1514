"""The centring of rewards follows a run's episodes, and its exploration reaches far."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import Bench

from hogwild import Trainer
from hogwild.nets.normalizer import reward_divisor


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
    bench = Bench(f"{__file__}:Wage", {"env.kwargs": {"lengths": lengths}})
    for _ in range(40):
        bench.learn(rollouts := bench.collect())
    rollout, returns = rollouts["default"], bench.shared.policies["default"].statistics()["returns"]
    rewards = rollout.rewards * reward_divisor(returns, bench.config.env)
    lost = rewards[~rollout.terminated].mean() - rewards[rollout.terminated].mean()
    assert lost == pytest.approx(steps_lost, rel=0.3, abs=0.01)


@pytest.mark.parametrize(
    ("env", "progress", "repeats"),
    [("MountainCarContinuous-v0", 0, 0.9), ("MountainCarContinuous-v0", 0.3, 0), ("Pendulum-v1", 0, 0)],
)
def test_noise_is_held_only_while_rewards_tell_nothing(env, progress, repeats):
    bench = Bench(env, {"collector.num_steps": 60})
    bench.learn(bench.collect(), progress)
    rollout = bench.collect()["default"]
    noise = (rollout.actions - rollout.outputs[..., :1])[..., 0]
    assert (np.abs(np.diff(noise, axis=0)) < 1e-6).mean() == pytest.approx(repeats, abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_a_far_goal_is_found_though_every_step_towards_it_costs(seed):
    assert Trainer("MountainCarContinuous-v0", timesteps=400_000, seed=seed).run().final["mean_reward"] > 80
