import pytest

from hogwild.evaluation.goals import Threshold, Verdict
from hogwild.evaluation.play import Episode
from hogwild.evaluation.scores import interquartile_mean
from hogwild.storage.score import Outliers


def test_the_interquartile_mean_drops_each_outer_quarter():
    assert interquartile_mean([100, 1, 2, 3, 4, -100, 50, -50]) == 2.5
    assert interquartile_mean([7]) == 7


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        ([320] * 100, Verdict.MET),
        ([320] * 99, Verdict.UNDECIDED),
        ([299] * 100, Verdict.MISSED),
        ([302] * 100, Verdict.UNDECIDED),  # one unseen fall would sink it
        ([320] * 96 + [-100] * 4, Verdict.UNDECIDED),
        ([320] * 380 + [-100] * 20, Verdict.MISSED),
    ],
)
def test_a_solve_needs_a_margin_beyond_the_noise(rewards, expected):
    episodes = [Episode(seed, reward=reward) for seed, reward in enumerate(rewards)]
    assert Threshold(300, 100, Outliers(), lowest=-100).judge(episodes) == expected
