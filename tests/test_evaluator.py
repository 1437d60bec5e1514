"""The solve protocol, on scripted scores."""

import itertools
from pathlib import Path
from unittest.mock import Mock

import pytest
from helpers import Bench, awkward

from hogwild import checkpoint
from hogwild.job import Job
from hogwild.player_util import Episode
from hogwild.test import Evaluator


@pytest.fixture(autouse=True)
def no_episode_log(monkeypatch):
    """spdlog opens a log only once in a process."""
    monkeypatch.setattr("hogwild.examiner.open_episode_log", Mock())


def judged(screen, later):
    """What best.dat says of a snapshot whose 20 screening episodes score `screen`, and whose next ones `later`."""
    bench = Bench(awkward("Match"), {"eval.check_solved": True, "eval.solved_reward": 300})
    job = Job(bench.config, bench.plan.source, bench.plan.start.specs, Path("best.dat"), Path("log"), -1, index=1)
    evaluator = Evaluator(job, bench.shared, lambda message: None)
    rewards = itertools.chain([screen] * 20, itertools.cycle(later))
    evaluator.examiner.court.play = lambda _, seeds: (Episode(seed, {"": next(rewards)}, 1) for seed in seeds)
    evaluator._evaluate(bench.shared.snapshot(), last=True)
    return checkpoint.load(job.best_path).evaluation


def test_only_fresh_episodes_count_towards_a_solve():
    best = judged(400, [310])
    assert (best.solved, best.mean, best.episodes) == (True, 310, 100)


def test_a_lead_within_the_noise_needs_more_episodes():
    best = judged(330, [330] * 19 + [-100])
    assert (best.solved, best.episodes > 100) == (True, True)


@pytest.mark.parametrize("later", [[-100], [299.9], [320, 320, 250]])
def test_a_lucky_screen_does_not_stay_on_record(later):
    best = judged(320, later)
    assert not best.solved
    assert best.mean < 310
    assert best.episodes > 20
