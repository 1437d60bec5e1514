import time

import numpy as np
import pytest
import torch
from helpers import Bench

from hogwild.algorithms import losses
from hogwild.algorithms.ppo import adapt_kl_coefficient, clipped_surrogate


@pytest.mark.parametrize("lam", [0.0, 0.8, 1.0])
@pytest.mark.parametrize("seed", range(4))
def test_returns_and_gae_match_the_sum_of_discounted_errors(lam, seed):
    random, gamma, (steps, slots) = np.random.default_rng(seed), 0.9, (12, 5)
    rewards, values, next_values = random.normal(size=(3, steps, slots))
    terminated, truncated = random.random((2, steps, slots)) < 0.15
    ended = terminated | truncated
    next_values[:-1] = np.where(ended[:-1], next_values[:-1], values[1:])
    errors = rewards + gamma * ~terminated * next_values - values
    expected = np.zeros((steps, slots))
    for start, slot in np.ndindex(steps, slots):
        for step in range(start, steps):
            expected[start, slot] += (gamma * lam) ** (step - start) * errors[step, slot]
            if ended[step, slot]:
                break
    returns = losses.lambda_returns(rewards, gamma * ~terminated, next_values, lam * ~ended)
    np.testing.assert_allclose(returns - values, expected, atol=1e-5)


def test_n_step_returns_of_known_rewards():
    column = np.ones((3, 1))
    returns = losses.lambda_returns(column, 0.5 * column, 8 * column, column)
    assert returns.ravel().tolist() == [2.75, 3.5, 5.0]


def test_the_surrogate_clips_only_the_gain():
    ratio, advantages = torch.tensor([2.0, 2.0, 0.5, 0.5]), torch.tensor([1.0, -1.0, 1.0, -1.0])
    assert clipped_surrogate(ratio, advantages, 0.2).tolist() == pytest.approx([-1.2, 2.0, -0.5, 0.8])


@pytest.mark.parametrize(("kl", "expected"), [(0.02, 0.4), (0.01, 0.2), (0.001, 0.1)])
def test_the_kl_coefficient_moves_towards_its_target(kl, expected):
    assert adapt_kl_coefficient(0.2, kl, 0.01) == expected


def learning_rate(settings, frames, seconds=0, recent_return=np.nan):
    shared = Bench("CartPole-v1", {"training.adapt": False, "agent.lr": 1.0, "agent.lr_min": 0.2} | settings).shared
    shared.cells.frames[0], shared.cells.recent_return[:] = frames, recent_return
    shared.cells.origin = time.monotonic() - seconds
    return shared.controls().lr


def test_the_learning_rate_falls_to_its_floor_over_either_budget():
    rates = [learning_rate({"collector.total_frames": 100}, frames) for frames in (0, 50, 900)]
    assert rates == pytest.approx([1, 0.6, 0.2])
    assert learning_rate({"training.max_seconds": 10_000}, 0, 5000) == pytest.approx(0.6, abs=1e-3)
    assert learning_rate({}, 10**9, 10**6) == 1


def test_a_low_return_holds_the_learning_rate_up():
    settings = {"agent.lr_decay_frames": 100, "agent.lr_decay_reward": 40}
    assert [learning_rate(settings, 50, 0, score) for score in (-70, 10, 300)] == pytest.approx([1, 0.8, 0.6])
