"""Environments with the habits of real simulators."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from awkward import Match
from helpers import ROOT, awkward, custom, opened, simulator, slow, summary

from hogwild import RunFailed, Trainer, UsageError
from hogwild.envs.checks import probes
from hogwild.envs.sources import EnvSource
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.seeds import seed_globals


def solve(env, bar=9.5, **keywords):
    options = {"run_dir": "run", "timesteps": 50_000, "solved_reward": bar, "stop_when_solved": True}
    return Trainer(env, **options | keywords).run()


def evaluated(cli, env, *words):
    code, output, error = cli("eval", "run", "--env", env, "--json", *words)
    assert code == 0, error
    return json.loads(output)["mean_reward"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["OneConnection", "OneWorld"])
def test_one_copy_in_each_process_trains_and_scores_truly(cli, name):
    result = solve(simulator(name), num_envs=1, workers=2)
    assert (result.status, result.restarts) == ("solved", 0)
    assert evaluated(cli, simulator(name)) > 9


def test_without_one_copy_the_remedy_is_named(refused, capsys):
    assert "--num-envs 1" in refused("--env", simulator("OneConnection"))
    same = Match()
    with pytest.raises(UsageError, match=r"(?s)same object.*--num-envs 1"):
        Trainer(lambda: same, timesteps=100).run()
    with pytest.raises(RunFailed, match=r"share their state. Use --num-envs 1") as failure:
        solve(simulator("OneWorld"))
    assert (failure.value.result.steps, failure.value.result.restarts) == (0, 0)
    assert "Model:" not in capsys.readouterr().out


@pytest.mark.parametrize(
    "env", [awkward("Match"), custom("Noisy"), custom("GlobalDice"), custom("Unseeded"), simulator("OwnDice")]
)
def test_independent_copies_are_not_blamed(env):
    assert not probes.share_state(opened(env, copies=2), seed_globals)


@pytest.mark.parametrize(
    ("env", "ignored"),
    [
        (simulator("OwnDice"), True),
        (custom("Unseeded"), True),
        (custom("RareDice"), True),
        (custom("GlobalDice"), False),
        (custom("Counter"), False),
        (awkward("Match"), False),
        ("BipedalWalker-v3", False),
    ],
)
def test_an_ignored_seed_is_noticed(env, ignored):
    assert plan_new(Request({"env.id": env})).config.facts.ignores_seed == ignored


def test_replayed_luck_solves_nothing(capsys):
    # This stream's first draws average about 0.4.
    result = solve(simulator("OwnDice"), 0.2, timesteps=4000, env_kwargs={"start": 6}, eval={"interval_frames": 1000})
    assert not result.solved
    assert capsys.readouterr().err.count("ignores its seed") == 1
    rewards = [line.split("episode reward ")[1].split(",")[0] for line in next(Path("logs").iterdir()).open()]
    assert len(set(rewards[:20])) > 15


def test_jumping_off_a_cliff_is_neither_learnt_nor_solved():
    result = solve(simulator("Cliff"), -5, timesteps=15_000)
    assert (result.status, result.best_reward) == ("finished", -10)


def test_outputs_land_where_the_command_was_typed(cli, tmp_path):
    env = simulator("ChangesFolder")
    assert cli("--env", env, "--timesteps", 1000, "--workers", 1)[0] == 0
    assert cli("eval", "runs/latest", "--env", env, "--log-dir", "evals", "--num-episodes", 2)[0] == 0
    assert Path.cwd() == tmp_path
    assert {path.name for path in tmp_path.iterdir()} == {"runs", "logs", "trained_models", "rms_data", "evals"}
    assert summary("runs/latest")["status"] == "finished"


@pytest.mark.slow
def test_a_simulator_may_spawn_a_process():
    words = ["--env", simulator("SpawnsChild"), "--num-envs", "2", "--solved-reward", "9.5", "--stop-when-solved"]
    command = [sys.executable, ROOT / "main.py", *words, "--timesteps", "50000"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (summary("runs/latest")["status"], done.stderr) == ("solved", "")


@pytest.mark.parametrize(("env", "algo"), [slow(simulator("PrefersDoubles"), "ppo"), (custom("NoGradients"), "a3c")])
def test_a_simulator_keeps_its_torch_settings_and_we_keep_ours(cli, env, algo):
    assert solve(env, algo=algo).solved
    assert evaluated(cli, env) > 9
    assert (torch.get_default_dtype(), torch.is_grad_enabled()) == (torch.float32, True)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "ppo"])
def test_a_grid_of_small_codes_is_learnt(cli, algo):
    assert solve(simulator("SymbolGrid"), algo=algo).solved
    assert evaluated(cli, simulator("SymbolGrid")) > 9


def test_a_picture_keeps_its_declared_range():
    assert plan_new(Request({"env.id": custom("Picture")})).config.facts.image_peaks == {}


def test_a_huge_space_is_refused_with_the_limit(refused):
    assert "100,000,000 values, and the limit is 25,000,000" in refused("--env", custom("Huge"))


def test_copies_run_the_code_that_the_first_did_and_a_new_run_sees_an_edit():
    path = Path("edited.py")
    path.write_text("def make(): return 1")
    source = EnvSource("edited.py:make")
    assert source.make() == 1
    path.write_text("def make(): return 22")
    assert (source.make(), EnvSource("edited.py:make").make()) == (1, 22)
    path.unlink()
    assert source.make() == 1
