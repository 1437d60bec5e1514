"""The task's reward is the objective, a failure is what the user declares, and a verdict holds anywhere."""

import json
import shutil
import tracemalloc
from pathlib import Path

import pytest
from helpers import TESTS, evaluate, habit, saved, summary, trap, verdict

from hogwild import Trainer
from hogwild.storage import checkpoint, reading

RUN = "--run-dir", "run", "--workers", 1


def report(cli, *words):
    code, _, error = cli("report", *words)
    assert code == 0, error
    return json.loads(Path("report.json").read_text())


@pytest.mark.parametrize(("env", "least"), [("Buy", -6.9), ("Trade", 0.4)])
def test_finishing_the_job_is_no_failure(cli, env, least):
    task = "--env", verdict(env), "--baseline", verdict("never")
    output = cli(*task, "--timesteps", 60_000, *RUN)[1]
    assert (summary()["final"]["mean_reward"] > least, summary()["final"]["failures"]) == (True, 0)
    assert summary()["baseline"]["difference"] > 0
    assert "worse than" not in output
    assert "Do not deploy" not in report(cli, "run", *task, "--num-episodes", 200)["verdict"]["headline"]


@pytest.mark.parametrize("detects", [False, True])
def test_a_declared_failure_is_a_weakness_beside_any_baseline(cli, detects):
    model = saved(verdict("Doomed"), {"env.detect_failures": detects})
    found = report(cli, model, "--env", verdict("Doomed"), "--baseline", verdict("never"))
    assert found["failures"] > 75
    assert any("ends in failure" in text for text in found["verdict"]["losses"])


@pytest.mark.parametrize("keys", [0, 120])
def test_every_declared_failure_is_counted(cli, keys):
    task = "--env", verdict("Declared"), "--env-kwargs", f"keys={keys}"
    cli(*task, "--stop-when-solved", "--solved-reward", 5, "--timesteps", 3000, "--run-dir", "run", "--workers", 2)
    assert summary()["final"]["failures"] == summary()["final"]["episodes"]
    assert evaluate(cli, "run", *task)["failures"] == 100


def test_a_rare_loss_is_remembered_once_the_file_has_moved(cli):
    Path("lottery.py").write_text((TESTS / "verdicts.py").read_text())
    cli("--env", "lottery.py:Lottery", "--timesteps", 6000, "--lr", 1e-5, *RUN)
    Path("elsewhere").mkdir()
    shutil.move("lottery.py", "elsewhere/moved.py")
    task = "--env", "elsewhere/moved.py:Lottery", "--baseline", "elsewhere/moved.py:off"
    found = report(cli, "run", *task, "--num-episodes", 30)
    assert found["mean_reward"] > 0.9  # these episodes miss the loss
    assert "beats the baseline" not in found["verdict"]["headline"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_trying_for_long_and_resuming_do_not_confirm_a_near_miss(seed):
    options = {"solved_reward": 300, "stop_when_solved": True, "run_dir": "run", "workers": 1, "seed": seed}
    assert not Trainer(verdict("Near"), timesteps=100_000, eval={"interval_frames": 1000}, **options).run().solved
    assert not Trainer(resume="run", timesteps=200_000).run().solved


def test_a_game_that_ends_before_the_policy_moves_counts(cli):
    played = evaluate(cli, saved(habit("Knockout")), "--env", habit("Knockout"), "--num-episodes", 2000)
    assert played["mean_reward"] == pytest.approx(0, abs=0.08)


def test_a_zero_sum_game_is_scored_against_an_opponent(cli):
    cli("--env", habit("Duel"), "--timesteps", 200, "--workers", 1, "--lr", 1e-9)
    output = cli("--env", habit("Duel"), "--timesteps", 20_000, *RUN)[1]
    assert summary()["final"]["mean_reward"] == pytest.approx(6.67, abs=0.6)
    assert ("Published as" in output, "no_better_than_random" in str(summary()["findings"])) == (True, False)


def test_a_trip_that_nobody_declared_is_pointed_out_and_changes_no_score(cli):
    model = reading.load(saved(trap("Trip")))
    model.policies["default"].weights["actor.linear.bias"][:] = 5
    checkpoint.save(model, Path("trips.dat"))
    task = "--env", trap("Trip"), "--baseline", trap("follow"), "--num-episodes", 5, "--max-episode-length", 200
    found = report(cli, "trips.dat", *task)
    assert (found["mean_reward"], found["failures"]) == (-10, 0)
    assert "is_failure" in " ".join(found["verdict"]["losses"])
    assert "beats the baseline" not in found["verdict"]["headline"]


@pytest.mark.slow
def test_a_report_keeps_no_frames(cli):
    model, task = saved(verdict("Film")), ("--env", verdict("Film"), "--env-kwargs", "length=2500")
    tracemalloc.start()
    report(cli, model, *task, "--num-episodes", 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6  # one episode's frames alone are 420 MB once encoded
