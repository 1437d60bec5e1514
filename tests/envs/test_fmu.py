"""An FMU as the environment. The model is fixtures/tank.c."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from helpers import Bench, slow, summary
from tank_fmu import build

from hogwild import UsageError
from hogwild.envs.fmu.env import FmuEnv

BASICS = {"step": 0.5, "duration": 10, "reward": "-abs(level - target)", "act": "valve"}
WORDS = ["--env-kwargs", *(f"{name}={value}" for name, value in BASICS.items())]
BRIEF = "--timesteps", 1500, "--run-dir", "run"


def opened(path=None, **arguments):
    return FmuEnv(path or build(), **BASICS | arguments)


@pytest.mark.parametrize("version", [2, 3])
def test_real_integer_and_boolean_variables_reach_the_model_and_come_back(version):
    env = opened(build(version=version), act=None, target=0.3, **{"tank.area": 0.5})
    assert env.action_space == spaces.Dict(
        [("valve", spaces.Box(0, 100, (1,), float)), ("pump", spaces.Discrete(3)), ("boost", spaces.Discrete(2))]
    )
    for _ in range(2):
        assert env.reset()[0].tolist() == [0.2, 0]
        seen, reward, *ends, info = env.step({"valve": np.array([100.0]), "pump": 1, "boost": 1})
        level = 0.2 + 1 - 0.5 * math.sqrt(0.2)
        assert (*seen, reward, *ends) == pytest.approx((level, 1, 0.3 - level, False, False))
        assert (info["steps"], info["time"], info["tank.area"]) == (1, 0.5, 0.5)


@pytest.mark.parametrize(
    ("act", "space", "action"),
    [
        ("valve:10..50", spaces.Box(10, 50, (1,), float), [30]),
        ("boost", spaces.Discrete(2), 1),
        ("pump, boost", spaces.MultiDiscrete([3, 2]), [2, 1]),
    ],
)
def test_act_chooses_the_inputs_and_an_episode_lasts_its_duration(act, space, action):
    env = opened(act=act, observe="target,level,time")
    assert (env.action_space, env.reset()[0].tolist()) == (space, [0.5, 0.2, 0])
    assert [env.step(action)[3] for _ in range(20)] == [False] * 19 + [True]


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("tank.area^2 + 1e-1", 16.1),
        ("max(steps, time) if not high else 0", 1),
        (" -(level > 0 and valve == 5)", -1),
        ("9**9**9**9", math.nan),
        ("1 / fault", math.nan),
        (-1, -1),
    ],
)
def test_formulas(formula, value):
    (env := opened(reward=formula)).reset()
    assert env.step([5.0])[1] == pytest.approx(value, nan_ok=True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"reward": "-abs(levl)"}, "no variable 'levl'. Did you mean level. It has valve, level"),
        ({"reward": "__import__('os').system('true')"}, "cannot call '__import__'"),
        ({"reward": "level.__class__"}, "no variable"),
        ({"reward": "(1).real"}, "not a formula"),
        ({"reward": "[level][0]"}, "not a formula"),
        ({"reward": "level +"}, "not a formula"),
        ({"reward": "-" * 3000}, "the most is 2,000"),
        ({"reward": None}, "Say what is good"),
        ({"act": "level"}, "no input 'level'.* It has valve, pump, boost"),
        ({"act": "valve:0..200"}, "within the model's bounds, 0..100"),
        ({"observe": "hihg"}, "Did you mean high"),
        ({"trget": 1}, "no parameter 'trget'. Did you mean target"),
        ({"fault": 0.5}, "type Integer"),
        ({"step": None}, "step=SECONDS"),
    ],
)
def test_bad_arguments_are_refused_with_the_choices(arguments, words):
    with pytest.raises(UsageError, match=words):
        opened(**arguments)


def test_bad_files_are_refused_with_their_cause(refused):
    Path("text.fmu").write_text("not one")
    for path, words in {
        build("windows.fmu", platform="win64"): "It has win64",
        build("open.fmu", edit=lambda text: text.replace('max="100"', "")): "as in act=valve:0..100",
        build("exchange.fmu", edit=lambda text: text.replace("CoSimulation", "ModelExchange")): "not for co-simulation",
        "text.fmu": "is not an FMU",
        "missing.fmu": "does not exist",
    }.items():
        assert words in refused("--env", path, *WORDS)


@pytest.mark.parametrize("arguments", [{"breaks_at": 2}, {"fails": "time > 2"}])
def test_a_failure_ends_the_episode_and_is_no_way_out(arguments):
    settings = {"env.kwargs": BASICS | arguments, "env.normalize_reward": False, "shaping.novelty": 0}
    rollout = Bench(build(), settings).collect()["default"]
    assert rollout.terminated[:5, 0].tolist() == [False] * 4 + [True]
    assert rollout.rewards[4, 0] < 20 * rollout.rewards[:4, 0].max() < 0


def test_a_run_counts_failures_keeps_limits_and_uses_the_models_names(cli, refused):
    task = "--env", build(), *WORDS, "observe=level,target", "--vary", "breaks_at=2,1e9", "--limit", "level<=5"
    code, output, _ = cli(*task, *BRIEF)
    assert (code, "sees level (m), target (m), and sets valve (%)" in output) == (0, True)
    assert 0 < summary()["final"]["failures"] < summary()["final"]["episodes"]
    assert "hogwild eval run/best.dat --env" in refused("eval", "run")
    scores = json.loads(cli("eval", "run", *task[:2], "--num-episodes", 12, "--json")[1])
    assert scores["failures"] == scores["episode_lengths"].count(5) == 12 * scores["info"]["step_failed"] > 0
    assert cli("play", "run", *task[:2], "--trace", "trace.csv")[0] == 0
    assert next(csv.reader(Path("trace.csv").read_text().splitlines()))[3:6] == ["level", "target", "valve"]


def test_a_reward_in_python_is_run_only_when_the_user_names_it(cli, refused):
    Path("costs.py").write_text("def reward(variables):\n    return variables['tank.area']\n")
    assert cli("--env", build(), *WORDS, "reward=costs.py:reward", *BRIEF)[0] == 0
    assert f"--env-kwargs reward={Path('costs.py').resolve()}:reward" in refused("eval", "run", "--env", "tank.fmu")
    words = "eval", "run", "--env", "tank.fmu", "--env-kwargs", "reward=costs.py:reward", "--json"
    assert json.loads(cli(*words)[1])["mean_reward"] == 80


def test_one_that_allows_one_copy_in_a_process_gets_no_more(cli, refused):
    task = "--env", build(once=True), *WORDS, "--vary", "tank.area=3..5"
    assert (cli(*task, *BRIEF)[0], summary()["restarts"]) == (0, 0)
    assert "only one copy in a process" in refused(*task, "--num-envs", 2)


@pytest.mark.parametrize(("fault", "words"), [(1, "SIGABRT"), slow(2, "--step-timeout")])
def test_a_crash_or_a_hang_is_reported_as_any_simulators_is(cli, fault, words):
    task = "--env", build(), *WORDS, "breaks_at=2", f"fault={fault}"
    code, _, error = cli(*task, *BRIEF, "--step-timeout", 0.2)
    assert code and words in error
