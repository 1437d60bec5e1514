import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import optuna
import pytest
from helpers import FIXTURES, HOGWILD, problem, wait_for

from hogwild import Agent
from hogwild.config import loading
from hogwild.config.algorithms import REGISTRY
from hogwild.envs.task_id import TaskId
from hogwild.tuning.report import Finalist, beats, write_report
from hogwild.tuning.space import Choices, Range, read_space
from hogwild.tuning.study import Tuner

WORDS = (
    "tune",
    "--env",
    problem("Later"),
    "--timesteps",
    "4000",
    "--workers",
    "1",
    "--outdir",
    "{out}",
    "--gamma",
    "0",
)


@pytest.mark.slow
def test_a_killed_study_resumes_past_a_failed_trial_and_confirms_its_winner(cli, refused):
    Path("space.yaml").write_text("agent:\n  gamma: {low: 0.7, high: 0.9, scale: horizon}\n")
    words = *WORDS, "--space", "space.yaml", "--trials", "3", "--confirm-seeds", "4"
    with subprocess.Popen([*HOGWILD, *words]) as process:
        wait_for(Path("{out}/trials/0/latest.dat").exists)
        process.kill()
    Path("{out}/trials/2/latest.dat").mkdir(parents=True)
    code, output, error = cli(*words)
    assert code == 0, error
    trials = optuna.load_study(study_name=None, storage="sqlite:///%7Bout%7D/study.db").trials
    assert [trial.state.name for trial in trials] == ["COMPLETE", "COMPLETE", "FAIL"], output
    assert trials[0].user_attrs["settings"] == {}
    summary = json.loads(Path("{out}/summary.json").read_text())
    assert (summary["beats_defaults"], [item["scores"] for item in summary["finalists"]]) == (True, [[0] * 4, [17] * 4])
    assert 0.7 <= loading.read_file(Path("{out}/best.yaml"))["agent.gamma"] <= 0.9
    assert Agent.load("{out}/best.dat").act([0]) == 1
    assert "beats the defaults" in Path("{out}/report.md").read_text()
    assert "differs in agent.lr" in refused(*words, "--lr", "0.1")


def test_luck_seldom_beats_the_defaults():
    draws = np.random.default_rng(0).normal(size=(300, 4, 3)).tolist()
    assert sum(any(beats(other, defaults, 3) for other in others) for defaults, *others in draws) <= 15
    assert beats([210, 250, 230], [-120, -60, -90], 3)


@pytest.mark.parametrize("algo", REGISTRY)
def test_each_default_space_has_the_discount(algo):
    assert "agent.gamma" in read_space(None, loading.build({"algo": algo}))


def test_a_space_reads_as_people_type_it():
    Path("s.yaml").write_text(
        "Agent.LR: {Low: 1e-4, HIGH: '0,01', log: true}\r\n\r\nagent.activation: [ReLU, tanh]\r\n"
    )
    expected = {"agent.lr": Range(1e-4, 0.01, "log"), "network.activation": Choices(["relu", "tanh"])}
    assert read_space(Path("s.yaml"), loading.build()) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lr: [1]", "agent.lr"),
        ("agent.lr: {low: 2, high: 1}", "cannot range"),
        ("seed: [1, 2]", "cannot be searched"),
        ("collector.max_frames_per_traj: [5, 50]", "cannot be searched"),
        ("env.kwargs: [{a: 1}]", "cannot be searched"),
        ("agent.lr: [0,001, 0,01]", "0,001 may be one number or two"),
        ("agent.gamma: [0,5, 0,9]", "0,5 may be one number or two"),
        ("agent.lr: {low: 0,001, high: 0,01}", "0,001 may be one number or two"),
    ],
)
def test_a_bad_space_is_refused(refused, text, cause):
    Path("space.yaml").write_text(text)
    assert cause in refused(*WORDS, "--space", "space.yaml")


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_scores_of_0_or_1_seldom_win_by_luck(seeds):
    draws = np.random.default_rng(0).integers(2, size=(100, 4, seeds)).tolist()
    assert sum(any(beats(other, defaults, 3) for other in others) for defaults, *others in draws) <= 3


@pytest.mark.parametrize("scale", ["linear", "log", "horizon"])
def test_a_narrow_range_is_searched_inside_its_bounds(scale):
    search = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    values = {Range(0.9995, 0.9999, scale).suggest(search.ask(), "agent.gamma", 0.99) for _ in range(20)}
    assert len(values) > 10
    assert 0.9995 <= min(values) < max(values) <= 0.9999


def test_a_runs_folder_is_no_place_for_a_study(refused):
    best = Path(shutil.copytree(FIXTURES / "version2", "{out}"), "best.dat").read_bytes()
    assert "already holds best.dat" in refused(*WORDS)
    assert Path("{out}/best.dat").read_bytes() == best


def test_nothing_wins_while_a_run_of_the_defaults_is_missing():
    runs = [Path(shutil.copytree(FIXTURES / "version2", f"run{number}")) for number in range(6)]
    defaults = Finalist(0, {}, dict(zip(runs, [1.0, 1.1, 0.9], strict=False)), missing=1)
    challenger = Finalist(1, {"agent.lr": 0.1}, dict(zip(runs[3:], [9.0, 9.1, 8.9], strict=True)))
    assert "Nothing is confirmed" in write_report([], [defaults, challenger], {}, TaskId("Task"), Path())
    assert not json.loads(Path("summary.json").read_text())["beats_defaults"]
    assert not beats([9, 9.1, 8.9], [], 1)


@pytest.mark.slow
def test_buffers_are_discarded(cli):
    words = "--algo", "dqn", "--timesteps", 600, "--trials", 1, "--confirm-seeds", 2
    assert cli(*WORDS, *words)[0] == 0
    assert len(json.loads(Path("{out}/summary.json").read_text())["finalists"][0]["scores"]) == 2
    assert not list(Path().rglob("replay.bin"))


def test_a_studys_folder_may_have_any_name():
    (folder := Path("my study? 100%20")).mkdir()
    Tuner({"env.id": "CartPole-v1", "collector.total_frames": 100}, folder, 1)._open_study()
    assert list(Path().rglob("study.db")) == [folder / "study.db"]
