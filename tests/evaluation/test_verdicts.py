"""Rare outcomes and failures, in learning, in choosing a model and in what is said of it."""

import itertools
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import traps
from helpers import Bench, evaluate, opened, plant, saved, summary, trap
from test_evaluator import judge, scripted

from hogwild import Agent, Trainer
from hogwild.algorithms.collector import OutlierWatch
from hogwild.envs.rule_player import RulePlayer
from hogwild.evaluation.play import Episode, play, score
from hogwild.evaluation.summary import against_baseline
from hogwild.nets.normalizer import SIZE_BINS, count_sizes, rare_size
from hogwild.reporting.verdicts import baseline_line
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.storage import checkpoint, reading
from hogwild.storage.score import RETURN, Evaluation, Outliers, compare, displaces, mean_of

LOSS = Outliers(low=-10_000)


def played(*episodes):
    """Each is its length, the reward of an ordinary step, and that of its ending or None. A punished one has failed."""
    return [
        Episode(
            seed,
            reward=(length - 1) * step + (step if last is None else last),
            length=length,
            failed=last is not None and last <= -10,
        )
        for seed, (length, step, last) in enumerate(episodes)
    ]


@pytest.mark.parametrize(
    ("outcomes", "found"),
    [
        (np.linspace(-1e5, -50, 200), Outliers()),  # a beginner that improves
        ([-100, -95, -10_000, *np.linspace(-110, -90, 17)], LOSS),
        ([0] * 30 + [7], Outliers(high=7)),
    ],
)
def test_an_outlier_stands_apart_from_its_neighbours(outcomes, found):
    watch = OutlierWatch(np.array(Outliers()), of_steps=False)
    for piece in np.array_split(outcomes, max(len(outcomes) // 20, 1)):
        watch.add(piece)
    assert Outliers(*watch.cell) == found


@pytest.mark.parametrize("length", [1, 100, 5000])
def test_training_meets_a_loss_in_full_and_the_model_remembers_it(length):
    settings = {"env.kwargs": {"length": length}, "collector.num_steps": 200}
    bench, lowest = Bench(trap("Insurance"), settings), 0
    for _ in range(8):
        rewards = bench.collect()["default"].rewards
        lowest = min(lowest, (rewards.min() - np.median(rewards)) / np.ptp(np.percentile(rewards, [10, 90])))
    checkpoint.save(bench.shared.snapshot(), Path("model.dat"))
    assert reading.load(Path("model.dat")).return_outliers.loss(0) == pytest.approx(10_000, rel=0.01)
    assert lowest == pytest.approx(-10_000, rel=0.01)


@pytest.mark.parametrize(("frames", "loss"), [(0, 0), (10**6, 10_000)])
def test_what_a_half_taught_clone_meets_is_no_rare_event(monkeypatch, frames, loss):
    settings = {"env.kwargs": {"length": 1}, "collector.num_steps": 200, "imitation.teacher": plant("constant level=0")}
    bench = Bench(trap("Insurance"), settings)
    monkeypatch.setattr(type(bench.shared), "frames", frames)
    for _ in range(8):
        bench.collect()
    assert bench.shared.snapshot().return_outliers.loss(0) == pytest.approx(loss, rel=0.01)


@pytest.mark.parametrize(
    ("rare", "count", "common", "size"),
    [(-1e4, 1, 1, 2**13), (1e4, 1, 1, 0), (-1e4, 50, 1, 0), (-50, 1, 1, 0), (1, 1, 0, 0)],
)
def test_steps_keep_one_scale_only_for_a_loss_that_is_rare_and_huge(rare, count, common, size):
    rewards, counts = np.array([rare] * count + [0, 0, common] * 1000), np.zeros(SIZE_BINS, int)
    count_sizes(counts, rewards)
    assert rare_size(counts) == size


def test_a_lead_that_one_known_loss_would_undo_is_none():
    ours, theirs = played(*[(100, -0.96, None), (100, -0.95, None)] * 100), played(*[(100, -1, None)] * 200)
    for episode, other in zip(ours, theirs, strict=True):
        episode.baseline = other
    assert "4.5% better" in baseline_line(against_baseline("rule", ours, [], {}))
    assert "cannot be told from your rule" in baseline_line(against_baseline("rule", ours, [], {RETURN: LOSS}))
    assert (displaces(score(ours), score(theirs)), displaces(score(ours), score(theirs), LOSS)) == (True, False)


@pytest.mark.parametrize("rate", [0.002, 0.01, 0.05])
def test_an_interval_covers_the_true_mean_of_a_rare_loss(rate):
    samples = -10_000 * (np.random.default_rng(0).random((400, 200)) < rate)
    intervals = np.array([mean_of(Evaluation.of(list(sample)), LOSS).interval for sample in samples])
    assert ((intervals[:, 0] <= -10_000 * rate) & (intervals[:, 1] >= -10_000 * rate)).mean() >= 0.94


def test_a_lucky_model_gives_way_to_a_later_one_but_the_best_does_not_slide():
    evaluator, kept = scripted(lambda model: 100 - model.counters.steps, {"eval.check_solved": False}), []
    evaluator.outliers = {RETURN: LOSS}
    for steps in (100, 200, 300, 9000):
        evaluator.shared.cells.frames[0] = steps
        kept.append(judge(evaluator, last=False).evaluation.mean)
    assert kept == [0, -100, -200, -200]


def test_a_threshold_is_not_passed_by_missing_a_known_loss():
    evaluator = scripted(itertools.repeat(310))
    evaluator.outliers = {RETURN: LOSS}
    judge(evaluator, last=True)
    assert not evaluator.best.solved


@pytest.mark.slow
@pytest.mark.parametrize("length", [1, 100])
def test_insurance_is_bought(cli, length):
    words = "--env-kwargs", f"length={length}", "--baseline", trap("insure"), "--timesteps", 300_000
    assert "better than your rule" not in cli("--env", trap("Insurance"), *words, "--run-dir", "run")[1]
    agent, state, paid = Agent.load("run"), None, []
    for seen in np.random.default_rng(0).random((length, 2000 // length, 1)):
        actions, state = agent.predict(seen, state)
        paid.append(actions)
    assert np.mean(paid) >= 0.99


@pytest.mark.slow
def test_two_far_outliers_are_told_apart():
    assert Trainer(trap("Surge"), timesteps=1_000_000).run().final["mean_reward"] > 25  # 200 episodes vary by 4.5


@pytest.mark.parametrize(("detects", "failures"), [(False, 0), (True, 5)])
def test_a_punished_ending_is_a_failure_only_if_the_user_says_so(detects, failures):
    envs = opened(trap("Trip"), {"env.detect_failures": detects})
    assert score(list(play(RulePlayer(None, 0), envs, range(5)))).failures == failures


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ([(100, -0.35, None)] * 20, [(2, -0.3, -10)] * 20),
        ([(100, -0.31, None)] * 20, [(100, -0.3, None)] * 19 + [(2, -0.3, -10)]),
        ([(50, -0.3, -10)] * 20, [(2, -0.3, -10)] * 20),
        ([(10, -1, 0)] * 20, [(100, -1, None)] * 20),
        ([(100, 3, None)] * 19 + [(50, 3, -100)], [(100, -0.2, None)] * 20),
    ],
)
def test_failing_gains_nothing_and_reaching_a_goal_does(better, worse):
    sides = played(*better), played(*worse)
    assert compare(*map(score, sides)).value > 0 > compare(*map(score, sides[::-1])).value


def test_a_first_model_that_always_trips_at_one_step_gives_way_to_one_that_lasts():
    first, later = played(*[(250, -0.2, -10)] * 4), played(*[(10_000, -0.12, None)] * 4)
    assert compare(score(later), score(first)).value > 0 > compare(score(first), score(later)).value


def test_a_model_that_trips_is_worse_than_a_rule_that_does_not(cli):
    model = reading.load(saved(trap("Trip"), {"env.detect_failures": True}))
    model.policies["default"].weights["actor.linear.bias"][:] = 5
    checkpoint.save(model, Path("trips.dat"))
    words = "--env", trap("Trip"), "--baseline", trap("follow"), "--num-episodes", 5, "--max-episode-length", 200
    report = evaluate(cli, "trips.dat", *words)
    assert (report["mean_reward"], report["failures"], report["baseline"]["difference"]) == (-10, 5, None)
    assert "worse than your rule" in baseline_line(report["baseline"])
    assert "failure in 5 of 5 episodes, and the baseline in 0" in cli("eval", "trips.dat", *words)[1]
    goal = "--stop-when-solved", "--lr", 1e-9, "--timesteps", 600, "eval.max_episode_frames=200", "--workers", 1
    cli("--load", "trips.dat", *words[:4], *goal, "env.detect_failures=true", "--run-dir", "run")
    assert (summary()["status"], summary()["findings"][0]["name"]) == ("finished", "worse_than_baseline")


@pytest.mark.parametrize(("algo", "steps"), [("a3c", 20_000), pytest.param("sac", 4000, marks=pytest.mark.slow)])
def test_tripping_is_not_learnt_as_a_way_out(algo, steps):
    settings = {"eval.max_episode_frames": 200, "env.detect_failures": True}
    result = Trainer(trap("Trip"), algo=algo, timesteps=steps, config=settings, run_dir="run").run()
    agent = Agent.load("run/latest.dat")
    assert max(abs(agent.act([wanted])[0]) for wanted in np.linspace(-0.6, 0.6, 50)) < 0.9
    assert (result.final["failures"], "no_better_than_random" in str(result.findings)) == (0, False)


def test_a_solved_run_closes_with_the_figure_that_solved_it(cli):
    words = "--stop-when-solved", "--solved-reward", 7, "--max-seconds", 60, "--workers", 1
    output = cli("--env", plant("Throttle"), *words, "--run-dir", "run")[1]
    final = summary()["final"]
    assert (final["mean_reward"], final["episodes"]) == (summary()["best_reward"], summary()["best_episodes"])
    assert (final["episodes"] >= 100, final["interval"][0] >= 7, output.count("mean reward")) == (True, True, 1)


def test_a_deterministic_score_has_no_spread():
    result = Trainer("CliffWalking-v1", timesteps=2000, workers=1, eval={"max_episode_frames": 50}).run()
    assert result.final["interval"] == [result.final["mean_reward"]] * 2


class Unlucky(traps.Insurance):
    def deal(self):
        return np.zeros(1, np.float32)


@pytest.mark.parametrize(
    ("make", "deterministic"), [(traps.Offer, True), (Unlucky, False), (lambda: gym.make("CartPole-v1"), False)]
)
def test_a_task_is_deterministic_only_if_it_draws_nothing(make, deterministic):
    assert (
        plan_new(Request({"env.id": "<factory>:make"}, objects={"env.id": [make]})).config.facts.deterministic
        == deterministic
    )


def test_an_input_that_never_varied_does_not_count_in_the_model_or_its_exports():
    agent, exported = Agent.load(saved(trap("Pump"))), {}
    exec(agent.export("policy.py").read_text(), exported)
    actions = [agent.reset() or agent.act([0.5, volts]) for volts in (24, 24.001, 30)]
    assert np.allclose([*actions, exported["Agent"]().act([0.5, 24.001])], actions[0], atol=1e-5)


def test_exports_squash_far_observations_as_the_agent_does(monkeypatch):
    model = reading.load(saved(trap("Oven")))
    far = [np.float32([value]) for value in np.geomspace(1e2, 1e6, 12) * np.resize([1, -1], 12)]
    monkeypatch.setattr("hogwild.export.checking._observations", lambda *_: iter(far))
    assert all(Agent(model).export(name).exists() for name in ("policy.h", "policy.py"))  # each checks itself


def test_evaluation_seeds_fit_a_signed_32_bit_integer():
    assert max(scripted(None, {"seed": seed}).next_seed for seed in range(6)) < 2**31 - 2**28
