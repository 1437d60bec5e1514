"""A limit is confirmed wrongly in at most one run of twenty, however often the run looks."""

import numpy as np
import pytest
from helpers import Bench, evaluate, saved, summary, trap

from hogwild.evaluation.goals import Verdict, level_of_attempt, log_wealths, shows
from hogwild.evaluation.play import Episode
from hogwild.extensions.limits.goal import KeptLimit, least_episodes
from hogwild.extensions.limits.limit import Limit
from hogwild.storage.score import Outliers

SHARE, SUM = Limit.parse("heat<=1", 0.99), Limit.parse("sum(cost)<=25", 0.99)
LOOKS = range(50, 2001, 50)


def measured(limit, values):
    return [Episode(seed, measures={limit.text: value}) for seed, value in enumerate(values)]


def is_ever_shown(kept, level):
    """Whether a share of 99% is shown after any number of these episodes."""
    return shows(log_wealths(kept - 0.99, -0.99).cumsum(1).T, level).any()


def test_the_episodes_that_confirm_99_percent_are_enough():
    least, goal = least_episodes(0.99), KeptLimit(SHARE)
    reports = [goal.report(measured(SHARE, [0] * count), 0.05) for count in (least - 5, least)]
    assert [report["confirmed"] for report in reports] == [False, True]
    assert (0.99**least < 0.05, least < 400, reports[1]["least_share"]) == (True, True, pytest.approx(0.99, abs=1e-4))


@pytest.mark.parametrize(("share", "least", "most"), [(0.9899, 0, 0.05), (0.9975, 0.9, 1)])
def test_the_rate_at_which_a_share_is_confirmed(share, least, most):
    kept = np.random.default_rng(0).random((600, max(LOOKS))) < share
    assert least <= np.mean([is_ever_shown(run, 0.05) for run in kept]) <= most


def test_twenty_models_in_a_row_share_the_chance_of_a_false_confirmation():
    runs = np.random.default_rng(0).random((200, 20, 1000)) < 0.9899
    confirmed = [any(is_ever_shown(kept, level_of_attempt(j)) for j, kept in enumerate(run, 1)) for run in runs]
    assert np.mean(confirmed) <= 0.05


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
    runs, goal = [measured(SUM, draw(random, max(LOOKS))) for _ in range(60)], KeptLimit(SUM)
    goal.outliers = outliers
    confirmed = [any(goal.judge(run[:n]) == Verdict.MET for n in LOOKS[::6]) for run in runs]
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
    # The return is at most half of the valve's travel and of its first and last positions.
    assert 3 < summary()["final"]["mean_reward"] <= (19 * 0.5 + 2) / 2
