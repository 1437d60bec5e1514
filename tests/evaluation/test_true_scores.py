"""A score belongs to one task, and has an error."""

import dataclasses
import functools
import itertools
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import FIXTURES, ROOT, Bench, LiveRun, custom, simulator, slow, summary, wait_for

from hogwild import Agent, Trainer, UsageError
from hogwild.config.loading import build
from hogwild.envs.checks.code_contents import contents
from hogwild.envs.task_id import TaskId
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.storage import checkpoint, model_store, reading
from hogwild.storage.publishing import publish_model
from hogwild.storage.score import Evaluation, displaces
from hogwild.utils import SPOILT_SCORE, format_score

CARTPOLE = FIXTURES / "version1/best.dat"


def scored(mean, std=0.0, episodes=100, **env):
    model = reading.load(CARTPOLE)
    model.config.env = dataclasses.replace(model.config.env, **env)
    return dataclasses.replace(model, evaluation=Evaluation(mean, std, episodes))


def publish(model):
    return publish_model(model, model_store.task_path("trained_models", TaskId.of(model.config)))


def test_a_resumed_run_with_other_arguments_starts_its_score_afresh(cli):
    words = ("--env", simulator("Wage"), "--resume", "run", "--solved-reward", 5, "--stop-when-solved", "--workers", 1)
    assert "Solved" in cli(*words)[1]
    _, output, error = cli(*words, "--env-kwargs", "wage=-1", "--timesteps", summary()["steps"] + 500)
    assert (summary()["status"], summary()["best_reward"]) == ("finished", -10)
    assert summary()["task"].endswith("Wage (wage=-1)")
    assert "best.1.dat" in error
    episodes = summary()["final"]["episodes"]  # how many follows the steps that the solve happened to take
    assert (episodes >= 20, f"-10.00 to -10.00) over {episodes} fresh episodes of" in output) == (True, True)
    assert reading.load(Path("run/best.1.dat")).evaluation == Evaluation(10, 0, 100, solved=True, length=10)
    published = sorted(Path("trained_models").iterdir())
    assert [reading.load(path).evaluation.mean for path in published] == [10, -10]
    for extra, mean in (
        ((), "Wage: mean reward 10.00"),
        (("--env-kwargs", "wage=-1"), "(wage=-1): mean reward -10.00"),
    ):
        _, output, _ = cli("eval", "--env", simulator("Wage"), *extra)
        assert mean in output
        assert f"Model: {published[bool(extra)]}" in output


def test_a_finished_run_whose_code_was_edited_is_scored_again(cli):
    for name in ("awkward.py", "simulators.py"):
        shutil.copy(ROOT / "tests" / name, name)
    words, code = ("--env", "simulators.py:Wage", "--resume", "run", "--timesteps", 500), Path("simulators.py")
    cli(*words, "--workers", 1)
    code.write_text(code.read_text() + "\n# a remark\n")
    assert "nothing to do" in cli(*words)[1]
    code.write_text(code.read_text().replace("wage: float = 1.0", "wage: float = -2.0"))
    assert "has changed" in cli(*words)[2]
    assert summary()["best_reward"] == reading.load(Path("trained_models/simulators-Wage.dat")).evaluation.mean == -20
    assert reading.load(Path("trained_models/simulators-Wage.1.dat")).evaluation.mean == 10


def test_factories_differ_by_their_code_and_their_values():
    def closing_over(wage):
        return lambda: dict(wage=wage)  # noqa: C408

    factories = [lambda: print(1), lambda: print(-1), closing_over(1), closing_over(2)]
    factories += [functools.partial(dict, wage=1), functools.partial(dict, wage=2)]
    assert len({repr(contents("", factory)) for factory in factories}) == 6
    assert contents("", closing_over(1)) == contents("", closing_over(1))


def test_each_variant_has_a_file_name_of_its_own():
    variants = [{}, {"collector.max_frames_per_traj": 5}, {"multi_agent.copies": 2}]
    variants += [{"env.kwargs": {"g": value}} for value in (0, 1, -1, "1", "a/b", "a_b", "x" * 999, [1], None)]
    names = [TaskId.of(build({"env.id": "Pendulum-v1"}, layer)).file_stem for layer in variants]
    assert (names[0], len(set(names))) == ("Pendulum-v1", len(names))
    assert all(Path(name).name == name and len(name) < 100 for name in names)
    assert TaskId("A", {"g": 1, "h": 2}).file_stem == TaskId("A", {"h": 2.0, "g": 1}).file_stem


