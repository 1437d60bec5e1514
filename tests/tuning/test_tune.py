import json
import subprocess
from pathlib import Path

import numpy as np
import optuna
import pytest
from helpers import HOGWILD, problem, wait_for

from hogwild import Agent
from hogwild.config import loading
from hogwild.config.algorithms import REGISTRY
from hogwild.tuning.report import beats
from hogwild.tuning.space import Choices, Range, read_space

WORDS = ("tune", "--env", problem("Later"), "--timesteps", "4000", "--workers", "1", "--outdir", "out", "--gamma", "0")


def test_a_killed_study_resumes_past_a_failed_trial_and_confirms_its_winner(cli, refused):
    Path("space.yaml").write_text("agent:\n  gamma: {low: 0.7, high: 0.9, scale: horizon}\n")
    words = *WORDS, "--space", "space.yaml", "--trials", "3", "--confirm-seeds", "2"
    with subprocess.Popen([*HOGWILD, *words]) as process:
        wait_for(Path("out/trials/0/latest.dat").exists)
        process.kill()
    Path("out/trials/2/latest.dat").mkdir(parents=True)
    code, output, error = cli(*words)
    assert code == 0, error
    trials = optuna.load_study(study_name=None, storage="sqlite:///out/study.db").trials
    assert [trial.state.name for trial in trials] == ["COMPLETE", "COMPLETE", "FAIL"], output
    assert trials[0].params == {"1 - agent.gamma": 1}
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["beats_defaults"], [item["scores"] for item in summary["finalists"]]) == (True, [[0, 0], [17, 17]])
    assert 0.7 <= loading.read_file(Path("out/best.yaml"))["agent.gamma"] <= 0.9
    assert Agent.load("out/best.dat").act([0]) == 1
    assert "beats the defaults" in Path("out/report.md").read_text()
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
    expected = {"agent.lr": Range(1e-4, 0.01, "log"), "agent.activation": Choices(["relu", "tanh"])}
    assert read_space(Path("s.yaml"), loading.build()) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [("lr: [1]", "agent.lr"), ("agent.lr: {low: 2, high: 1}", "cannot range"), ("seed: [1, 2]", "cannot be searched")],
)
def test_a_bad_space_is_refused(refused, text, cause):
    Path("space.yaml").write_text(text)
    assert cause in refused(*WORDS, "--space", "space.yaml")
