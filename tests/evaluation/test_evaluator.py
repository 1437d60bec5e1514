"""The solve protocol, on scripted scores."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from helpers import Bench, awkward

from hogwild.evaluation.episodes import Episode
from hogwild.evaluation.screening import Candidate
from hogwild.shared.job import Job
from hogwild.storage import checkpoint
from hogwild.storage.score import Evaluation
from hogwild.test import Evaluator


def scripted(rewards, settings=None, env=None):
    """An evaluator whose episodes score `rewards`, in order."""
    bench = Bench(env or awkward("Match"), {"eval.check_solved": True, "eval.solved_reward": 300} | (settings or {}))
    job = Job(bench.config, bench.plan.source, bench.plan.start.specs, Path("best.dat"), Path("log"), -1, index=1)
    evaluator = Evaluator(job, bench.shared, lambda message: None)
    evaluator.runner.eval_envs.play = lambda _, seeds: (Episode(seed, {"": next(rewards)}, 1) for seed in seeds)
    return evaluator


def judge(evaluator, last):
    evaluator.judge(Candidate(evaluator.runner, evaluator.shared.snapshot(), last))


def judged(screen, later):
    """What best.dat says of a snapshot whose 20 screening episodes score `screen`, and whose next ones `later`."""
    evaluator = scripted(itertools.chain([screen] * 20, itertools.cycle(later)))
    judge(evaluator, last=True)
    return checkpoint.load(evaluator.job.best_path).evaluation


def test_only_fresh_episodes_count_towards_a_solve():
    best = judged(400, [310])
    assert (best.solved, best.mean, best.episodes) == (True, 310, 100)


def test_a_lead_within_the_noise_needs_more_episodes():
    best = judged(330, [330] * 24 + [-100])
    assert (best.solved, best.episodes > 100) == (True, True)


@pytest.mark.parametrize("later", [[-100], [299.9], [320, 320, 250]])
def test_a_lucky_screen_does_not_stay_on_record(later):
    best = judged(320, later)
    assert not best.solved
    assert best.mean < 310
    assert best.episodes > 20


@pytest.mark.parametrize(
    ("reward", "patience", "steps"), [(310, 1, 100), (310, 1.5, 200), (310, 3, 300), (330, 3, 100)]
)
def test_only_a_marginal_snapshot_waits_to_be_confirmed(reward, patience, steps):
    evaluator = scripted(itertools.repeat(reward), {"eval.patience": patience})
    evaluator.runner.worst = -100
    while not evaluator.solved:
        evaluator.shared.cells.frames[0] += 100
        judge(evaluator, last=False)
    assert evaluator.best.steps == steps


@pytest.mark.parametrize(
    ("paused", "patience", "falls", "solved"),
    [(True, 4, 1, True), (True, 4, 3, False), (False, 4, 3, True), (True, 1, 3, True)],
)
def test_early_falls_end_a_confirmation_only_if_training_waits_and_better_may_follow(
    paused, patience, falls, solved, monkeypatch
):
    monkeypatch.setattr("hogwild.evaluation.runner.usable_cores", lambda: 1)
    rewards = itertools.chain([330] * 20, [-100] * falls, itertools.repeat(330))
    evaluator = scripted(rewards, {"eval.stop_when_solved": paused, "eval.patience": patience})
    evaluator.shared.cells.frames[0], evaluator.runner.worst = 100, -100
    evaluator.runner.eval_envs.most_open = 40
    judge(evaluator, last=False)
    assert evaluator.solved == solved
    assert evaluator.best.score.episodes >= 100 if solved else evaluator.best.score.episodes == 20 + falls


@pytest.mark.parametrize(("reward", "kept"), [(-40, -60), (200, 200), (305, 305)])
@pytest.mark.parametrize("seeking", [False, True])
def test_a_leap_reaches_best_dat_even_while_ranking_is_rationed(reward, kept, seeking):
    settings = {"eval.episodes": 1, "eval.patience": 4, "eval.check_solved": seeking}
    evaluator = scripted(itertools.chain([-60], itertools.repeat(reward)), settings)
    for _ in range(2):
        evaluator.shared.cells.frames[0] += 100
        judge(evaluator, last=False)
        evaluator.pacing.rank_after = math.inf
    assert checkpoint.load(evaluator.job.best_path).evaluation.mean == kept


def test_a_best_from_one_lucky_episode_gives_way_with_no_room_for_a_race():
    evaluator = scripted(None, {"eval.check_solved": False, "eval.episodes": 4})
    evaluator.best.save(evaluator.shared.snapshot(), Evaluation.of([24.0]))
    evaluator.runner.eval_envs.play = lambda model, seeds: (
        Episode(seed, {"": 21.0 if model.counters.steps else 13.0}, 30) for seed in seeds
    )
    for _ in range(2):
        evaluator.shared.cells.frames[0] += 100
        judge(evaluator, last=False)
    assert checkpoint.load(evaluator.job.best_path).evaluation.mean == 21


def test_a_lucky_best_is_played_again_and_gives_way():
    evaluator, random = scripted(None, {"eval.check_solved": False}), np.random.default_rng(0)
    evaluator.best.save(evaluator.shared.snapshot(), Evaluation(0.38, 0.95, 16))
    evaluator.shared.cells.frames[0] = 50_000

    def play(model, seeds):
        return (Episode(seed, {"": random.normal(-0.05 if model.counters.steps else -0.18, 0.95)}, 1) for seed in seeds)

    evaluator.runner.eval_envs.play = play
    judge(evaluator, last=True)
    best = checkpoint.load(evaluator.job.best_path)
    assert (best.counters.steps, best.evaluation.mean) == (50_000, pytest.approx(-0.05, abs=0.1))
