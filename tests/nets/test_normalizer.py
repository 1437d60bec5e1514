import numpy as np
import pytest

from hogwild.config.loading import build
from hogwild.nets.normalizer import Moments, Normalizer


def test_merged_moments_are_those_of_the_finite_samples():
    samples = np.random.default_rng(0).normal(1e6, 1e-2, (300, 3))
    moments = Moments.empty(3)
    for part in np.split(samples, [1, 1, 40, 200]):
        moments = moments.merge(Moments.of(np.vstack([part, [np.nan, 0, 0]])))
    assert moments.count == 300
    np.testing.assert_allclose([moments.mean, moments.var], [samples.mean(0), samples.var(0)], rtol=1e-6)


def test_normalising_clips_and_fills_gaps():
    normalizer = Normalizer(Moments(9, np.array([10.0, 0.1]), np.array([4.0, 0])), 3, build().env)
    assert normalizer(np.array([[14, 0.1, 1], [np.nan, 5, 0]])).tolist() == [[2, 0, 1], [0, 0, 0]]


def test_outliers_stay_apart_unless_an_older_model_clips_them():
    moments, far = Moments(9, np.zeros(1), np.ones(1)), np.array([[2.0], [50], [-100], [1e30]])
    assert Normalizer(moments, 1, build().env)(far).ravel() == pytest.approx([2, 5.8918, -6.5951, 71.0776], rel=1e-4)
    assert Normalizer(moments, 1, build({"env.clip_obs": True}).env)(far).ravel().tolist() == [2, 10, -10, 10]
