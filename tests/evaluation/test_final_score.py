"""The score that a run ends with, and what must be said beside it."""

from pathlib import Path

import pytest
from helpers import custom, evaluate, pitfall, simulator, summary, trap

from hogwild import Trainer
from hogwild.config import loading
from hogwild.reporting.curves import LoggedRun
from hogwild.reporting.diagnosis import diagnose
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.shared.messages import FinalScore
from hogwild.storage import reading
from hogwild.storage.score import Evaluation


def test_the_closing_score_is_of_episodes_that_did_not_choose_the_model(cli):
    # Every policy's true mean is 0, so the best of 40 looks is above that.
    words = "--env", simulator("OwnDice"), "--algo", "a2c", "--timesteps", 8000, "eval.interval_frames=200"
    _, output, _ = cli(*words, "--env-kwargs", "start=2", "--run-dir", "run")
    final = summary()["final"]
    assert final["interval"][0] < 0 < final["interval"][1] < 0.3
    assert (final["episodes"], final["capped_episodes"]) == (200, 0)
    assert final["steps"] == reading.load(Path("run/best.dat")).counters.steps
    assert f"from step {final['steps']:,}, has a mean reward" in output


@pytest.mark.slow
def test_a_slow_simulator_gets_its_final_score_in_time():
    result = Trainer(custom("Sluggish"), max_seconds=3, num_envs=1, run_dir="run").run()
    assert result.final["episodes"] >= 3
    assert result.seconds < 3 + 5 + 2


@pytest.mark.slow
def test_a_cut_that_nobody_asked_for_never_solves_and_is_named(cli):
    words = "--env", pitfall("Long"), "--timesteps", 500, "--solved-reward", -15_000, "--stop-when-solved"
    few = "eval.episodes=1", "eval.screen_episodes=1", "eval.solved_episodes=2", "--workers", 1, "--run-dir", "run"
    _, output, error = cli(*words, *few)
    assert (summary()["status"], summary()["final"]["capped_episodes"]) == ("finished", 3)
    assert "3 fresh episodes (3 cut at the length limit)" in output
    assert error.count("cannot solve the task") == 1
    assert "cut at the length limit" in LoggedRun(Path("run")).notes[0]
    assert "(1 cut at the length limit)" in cli("eval", "run", "--env", pitfall("Long"), "--num-episodes", 1)[1]
    assert Trainer(resume="run", timesteps=1000, collector={"max_frames_per_traj": 50}).run().solved


def test_each_copy_gets_through_a_long_episode_and_is_scored_on_all_of_it():
    config = plan_new(
        Request({"env.id": pitfall("Year"), "collector.total_frames": 140_160, "collector.workers": 2})
    ).config
    assert (config.num_envs, config.greedy_limit) == (2, 70_080)


@pytest.mark.slow
def test_a_year_is_learnt_summer_included(cli):
    assert cli("--env", pitfall("Year"), "--timesteps", 4 * 35_040, "--run-dir", "run")[0] == 0
    report = evaluate(cli, "run", "--env", pitfall("Year"), "--num-episodes", 1)
    assert (report["episode_lengths"], report["mean_reward"] > 30_000) == ([35_040], True)


def findings(greedy, training, final, ended=True, looked_at=1000):
    record = {"steps": 1000, "seconds": 1, "eval/snapshot_steps": looked_at}
    record |= {"eval/reward_sum": greedy, "eval/reward_std": 1, "eval/episodes": 20}
    for kind, mean in (("random", 0), ("train", training)):
        record |= {f"{kind}/reward_mean": mean, f"{kind}/reward_std": 1, f"{kind}/episodes": 20}
    config = loading.build({"collector.total_frames": 1000})
    final = final and FinalScore(Evaluation(final[0], 1, 20), None, final[1])
    return {finding["name"] for finding in diagnose([record], config, Path("run"), ended, final)}


def test_an_untrained_best_and_a_poor_greedy_policy_are_named():
    assert findings(10, 9, (10, 900)) == findings(10, 9, (10, 20)) == set()
    assert findings(5, 5, (10, 20)) == {"best_is_untrained"}
    assert findings(5, 20, (5, 900)) == {"greedy_is_worse"}


def test_a_saved_model_that_clearly_beats_random_play_is_not_said_to_be_no_better():
    assert "no_better_than_random" in findings(0.2, 0.2, (0.2, 900))
    assert "no_better_than_random" not in findings(0.2, 0.2, (10, 900))


def test_a_stale_look_raises_nothing():
    assert findings(0, 0, None, ended=False) == {"no_better_than_random"}
    assert findings(0, 0, None, ended=False, looked_at=60) == set()


def test_another_tasks_scores_are_neither_diagnosed_nor_plotted():
    Trainer(simulator("Wage"), env_kwargs={"wage": 100}, timesteps=1000, run_dir="run").run()
    result = Trainer(resume="run", env_kwargs={"wage": 1}, timesteps=3000).run()
    assert "score_fell" not in {finding["name"] for finding in result.findings}
    run = LoggedRun(Path("run"))
    assert {record[key] for record in run.records for key in record if key.endswith(("_sum", "_mean"))} == {10}
    assert "The task changed" in run.notes[0]


def test_endless_episodes_do_not_make_evaluation_outweigh_training(cli):
    words = "--env", trap("Trip"), "--timesteps", 30_000, "eval.max_episode_frames=1000", "--workers", 1
    assert cli(*words, "--run-dir", "run")[0] == 0
    assert summary()["eval_steps"] < summary()["steps"]


@pytest.mark.slow
def test_testing_the_limits_leaves_time_for_the_closing_score():
    result = Trainer("Pendulum-v1", smooth=4, max_seconds=8, baseline="random", run_dir="run").run()
    assert result.final["episodes"] >= 50
    assert len(result.baseline["episode_rewards"]) == result.final["episodes"]
