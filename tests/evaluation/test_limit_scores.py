"""A limit is confirmed wrongly in at most one run of twenty, however often the run looks."""

import numpy as np
import pytest
from helpers import Bench, evaluate, saved, summary, trap

from hogwild.envs.limit_scores import LimitScore, least_episodes, level_of_attempt, shows_share
from hogwild.envs.limits import Limit
from hogwild.envs.outliers import Outliers

SHARE, SUM = Limit.parse("heat<=1", 0.99), Limit.parse("sum(cost)<=25", 0.99)
LOOKS = range(50, 2001, 50)


def test_449_clean_episodes_confirm_99_percent():
    assert [LimitScore.of(SHARE, [0] * count).confirmed for count in (448, 449)] == [False, True]
    assert (least_episodes(0.99), LimitScore.of(SHARE, [0] * 449).least_share) == (449, pytest.approx(0.99, abs=2e-5))


@pytest.mark.parametrize(("share", "least", "most"), [(0.9899, 0, 0.05), (0.9975, 0.9, 1)])
def test_the_rate_at_which_a_share_is_confirmed(share, least, most):
    kept = (np.random.default_rng(0).random((300, max(LOOKS))) < share).cumsum(1)
    assert least <= np.mean([any(shows_share(0.99, run[n - 1], n, 0.05) for n in LOOKS) for run in kept]) <= most


def test_twenty_models_in_a_row_share_the_chance_of_a_false_confirmation():
    kept = (np.random.default_rng(0).random((100, 20, 1000)) < 0.9899).cumsum(2)

    def confirms(run):
        attempts = enumerate(run, 1)
        return any(shows_share(0.99, k[n - 1], n, level_of_attempt(j)) for j, k in attempts for n in (550, 750, 1000))

    assert np.mean([confirms(run) for run in kept]) <= 0.05


@pytest.mark.parametrize(
    ("draw", "outliers", "least", "most"),
    [
        pytest.param(lambda r, n: 1000 * (r.random(n) < 0.05), Outliers(), 0, 0, id="a spill in twenty"),
        pytest.param(lambda r, n: 2501 * (r.random(n) < 0.01), Outliers(), 0, 0.05, id="one in a hundred"),
        pytest.param(lambda r, n: 6e4 * (r.random(n) < 5e-4), Outliers(high=6e4), 0, 0.05, id="known from training"),
        pytest.param(lambda r, n: r.exponential(25.01, n), Outliers(), 0, 0.05, id="just over"),
        pytest.param(lambda r, n: r.normal(23, 8, n), Outliers(), 0.95, 1, id="kept"),
    ],
)
def test_the_rate_at_which_a_mean_is_confirmed(draw, outliers, least, most):
    random = np.random.default_rng(0)
    runs = [draw(random, max(LOOKS)) for _ in range(150)]
    confirmed = [any(LimitScore.of(SUM, run[:n], outliers).confirmed for n in LOOKS[::3]) for run in runs]
    assert least <= np.mean(confirmed) <= most


def test_training_remembers_a_spill_and_a_few_clean_episodes_confirm_nothing(cli):
    bench = Bench(trap("RareSpill"), {"limits.rules": [SUM.text]})
    for _ in range(5):
        bench.collect()
    assert bench.shared.outliers[SUM.text].high == 1000
    words = "--env", trap("RareSpill"), "--limit", SUM.text, "--num-episodes", 10, "--seed", 100
    report = evaluate(cli, saved(trap("RareSpill")), *words)["limits"][SUM.text]
    assert (report["mean"], report["confirmed"]) == (0, False)


@pytest.mark.parametrize("env", ["Valves", "valves_batch"])
def test_smoothness_is_that_of_the_busiest_action(cli, env):
    words = "--env", trap(env), "--smooth", 0.6, "--baseline", trap("chatter"), "--num-episodes", 3
    report = evaluate(cli, saved(trap("Valves")), *words)["baseline"]["limits"]["smooth<=0.6"]
    assert (report["mean"], report["kept"]) == (pytest.approx(2), False)


@pytest.mark.slow
def test_training_calms_the_one_valve_that_chatters(cli):
    cli("--env", trap("Valves"), "--smooth", 0.5, "--timesteps", 300_000, "--run-dir", "run")
    assert summary()["limits"]["smooth<=0.5"]["kept"]
    assert 3 < summary()["final"]["mean_reward"] < 5.3  # a change of 0.5 a step earns 5