def test_a_variant_that_an_older_release_published_gives_way(cli):
    Path("trained_models").mkdir()
    checkpoint.save(scored(500, kwargs={"sutton_barto_reward": True}), Path("trained_models/CartPole-v1.dat"))
    result = json.loads(cli("eval", "--env", "CartPole-v1", "--num-episodes", 1, "--json")[1])
    assert (result["task"], result["mean_reward"] > 0) == ("CartPole-v1", True)
    assert publish(scored(10)).endswith("Published as trained_models/CartPole-v1.dat.")
    assert reading.load(Path("trained_models/CartPole-v1.1.dat")).evaluation.mean == 500


def test_two_environments_of_one_name_keep_a_model_each():
    for env_id, mean in (("/a/env.py:Arm", 9), ("/b/env.py:Arm", 1)):
        publish(scored(mean, id=env_id))
    found = [model_store.find_model("trained_models", TaskId(f"/{folder}/env.py:Arm")) for folder in "ab"]
    assert [reading.load(path).evaluation.mean for path in found] == [9, 1]


def test_a_shipped_model_is_never_overwritten_and_git_sees_no_change():
    for name in ("trained_models/CartPole-v1.dat", "trained_models/shipped.txt", ".gitignore"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, name)
    subprocess.run("git init -q && git add -f .", shell=True, check=True)
    before = subprocess.check_output(["git", "status", "--porcelain"])
    told, path = publish(scored(501)), model_store.find_model("trained_models", TaskId("CartPole-v1"))
    assert told == f"Published as {path}."
    assert subprocess.check_output(["git", "status", "--porcelain"]) == before
    assert reading.load(path).evaluation.mean == 501


@pytest.mark.parametrize(
    ("new", "old", "expected"),
    [
        ((330, 0, 1), (320, 1, 200), False),
        ((1, 0, 4), (0.74, 0.44, 1000), False),
        ((321, 30, 100), (320, 30, 100), False),
        ((330, 30, 100), (320, 30, 100), True),
        ((300, 5, 4), (-60, 9, 20), True),
        ((500, 0, 100), (500, 0, 100), True),
        ((-1e9, 0, 1), (SPOILT_SCORE, 0, 100, False, 1, 5.0), True),
        ((SPOILT_SCORE, 0, 100, False, 1, 5.0), (-1e9, 0, 1), False),
    ],
)
def test_a_model_is_displaced_only_on_evidence(new, old, expected):
    assert displaces(Evaluation(*new), Evaluation(*old)) == expected


def test_a_lucky_published_model_gives_way():
    """It always takes another card, and so loses every hand."""
    lucky = Bench("Blackjack-v1").shared.snapshot()
    lucky.policies["default"].weights["actor.linear.bias"][1] = 99
    Path("trained_models").mkdir()
    checkpoint.save(
        dataclasses.replace(lucky, evaluation=Evaluation(0.38, 0.9, 16)), Path("trained_models/Blackjack-v1.dat")
    )
    result = Trainer("Blackjack-v1", timesteps=6000).run()
    assert reading.load(Path("trained_models/Blackjack-v1.dat")).evaluation.mean == result.score


@pytest.mark.parametrize("value", ["-inf", "inf", "nan"])
def test_a_reward_that_is_not_finite_is_the_worst_in_training_and_in_a_score(cli, value):
    bench = Bench(custom("Spoilt"), {"env.kwargs": {"value": value, "every": 7}})
    rewards = bench.collect()["default"].rewards
    assert rewards[5::7].max() < np.delete(rewards, slice(5, None, 7), 0).min()
    checkpoint.save(bench.shared.snapshot(), Path("model.dat"))
    words = ("eval", "model.dat", "--env", custom("Spoilt"), "--num-episodes", 3)
    assert "mean reward -inf" in cli(*words)[1]
    assert json.loads(cli(*words, "--json")[1], parse_constant=pytest.fail)["mean_reward"] == SPOILT_SCORE


ENDINGS = [
    words
    for choice in itertools.product(
        [("--stop-when-solved",), ("--model-300-check",)],
        [("--timesteps", 12_000), ("--max-seconds", 6), ("--timesteps", 12_000, "--max-seconds", 60)],
        [(), ("eval.interval_frames=200",)],
        [("--algo", "a3c"), ("--algo", "a2c")],
    )
    if (words := sum(choice, ()))
]


