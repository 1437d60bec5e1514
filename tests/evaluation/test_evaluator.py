"""Solving and choosing the best model, on scripted scores."""

import itertools

import numpy as np
import pytest
from helpers import Bench, awkward, plant

from hogwild.evaluation.play import Episode
from hogwild.storage import reading
from hogwild.storage.score import Evaluation


def scripted(rewards, settings=None, env=None, length=1):
    """An evaluator whose episodes score `rewards` in order, or what that function gives for their model."""
    bench = Bench(env or awkward("Match"), {"eval.check_solved": True, "eval.solved_reward": 300} | (settings or {}))
    evaluator = bench.evaluator()

    def play(model, seeds, with_baseline=False):
        evaluator.arena.episode_frames = length
        for seed in seeds:
            yield Episode(seed, reward=rewards(model) if callable(rewards) else next(rewards), length=length)

    evaluator.arena.play = play
    return evaluator


def judge(evaluator, last):
    evaluator.judge(evaluator.shared.snapshot(), last)
    return reading.load(evaluator.job.best_path)


def judged(screen, later):
    """What best.dat says of a snapshot whose 20 screening episodes score `screen`, and whose next ones `later`."""
    return judge(scripted(itertools.chain([screen] * 20, itertools.cycle(later))), last=True).evaluation


def test_only_fresh_episodes_count_towards_a_solve():
    best = judged(400, [310])
    assert (best.solved, best.mean, best.episodes) == (True, 310, 100)


def test_a_lead_within_the_noise_needs_more_episodes():
    best = judged(330, [330] * 39 + [-100])
    assert (best.solved, best.episodes > 100) == (True, True)


@pytest.mark.parametrize("later", [[-100], [299.9], [320, 320, 250]])
def test_a_lucky_screen_does_not_stay_on_record(later):
    best = judged(320, later)
    assert not best.solved
    assert best.mean < 310


@pytest.mark.parametrize(
    ("reward", "patience", "steps"), [(307, 1, 100), (307, 1.5, 200), (307, 3, 300), (330, 3, 100)]
)
def test_only_a_marginal_snapshot_waits_to_be_confirmed(reward, patience, steps):
    evaluator = scripted(itertools.repeat(reward), {"eval.patience": patience})
    evaluator.worst = -100
    for _ in range(steps // 100):
        assert not evaluator.best.solved
        evaluator.shared.cells.frames[0] += 100
        judge(evaluator, last=False)
    assert evaluator.best.solved


def test_a_mean_just_under_the_threshold_is_not_confirmed_by_trying_long_enough():
    random, solved = np.random.default_rng(0), 0
    evaluator = scripted(lambda _: random.normal(-45 if random.random() < 0.043 else 315, 4))
    for _ in range(20):
        evaluator.shared.cells.attempts, evaluator.best.model, evaluator.worst = 0, None, np.inf
        for _ in range(40):
            evaluator.shared.cells.frames[0] += 100
            evaluator.judge(evaluator.shared.snapshot(), last=True)
        solved += evaluator.best.solved
    assert solved <= 1


@pytest.mark.parametrize("reward", [200, 305])
@pytest.mark.parametrize("seeking", [False, True])
def test_a_leap_reaches_best_dat_at_once(reward, seeking):
    evaluator = scripted(lambda model: reward if model.counters.steps > 100 else -60, {"eval.check_solved": seeking})
    for _ in range(2):
        evaluator.shared.cells.frames[0] += 100
        best = judge(evaluator, last=False)
    assert best.evaluation.mean == reward


def test_a_best_from_one_lucky_episode_gives_way():
    evaluator = scripted(lambda model: 21.0 if model.counters.steps else 13.0, {"eval.check_solved": False}, length=30)
    evaluator.best.replace(evaluator.shared.snapshot(), Evaluation.of([24.0]), [])
    for last in (False, True):
        evaluator.shared.cells.frames[0] += 100
        best = judge(evaluator, last)
    assert best.evaluation.mean == 21


def test_a_lucky_best_is_played_again_and_gives_way():
    random = np.random.default_rng(0)
    evaluator = scripted(
        lambda model: random.normal(-0.05 if model.counters.steps else -0.18, 0.95), {"eval.check_solved": False}
    )
    evaluator.best.replace(evaluator.shared.snapshot(), Evaluation(0.38, 0.95, 16), [])
    evaluator.shared.cells.frames[0] = 50_000
    best = judge(evaluator, last=True)
    assert (best.counters.steps, best.evaluation.mean) == (50_000, pytest.approx(-0.05, abs=0.1))


def test_a_model_that_only_seemed_to_keep_a_limit_gives_way_to_an_earlier_one():
    """The second snapshot earns more, and breaks the limit in one episode of twelve. The last always breaks it."""
    settings = {"eval.check_solved": False, "limits.rules": ["heat<=1"]}
    evaluator, played = scripted(None, settings, plant("Throttle")), itertools.count(1)

    def play(model, seeds, with_baseline=False):
        evaluator.arena.episode_frames, steps = 10, model.counters.steps
        for seed in seeds:
            breaks = steps == 3 or (steps == 2 and next(played) % 12 == 0)
            yield Episode(seed, reward=steps, length=10, measures={"heat<=1": 2.0 * breaks})

    evaluator.arena.play = play
    for last in (False, False, True):
        evaluator.shared.cells.frames[0] += 1
        best = judge(evaluator, last)
    assert (best.counters.steps, best.evaluation.confirmed) == (1, True)
