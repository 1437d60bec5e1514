"""A setting is obeyed, or refused. What a run derived for itself is derived again when its cause changes."""

import csv
from pathlib import Path

import pytest
from helpers import FIXTURES, TESTS, plant, problem, records, summary

from hogwild import Trainer
from hogwild.config import loading

BRIEF = "--timesteps", 1500, "--workers", 1


def settings(folder):
    return loading.build(loading.read_file(Path(folder, "config.yaml")))


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new, 1))


@pytest.mark.parametrize("words", [["--env", "Pendulum-v1"], ["--env", plant("Throttle"), "--teacher", plant("Ramp")]])
@pytest.mark.parametrize("how", ["flag", "edit", "resume"])
def test_a_discount_that_is_given_over_a_runs_config_is_trained_with(cli, words, how):
    cli(*words, *BRIEF, "--run-dir", "first")
    if how != "flag":
        edit("first/config.yaml", "  gamma: 0.99", "  gamma: 0.5")
    if how == "resume":
        cli("--resume", "first", "--timesteps", 4000)
    else:
        cli("--config", "first/config.yaml", *["--gamma", 0.5] * (how == "flag"), "--run-dir", "second")
    logged = records("first" if how == "resume" else "second")
    assert [record["control/gamma"] for record in logged if "control/gamma" in record][-1] == pytest.approx(0.5)


@pytest.mark.parametrize(("given", "threshold"), [([], 475), (["--solved-reward", -100], -100)])
def test_another_environment_brings_its_own_threshold(cli, given, threshold):
    cli("--env", "Acrobot-v1", *given, *BRIEF, "--run-dir", "first")
    cli("--config", "first/config.yaml", "--env", "CartPole-v1", "--run-dir", "second")
    assert settings("second").eval.solved_reward == threshold


def test_a_stored_config_of_format_4_gets_the_threshold_of_its_new_environment(cli):
    cli("--config", FIXTURES / "version4/config.yaml", "--env", "Acrobot-v1", "--run-dir", "run")
    assert settings("run").eval.solved_reward == -100


def test_another_algorithm_brings_its_own_presets_and_an_unchanged_config_repeats(cli):
    cli("--env", "CartPole-v1", "--lr", 0.002, *BRIEF, "--run-dir", "first")
    cli("--config", "first/config.yaml", "--run-dir", "same")
    cli("--config", "first/config.yaml", "--algo", "ppo", "--run-dir", "other")
    assert settings("same").agent == settings("first").agent
    assert (settings("other").network.recurrent, settings("other").agent.lr) == (False, 0.002)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--algo", "ppo", "--hidden-size", 256], "network.recurrent=true"),
        (["network.recurrent=false", "network.skip_connection=true"], "network.recurrent=true"),
        (["--algo", "ppo", "ppo.kl_target=0.5"], "ppo.kl_coeff"),
        (["--optimizer", "RMSprop", "--betas", 0.5, 0.5], "Adam"),
        (["--encoder", problem("Network"), "--model", "CONV"], "--encoder"),
        (["optimizer.alpha=0.5"], "RMSprop"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(refused, words, cause):
    assert cause in refused("--env", "Pendulum-v1", *words)


@pytest.mark.parametrize("first", [["seed=1,2"], ["seed=1"]])
def test_a_sweep_with_one_more_seed_trains_only_the_new_runs(cli, first):
    words = "--env", "CartPole-v1", "--timesteps", 300, "--workers", 1, "--multirun", "agent.lr=0.001,0.002"
    cli(*words, *first, "--run-dir", "sweep")
    done = {path: path.read_bytes() for path in Path("sweep").glob("*/latest.dat")}
    assert cli(*words, "seed=1,2,3", "--resume", "sweep")[0] == 0
    assert len(list(Path("sweep").glob("*/latest.dat"))) == 6
    assert {path: path.read_bytes() for path in done} == done


def rows():
    return list(csv.DictReader(Path("out/results_summary.csv").read_text().splitlines()))


def test_a_benchmark_does_not_mix_runs_from_before_and_after_an_edit(cli):
    Path("mine.py").write_text((TESTS / "verdicts.py").read_text())
    words = "benchmark", "--env", "mine.py:Buy", "--algos", "a2c", *BRIEF, "--outdir", "out", "--seeds"
    assert cli(*words, 1)[0] == 0
    edit("mine.py", "else -0.05", "else -5")
    code, _, error = cli(*words, "1,2")
    assert (code, "has changed" in error, rows()[0]["seeds"]) == (2, True, "1")


def test_a_benchmark_takes_a_runs_config_and_runs_that_stop_when_solved(cli):
    goal = "--stop-when-solved", "--solved-reward", 0.1, "--timesteps", 40_000, "--workers", 1
    cli("--env", plant("Throttle"), *goal, "--run-dir", "run")
    words = "--config", "run/config.yaml", "--algos", "a3c", "--seeds", 5, "--outdir", "out"
    assert cli("benchmark", *words)[0] == 0
    assert (rows()[0]["status"], rows()[0]["seeds_solved"]) == ("finished", "1")


def test_callbacks_come_at_the_start_and_then_by_steps():
    steps = []
    Trainer(
        "CartPole-v1", algo="ppo", timesteps=8000, workers=1, callbacks=[lambda event: steps.append(event.steps)]
    ).run()
    assert steps[0] == 0
    assert len({step for step in steps if step < 8000}) >= 7


def test_a_stored_config_whose_header_has_outgrown_its_budget_still_runs(cli):
    cli("--env", "Pendulum-v1", "--max-bytes", "16k", *BRIEF, "--run-dir", "first")
    stored = loading.read_file(Path("first/config.yaml")) | {"network.max_bytes": 13_000, "version": 3}
    tree = {}
    for key, value in stored.items():
        section, _, name = key.rpartition(".")
        if section != "facts":
            (tree.setdefault(section, {}) if section else tree)[name] = value
    Path("stored.yaml").write_text(loading.to_yaml(tree))
    assert cli("--config", "stored.yaml", "--run-dir", "run")[0] == 0
    assert summary()["status"] == "finished"


CLEAN = "algo: ppo\nagent:\n  lr: 0.25\n  gamma: 0.5\n"


@pytest.mark.parametrize(
    "text",
    [
        f"```yaml\n{CLEAN}```\n",
        CLEAN.replace("  ", "\t"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("ppo", "PPO."),
        CLEAN.replace("ppo", "\uff50\uff50\uff4f"),
    ],
    ids=["fence", "tabs", "no-break spaces", "full stop", "wide letters"],
)
def test_a_config_reads_as_people_paste_it(text):
    Path("typed.yaml").write_text(text)
    config = loading.build(loading.read_file(Path("typed.yaml")))
    assert (config.algo, config.agent.lr, config.agent.gamma) == ("ppo", 0.25, 0.5)