@pytest.mark.parametrize("words", [("--stop-when-solved", "eval.interval_frames=1"), *map(slow, ENDINGS)], ids=str)
def test_every_way_to_end_a_run_ends_it(words):
    with LiveRun("--env", simulator("Wage"), "--solved-reward", 9, "--workers", 2, *words) as run:
        assert run.finish(45) == 0
    assert (summary()["status"], summary()["best_episodes"]) == ("solved", 100)


@pytest.mark.slow
def test_a_slow_environment_gets_a_score_in_its_own_digits(cli):
    _, output, _ = cli(
        "--env", custom("Sluggish"), "--max-seconds", 4, "--num-envs", 1, "--workers", 1, "--run-dir", "run"
    )
    assert summary()["best_reward"] == pytest.approx(0.001)
    assert "mean reward of 0.001 (95% interval 0.001" in output


@pytest.mark.slow
def test_a_run_with_no_score_says_why(cli, monkeypatch):
    monkeypatch.setattr("hogwild.runtime.supervisor.LAST_LOOK_SECONDS", 0.5)
    words = ("--env", custom("Sluggish"), "--env-kwargs", "length=9999", "--max-seconds", 1, "--run-dir", "run")
    assert "no greedy episode ended within --max-seconds" in cli(*words, "--workers", 1)[2]
    assert "no score" in summary()["note"]


@pytest.mark.slow
def test_the_progress_line_says_when_a_confirmation_pauses_training():
    words = ("--env", custom("Slow"), "--solved-reward", 9, "--stop-when-solved", "eval.solved_episodes=5000")
    with LiveRun(*words, "--workers", 1) as run:
        wait_for(lambda: "| confirming" in run.output)
    assert "| 0 steps/s" not in run.output


def test_small_scores_keep_their_digits():
    assert list(map(format_score, (0, 1.234e-5, -0.05, 0.74, 320.456))) == [
        "0.00",
        "1.23e-05",
        "-0.05",
        "0.74",
        "320.46",
    ]


@pytest.mark.parametrize("algo", ["a2c", "ppo"])
def test_a_synchronous_batch_is_the_same_on_any_machine(algo, monkeypatch):
    monkeypatch.setattr("hogwild.runtime.resources.check_memory", lambda *_: None)
    batches = set()
    for cores in (1, 2, 3, 12, 64):
        monkeypatch.setattr("hogwild.runtime.pool.usable_cores", lambda cores=cores: cores)
        config = plan_new(Request({"env.id": "CartPole-v1", "algo": algo})).config
        batches.add((config.workers * config.num_envs, config.collector.num_steps))
    assert batches == {(16, 64 if algo == "ppo" else 8)}


def test_a_loaded_model_goes_on_with_its_own_algorithm():
    layer = {"training.load": str(ROOT / "trained_models/CartPole-v1.dat")}
    plan = plan_new(Request(layer))
    assert (plan.config.algo, "--algo a3c" in plan.warnings[0]) == ("ppo", True)
    assert plan_new(Request(layer | {"algo": "a3c"})).config.algo == "a3c"


def test_a_classic_model_keeps_its_own_statistics_beside_a_shipped_models():
    shutil.copytree(ROOT / "rms_data", "rms_data")
    shutil.copytree(FIXTURES / "classic", ".", dirs_exist_ok=True)
    shutil.copy(ROOT / "trained_models/BipedalWalker-v3.dat", "other.dat")
    for load, owner in (("auto", "trained_models/BipedalWalker-v3.dat"), ("other.dat", "other.dat")):
        start = plan_new(
            Request({"env.id": "BipedalWalker-v3", "training.load": load, "training.load_rms_data": "auto"})
        ).start
        expected = model_store.open_model(owner).policies["default"].observations
        assert repr(start.policies["default"].observations) == repr(expected)


def test_the_agent_opens_a_run_folder_and_does_not_act_on_nothing():
    agent = Agent.load(FIXTURES / "version1")
    assert agent.model.evaluation == reading.load(CARTPOLE).evaluation
    for blank in ([np.nan] * 4, [np.inf, np.nan, -np.inf, np.nan]):
        with pytest.raises(UsageError, match="NaN or infinite"):
            agent.act(blank)
    with pytest.warns(UserWarning, match="read as their mean"):
        assert agent.act([np.nan, 0, 0, 0]) in (0, 1)
