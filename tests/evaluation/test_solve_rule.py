import pytest

from hogwild.evaluation import solve_rule
from hogwild.evaluation.scores import interquartile_mean
from hogwild.evaluation.solve_rule import Verdict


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
    assert solve_rule.judge(rewards, threshold=300, worst=-100, last_round=last_round) == expected


def test_a_candidate_is_dropped_only_when_it_cannot_recover():
    assert not solve_rule.hopeless([-100, -100], 300, 100, typical_best=310)
    assert solve_rule.hopeless([-100, -100, -100], 300, 100, typical_best=310)
