import numpy as np
import pytest
import torch

from hogwild.config.loading import build
from hogwild.learning import losses
from hogwild.learning.controls import Controls
from hogwild.learning.schedule import progress_at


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
    returns = losses.lambda_returns(rewards, gamma * ~terminated, next_values, ended, lam)
    np.testing.assert_allclose(returns - values, expected, atol=1e-5)


def test_n_step_returns_of_known_rewards():
    column = np.ones((3, 1))
    returns = losses.lambda_returns(column, 0.5 * column, 8 * column, np.zeros((3, 1), bool), 1.0)
    assert returns.ravel().tolist() == [2.75, 3.5, 5.0]


def test_the_surrogate_clips_only_the_gain():
    ratio, advantages = torch.tensor([2.0, 2.0, 0.5, 0.5]), torch.tensor([1.0, -1.0, 1.0, -1.0])
    assert losses.clipped_surrogate(ratio, advantages, 0.2).tolist() == pytest.approx([-1.2, 2.0, -0.5, 0.8])


@pytest.mark.parametrize(("kl", "expected"), [(0.02, 0.4), (0.01, 0.2), (0.001, 0.1)])
def test_the_kl_coefficient_moves_towards_its_target(kl, expected):
    assert losses.adapt_kl_coefficient(0.2, kl, 0.01) == expected


def learning_rate(config, frames, seconds, recent_return=None):
    return Controls.scheduled(config, progress_at(config, frames, seconds, recent_return)).lr


def test_the_learning_rate_falls_to_its_floor_over_either_budget():
    decay = {"agent.lr": 1.0, "agent.lr_min": 0.2}
    by_frames, by_time = build(decay, {"collector.total_frames": 100}), build(decay, {"training.max_seconds": 10})
    assert [learning_rate(by_frames, frames, 0) for frames in (0, 50, 900)] == pytest.approx([1, 0.6, 0.2])
    assert learning_rate(by_time, 0, 5) == pytest.approx(0.6)
    assert learning_rate(build(decay), 10**9, 10**6) == 1


def test_a_low_return_holds_the_learning_rate_up():
    config = build({"agent.lr": 1.0, "agent.lr_min": 0.2, "agent.lr_decay_frames": 100, "agent.lr_decay_reward": 40})
    rates = [learning_rate(config, 50, 0, score) for score in (-70, 10, 300, None)]
    assert rates == pytest.approx([1, 0.8, 0.6, 0.6])
