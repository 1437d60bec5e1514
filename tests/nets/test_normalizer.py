import numpy as np
import pytest
from gymnasium import spaces

from hogwild.config.loading import build
from hogwild.envs.spaces import PolicySpec
from hogwild.model import Policy
from hogwild.nets.normalizer import Moments, Normalizer


def normalizer(mean, var, settings=None):
    config = build({"network.model": "MLP"} | (settings or {}))
    policy = Policy(PolicySpec(["agent_0"], spaces.Box(-1, 1, (len(mean),)), spaces.Discrete(2)), config)
    return Normalizer(Moments(9, np.array(mean, float), np.array(var, float)), policy, config.env)


def gathered(batches):
    moments = Moments.empty(batches[0].shape[1], batches[0].shape[1])
    for batch in batches:
        moments = moments.merge(moments.of(batch.copy()))
    return moments


def test_merged_moments_are_those_of_all_samples():
    samples = np.random.default_rng(0).normal(1e6, 1e-2, (300, 3))
    moments = gathered(np.split(samples, [1, 1, 40, 200]))
    assert moments.count == 300
    np.testing.assert_allclose([moments.mean, moments.var], [samples.mean(0), samples.var(0)], rtol=1e-6)


def test_one_bad_reading_does_not_set_the_scale():
    samples = np.random.default_rng(0).uniform(-1, 1, (40, 256, 1))
    samples[[0, 30], 7] = 9999
    assert gathered(samples).var == pytest.approx(1 / 3, rel=0.05)


@pytest.mark.parametrize("unit", [1e-15, 1, 1e15])
def test_normalising_holds_at_any_scale_and_fills_gaps(unit):
    scaled = normalizer([10 * unit, 0.1], [4 * unit**2, 0])(np.array([[14 * unit, 0.1], [np.nan, 5]]))
    assert scaled.tolist() == [[2, 0], [0, 0]]


def test_outliers_stay_apart_unless_an_older_model_clips_them():
    far = np.array([[2.0], [50], [-100], [1e30]])
    assert normalizer([0], [1])(far).ravel() == pytest.approx([2, 5.8918, -6.5951, 71.0776], rel=1e-4)
    assert normalizer([0], [1], {"env.clip_obs": True})(far).ravel().tolist() == [2, 10, -10, 10]
