"""Variants, and the statistics that compare them."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from helpers import HOGWILD, wait_for

from hogwild.benchmark import statistics
from hogwild.benchmark.comparison import write_comparison
from hogwild.benchmark.logs import Run, RunLog
from hogwild.storage.metrics import Point

IDEA = """
from hogwild.algorithms import A3C

class Mine(A3C):
    def loss(self, batch):
        loss, metrics = super().loss(batch)
        return loss, metrics | {"mine": 1}
"""


def results(**scores):
    """None stands for a run that failed."""
    return [
        (
            Run(name, seed),
            None if score is None else RunLog(20, 2, {"eval_reward": [Point(10, 1, 0), Point(20, 2, score)]}),
        )
        for name, own in scores.items()
        for seed, score in enumerate(own)
    ]


def compared(tasks):
    text = write_comparison(tasks, Path())
    return json.loads(Path("comparison.json").read_text())["variants"], text


def test_the_statistics_have_known_values():
    ours = np.array([1.0, 2, 3, 100]), np.array([4.0, 5, 6, 7])
    theirs = np.array([0.0, 2, 2.5, 200]), np.array([0.0, 0, 0, 0])
    assert statistics.pooled_iqm(*ours) == (3 + 4 + 5 + 6) / 4
    assert statistics.improvement(*ours, *theirs) == ((1 + 1.5 + 3 + 3) / 16 + 1) / 2
    assert statistics.profile(ours, np.array([0, 3, 7])).tolist() == [1, (1 / 4 + 1) / 2, 1 / 8]
    # Seeds are drawn within tasks, so tasks that differ add nothing to the interval.
    assert statistics.interval(statistics.pooled_iqm, [np.zeros(4), np.ones(4)]) == [0.5, 0.5]


def test_luck_is_that_of_the_exact_rank_test():
    ours, theirs = np.array([3.0, 5, 6, 8, 9]), np.array([0.0, 1, 2, 4, 7])
    exact = scipy.stats.mannwhitneyu(ours, theirs, method="exact").pvalue
    assert statistics.luck([ours], [theirs]) == pytest.approx((exact, 2 / 252), abs=0.006)


@pytest.mark.parametrize("studies", [60, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("outcomes", ["normal", "two kinds"])
def test_equal_variants_are_called_different_in_at_most_one_study_of_twenty(studies, outcomes):
    """Each has three variants, two tasks and five seeds."""
    random = np.random.default_rng(0)
    wrong = 0
    for _ in range(studies):
        first, *others = random.normal(size=(3, 2, 5)) + (outcomes == "two kinds") * 20 * (
            random.random((3, 2, 5)) < 0.3
        )
        wrong += any(statistics.verdict(other, first, len(others))[0] in ("better", "worse") for other in others)
    assert wrong <= scipy.stats.binom.ppf(0.99 if studies < 1000 else 0.5, studies, 0.05)


def test_tasks_count_alike_and_a_clear_lead_is_called():
    small = results(base=[0, 1, 2, 3, 4], good=[6, 7, 8, 9, 10], same=[4, 3, 2, 1, 0])
    large = results(base=[0, 100, 200, 300, 400], good=[600, 700, 800, 900, 1000], same=[0, 100, 200, 300, 400])
    variants, _ = compared({"small": small, "large": large})
    assert [row["iqm"] for row in variants.values()] == pytest.approx([0.2, 0.8, 0.2])
    assert [row["probability_of_improvement"] for row in variants.values()] == [0.5, 1, 0.5]
    assert [variants[name]["verdict"] for name in ("good", "same")] == ["better", "no clear difference"]
    assert 0.6 < variants["good"]["interval"][0] < 0.8 < variants["good"]["interval"][1] < 1
    assert [Path(f"figures/{name}.pdf").read_bytes()[:4] for name in ("scores", "curves")] == [b"%PDF"] * 2


@pytest.mark.parametrize("seeds", [1, 3])
def test_few_seeds_cannot_tell_even_a_clean_sweep(seeds):
    variants, text = compared({"task": results(base=range(seeds), good=range(10, 10 + seeds))})
    assert (variants["good"]["verdict"], variants["good"]["iqm"]) == ("too few seeds to tell", 10 + seeds // 2)
    assert "Use 5 or more" in text


def test_failed_runs_are_named_and_names_stay_text():
    variants, text = compared(
        {"t": results(**{"base": [1, 2], "[a_b] & 5% \\input{x}": [3, None], "broken": [None, None]})}
    )
    assert "broken" not in variants
    assert "has 1 run that did not finish" in text
    assert "broken has 2 runs that did not finish, so it is left out" in text
    assert r"{[}a\_b] \& 5\% \textbackslash{}input\{x\} & 3.00" in Path("comparison.tex").read_text()


@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        ("agent.lr=1e-4", "a name of its own"),
        ("a seed=3", "must be the same for all"),
        ("a agent.lrr=3", "agent.lr"),
        ("a 'b", "Cannot read"),
        ("a algo=sac", "In the variant a: sac needs continuous"),
        ("a optimizer.alpha=0.5", "would do nothing"),
    ],
)
def test_a_bad_variant_is_refused_before_anything_runs(refused, variant, cause):
    assert cause in refused("benchmark", "--envs", "CartPole-v1", "--variant", variant)
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_a_study_is_killed_resumed_and_added_to(cli, refused):
    Path("idea.py").write_text(IDEA)
    words = ["benchmark", "--timesteps", "2000", "--outdir", "out", "--eval-episodes", "1", "--seeds", "1"]
    variants = ["--variant", "base", "--variant", "mine algo=idea.py:Mine"]
    with subprocess.Popen([*HOGWILD, *words, *variants, "--envs", "CartPole-v1", "Pendulum-v1"]) as process:
        wait_for(Path("out/CartPole-v1/runs/mine/seed_1/latest.dat").exists, 120)
        process.kill()
    wait_for(Path("out/CartPole-v1/runs/mine/seed_1/summary.json").exists)

    assert cli("benchmark", "--outdir", "out")[1].count("Training ") == 3
    assert "train/mine" in Path("out/Pendulum-v1/runs/mine/seed_1/metrics.jsonl").read_text()
    assert cli(*words, *variants, "--variant", "slow agent.lr=1e-4 --workers 1")[1].count("Training ") == 2
    assert "lr: 0.0001" in Path("out/Pendulum-v1/runs/slow/seed_1/config.yaml").read_text()
    assert cli("benchmark", "--outdir", "out", "--envs", "CartPole-v1", "Acrobot-v1")[1].count("Training ") == 3
    assert list(json.loads(Path("out/comparison.json").read_text())["variants"]) == ["base", "mine", "slow"]

    assert "of slow have changed" in refused(*words, "--variant", "slow agent.lr=2e-4")
    Path("idea.py").write_text(IDEA.replace("1}", "2}"))
    assert "of mine have changed" in refused(*words, *variants)
