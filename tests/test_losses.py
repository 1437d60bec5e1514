import numpy as np
import pytest
import torch

from hogwild import losses, verdict
from hogwild.learner import learning_rate
from hogwild.normalizer import Moments, Normalizer
from hogwild.scores import interquartile_mean
from hogwild.settings import build
from hogwild.verdict import Verdict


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


def test_merged_moments_are_those_of_the_finite_samples():
    samples = np.random.default_rng(0).normal(1e6, 1e-2, (300, 3))
    moments = Moments.empty(3)
    for part in np.split(samples, [1, 1, 40, 200]):
        moments = moments.merge(Moments.of(np.vstack([part, [np.nan, 0, 0]])))
    assert moments.count == 300
    np.testing.assert_allclose([moments.mean, moments.var], [samples.mean(0), samples.var(0)], rtol=1e-6)


def test_normalising_clips_and_fills_gaps():
    normalizer = Normalizer(Moments(9, np.array([10.0, 0.1]), np.array([4.0, 0])), 3, build().env)
    assert normalizer(np.array([[14, 0.1, 1], [np.nan, 5, 0]])).tolist() == [[2, 0, 1], [0, 10, 0]]


def test_the_interquartile_mean_drops_each_outer_quarter():
    assert interquartile_mean([100, 1, 2, 3, 4, -100, 50, -50]) == 2.5
    assert interquartile_mean([7]) == 7


@pytest.mark.parametrize(
    ("rewards", "last_round", "expected"),
    [
        ([320] * 100, False, Verdict.SOLVED),
        ([299] * 100, False, Verdict.FAILED),
        ([302] * 100, False, Verdict.UNSURE),  # one unseen fall would sink it
        ([320] * 96 + [-100] * 4, False, Verdict.UNSURE),
        ([320] * 381 + [-100] * 19, True, Verdict.FAILED),
        ([300] * 400, True, Verdict.SOLVED),
    ],
)
def test_a_solve_needs_a_margin_beyond_the_noise(rewards, last_round, expected):
    assert verdict.judge(rewards, threshold=300, worst=-100, last_round=last_round) == expected


def test_a_candidate_is_dropped_only_when_it_cannot_recover():
    assert not verdict.hopeless([-100, -100], 300, 100, typical_best=310)
    assert verdict.hopeless([-100, -100, -100], 300, 100, typical_best=310)
