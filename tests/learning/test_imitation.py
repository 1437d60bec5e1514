"""A run that starts from a baseline, a teacher or a validation task."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import traps
from helpers import ROOT, Bench, custom, evaluate, plant, records, saved, slow, summary, trap
from plants import Ramp, Throttle

import hogwild
from hogwild.evaluation.play import Episode
from hogwild.reporting import curves
from hogwild.reporting.verdicts import baseline_line
from hogwild.storage import reading

RUN = "--run-dir", "run", "--workers", 1


@pytest.fixture(autouse=True)
def _few_updates(monkeypatch):
    monkeypatch.setattr("hogwild.extensions.imitation.extension.UPDATES", 300)


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ("Secret", []),
        slow("secrets", ["eval.episodes=8", "eval.screen_episodes=8", "eval.num_envs=8"]),
        slow("Secret", ["--algo", "ppo", "env.frame_stack=2"]),
        slow("Secret", ["--algo", "a2c", "network.recurrent=true"]),
        slow("Secret", ["--algo", "dqn", "env.frame_stack=2"]),
    ],
)
def test_a_teacher_with_a_memory_teaches_what_rewards_cannot(cli, env, words):
    assert cli("--env", plant(env), "--teacher", plant("Knows"), "--timesteps", 6000, *RUN, *words)[0] == 0
    assert summary()["final"]["mean_reward"] > 0.9
    assert summary()["baseline"]["mean_reward"] == 1
    assert cli("export", "run", "--numpy", "policy.py")[0] == 0


@pytest.mark.parametrize("env", ["Secret", "secrets"])
def test_each_label_belongs_to_the_observation_beside_it(env):
    bench = Bench(plant(env), {"imitation.teacher": plant("Knows delay=0"), "collector.num_envs": 3})
    bench.collect()
    steps = bench.experience.steps["default"]
    assert (steps.observations[..., :4].argmax(2) == steps.extras["first_labels"][..., 0])[steps.valid].all()


@pytest.mark.parametrize(("fault", "cause"), [("illegal", "mask forbids"), ("raise", "ZeroDivisionError")])
def test_a_faulty_teacher_ends_the_run_saved(cli, fault, cause):
    code, _, error = cli(
        "--env", plant("Secret"), "--teacher", plant(f"Knows fault={fault}"), "--timesteps", 9000, *RUN
    )
    assert (code, summary()["status"], cause in error) == (1, "failed", True)
    assert reading.load(Path("run/latest.dat")).counters.steps


def test_a_model_can_teach_and_must_fit(refused):
    teacher = saved(plant("Throttle"), {"env.frame_skip": 2})
    bench = Bench(plant("Throttle"), {"imitation.teacher": str(teacher), "collector.num_envs": 1})
    bench.collect()
    agent, steps = hogwild.Agent.load(teacher), bench.experience.steps["default"]
    assert bench.config.env.frame_skip == 2
    assert steps.extras["first_labels"][0, 0] == pytest.approx(agent.act(steps.observations[0, 0]), abs=1e-5)
    assert "does not fit" in refused("--env", "CartPole-v1", "--teacher", teacher)


def imitation_at(frames, spent, behind=False, settings=None):
    bench = Bench(plant("Throttle"), {"imitation.teacher": plant("Ramp")} | (settings or {}))
    imitation, controls = bench.extension("Imitation"), replace(bench.controls(), frames=frames, spent=spent, lr=1)
    imitation.behind = behind
    imitation.adjust(controls)
    return imitation.cloned, imitation.pull, controls.lr


@pytest.mark.parametrize(
    ("frames", "spent", "behind", "expected"),
    [
        (20_000, 0, False, (0.5, 1, 1)),
        (20_000, 0.35, False, (1, 1, 0.1)),
        (60_000, 0, False, (1, 1, 0.5)),
        (100_000, 0, False, (1, 0.5, 1)),
        (500_000, 0.5, True, (1, 0, 1)),
        (500_000, 0.7, True, (1, 0.3, 1)),
        (500_000, 0.7, False, (1, 0, 1)),
    ],
)
def test_the_pull_fades_and_comes_back_late_for_a_policy_that_is_behind(frames, spent, behind, expected):
    assert imitation_at(frames, spent, behind) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "lead", "behind"),
    [({}, -1, True), ({}, 1, False), ({"eval.baseline": "random"}, -1, False), ({"limits.smooth": 0.1}, -1, False)],
)
def test_only_a_policy_that_could_copy_its_teacher_counts_as_behind_it(settings, lead, behind):
    evaluator = Bench(plant("Throttle"), {"imitation.teacher": plant("Ramp")} | settings).evaluator()
    imitation = next(item for item in evaluator.extensions if item.name == "Imitation")
    imitation.after_evaluation([Episode(seed, reward=lead + seed / 100, baseline=Episode(seed)) for seed in range(8)])
    assert imitation.state_dict()["behind"] == behind


def test_losing_to_the_baseline_is_a_finding(cli):
    words = "--env", plant("Throttle"), "--baseline", plant("constant level=1"), "--lr", 1e-9, "--timesteps", 2000
    _, output, error = cli(*words, *RUN)
    assert (summary()["baseline"]["mean_reward"], summary()["findings"][0]["name"]) == (10, "worse_than_baseline")
    assert "50% worse than your rule" in output
    assert "imitation.teacher=" in error
    assert cli("plot", "run")[0] == 0


def test_a_confirmed_lead_solves_a_task_without_a_threshold():
    result = hogwild.Trainer(Throttle, baseline=Ramp, stop_when_solved=True, max_seconds=60, workers=1).run()
    assert (result.status, result.baseline["mean_reward"]) == ("solved", pytest.approx(4.5))
    assert result.baseline["interval"][0] > 0


def test_a_lead_is_given_as_a_share_of_the_rules_score():
    baseline = {"name": "a:b", "mean_reward": -200, "difference": 24, "interval": [18, 30], "paired": True}
    baseline["episode_rewards"] = [-200] * 20
    assert "12% better than your rule (95% interval 9 to 15)" in baseline_line(baseline)


def test_validation_gives_every_score_and_chooses_the_model(cli):
    words = "--env", plant("Throttle"), "--eval-env-kwargs", "pay=-1", "--algo", "a2c", "eval.interval_frames=1000"
    assert cli(*words, "--timesteps", 20_000, "output.record_seconds=0.01", *RUN)[0] == 0
    training = [record["train/reward_mean"] for record in records() if "train/reward_mean" in record]
    assert (min(training) > 0, summary()["final"]["mean_reward"] < 0, "pay=-1" in summary()["task"]) == (True,) * 3
    assert summary()["final"]["steps"] < 5000
    assert "validation_fell" in [finding["name"] for finding in summary()["findings"]]
    assert evaluate(cli, "run", "--env", plant("Throttle"), "--num-episodes", 2)["mean_reward"] > 0


def test_a_validation_task_must_fit(refused):
    assert "does not fit" in refused("--env", plant("Throttle"), "--eval-env", "CartPole-v1")


def test_a_batch_can_be_validated_on_one_copy():
    result = hogwild.Trainer(plant("throttles"), eval_env=lambda: Throttle(pay=100), timesteps=2000, workers=1).run()
    assert np.isclose(result.final["mean_reward"], 750, atol=300)


@pytest.mark.slow
def test_the_docs_take_a_pid_to_a_better_header(cli):
    page = (ROOT / "docs/beat-your-controller.md").read_text()
    assert re.search(r"```python\n(.*?)```", page, re.DOTALL)[1] in (ROOT / "examples/tank.py").read_text()
    for line in re.search(r"```bash\n(.*?)```", page, re.DOTALL)[1].splitlines():
        assert cli(*shlex.split(line.replace("examples/", f"{ROOT}/examples/"))[1:])[0] == 0
    assert (summary("runs/pid")["status"], summary("runs/pid")["baseline"]["difference"] > 0) == ("solved", True)
    assert Path("tank.h").exists()


def test_a_plot_is_scaled_to_what_matters():
    steps = [
        {"steps": step, "seconds": step, "eval/reward_sum": -1e5 if step < 2 else -10 - 9 / step}
        for step in range(1, 30)
    ]
    levels = {"steps": 30, "seconds": 30, "baseline/reward_mean": -12, "random/reward_mean": -1e5, "random/episodes": 9}
    Path("config.yaml").write_text("env: Task")
    Path("metrics.jsonl").write_text("".join(json.dumps(record) + "\n" for record in (*steps, levels)))
    panel = curves._panel({"": [curves.LoggedRun(Path())]}, "eval/reward_sum")
    assert -15 < panel.options["ylim"][0] < -12 < -10.3 < panel.options["ylim"][1] < -9
    assert panel.levels == {"baseline": -12, "random play": -1e5}


@pytest.mark.parametrize("most", [3000, slow(1e6), slow(".inf")])
def test_a_clone_reaches_its_teacher_however_wide_the_range(cli, most):
    words = "--env", custom("Orders"), "--env-kwargs", f"most={most}", "--teacher", custom("order_the_demand")
    assert cli(*words, "--timesteps", 3000, *RUN)[0] == 0
    assert summary()["final"]["mean_reward"] > -10  # half a unit a step


def test_a_log_of_one_episode_teaches_the_rule_and_not_its_rows(cli):
    Path("log.csv").write_text(traps.SHOP_LOGS["plain"])
    cli("--env", trap("Shop"), "--demos", "log.csv", "--timesteps", 5000, *RUN)
    assert summary()["final"]["mean_reward"] > -300  # a clone that has learnt the rows scores -900


@pytest.mark.parametrize("logged", [False, True])
def test_dqn_waits_for_the_better_offer(cli, logged):
    traps.write_offer_log("log.npz")
    cli("--env", trap("Offer"), "--algo", "dqn", "--timesteps", 3000, *RUN, *["--demos", "log.npz"] * logged)
    assert summary()["final"]["mean_reward"] == 1.5


def test_a_teacher_that_is_added_on_a_resume_is_imitated_from_the_start(cli):
    words = "--env", plant("Secret"), *RUN, "agent.reuse=0"
    assert cli(*words, "--timesteps", 12_000)[0] == 0
    assert summary()["final"]["mean_reward"] < 0.1
    assert cli(*words, "--resume", "--teacher", plant("Knows"), "--timesteps", 20_000)[0] == 0
    assert summary()["final"]["mean_reward"] > 0.9
