"""Batched simulators."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from batches import MODES
from helpers import RAW, ROOT, TESTS, Bench, evaluate, records, saved, slow, summary

import hogwild
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request

BATCH, COINS = f"{TESTS}/batches.py:batch", f"{TESTS}/batches.py:Coins"


def counting(mode, settings=None, **kwargs):
    given = {"env.kwargs": {"of": "Counter", "mode": mode} | kwargs, "collector.num_envs": 2, "agent.gamma": 0.5}
    bench = Bench(BATCH, RAW | given | {"collector.num_steps": 8} | (settings or {}))
    return bench, bench.collect()["default"]


@pytest.mark.parametrize("mode", MODES)
def test_a_reset_step_is_neither_learnt_from_nor_counted(mode):
    bench, rollout = counting(mode)
    valid, count = rollout.valid[:, 0], 6 if mode == "NextStep" else 8
    assert rollout.inputs[valid, 0, 0].tolist() == [0, 1, 2, 0, 1, 2, 0, 1][:count]
    assert rollout.starts[valid, 0].tolist() == [1, 0, 0, 1, 0, 0, 1, 0][:count]
    assert rollout.rewards[valid, 0].tolist() == [1, 2, 3, 1, 2, 3, 1, 2][:count]
    assert bench.experience.frames == bench.shared.policies["default"].statistics()["observations"].count == 2 * count
    assert bench.experience.returns["default"] == [6] * 4


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ours", [False, True])
def test_a_time_limit_bootstraps_from_the_true_last_observation(mode, ours):
    bench, rollout = counting(mode, {"collector.max_frames_per_traj": 2}) if ours else counting(mode, truncate=True)
    policy, last = bench.store.replicas["default"].engine.policy, 3 - ours
    with torch.no_grad():
        values = policy(torch.arange(4.0).view(4, 1), policy.initial_state(1), torch.zeros(4, 1, dtype=bool))[1]
    _, returns = bench.algorithms["default"].targets(rollout, torch.zeros(8, 2))
    assert returns[last - 1, 0].item() == pytest.approx(last + 0.5 * values[last].item(), abs=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_held_actions_lose_no_reward(mode):
    assert set(counting(mode, {"env.frame_skip": 2})[0].experience.returns["default"]) == {6}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("mask", ["info", "observation", "method"])
def test_masks_are_found_and_kept(mode, mask):
    settings = {"env.kwargs": {"of": "Doors", "mode": mode, "mask": mask}, "collector.num_envs": 4}
    bench = Bench(BATCH, settings)
    for _ in range(3):
        assert "policy_loss" in bench.learn(bench.collect())
    report = hogwild.evaluate(hogwild.Agent(bench.shared.snapshot()), BATCH, num_episodes=3)
    assert bench.config.facts.mask_source
    assert (len(report["episode_rewards"]), Path("illegal").exists()) == (3, False)


@pytest.mark.parametrize(
    ("algo", "of", "mode"),
    [("a3c", "Nested", "NextStep"), slow("ppo", "Match", "SameStep"), slow("dqn", "Match", "sb3")],
)
def test_a_batch_trains_resumes_and_its_model_plays_one_copy(cli, algo, of, mode):
    words = "--env", BATCH, "--env-kwargs", f"of={of}", f"mode={mode}", "--algo", algo, "--run-dir", "run"
    few = "eval.episodes=8", "eval.screen_episodes=8", "eval.num_envs=8"
    assert cli(*words, *few, "--timesteps", 45_000)[0] == cli("--resume", "run", "--timesteps", 47_000)[0] == 0
    assert summary()["final"]["mean_reward"] > 9
    assert evaluate(cli, "run", "--env", f"{TESTS}/awkward.py:{of}", "--num-episodes", 5)["mean_reward"] > 9
    assert cli("export", "run", "--numpy", "policy.py")[0] == 0


def test_sac_relabels_goals_and_a_callback_reaches_the_copies():
    calls = [lambda event: event.call_envs("compute_reward", np.zeros(2), np.ones(2), {})]
    options = {"algo": "sac", "timesteps": 1500, "num_envs": 8, "config": {"env.warmup_steps": 200, "eval.num_envs": 4}}
    result = hogwild.Trainer(BATCH, env_kwargs={"of": "Reach"}, run_dir="run", callbacks=calls, **options).run()
    assert (result.status, result.restarts) == ("finished", 0)
    assert {"train/info/is_success", "train/value_loss"} <= {key for record in records() for key in record}


@pytest.mark.parametrize(("env", "arrays"), [(COINS, "torch"), (f"{TESTS}/batches.py:OnlyBatched-v0", "numpy")])
def test_scores_do_not_favour_short_episodes(cli, env, arrays):
    words = saved(env, {"env.kwargs": {"arrays": arrays}}), "--env", env, "--num-episodes", 600, "--baseline", "random"
    report = evaluate(cli, *words)
    assert (report["mean_reward"], report["info"]) == (pytest.approx(5, abs=0.5), {"paid": 1})
    assert (report["baseline"]["difference"], report["baseline"]["paired"]) == (0, True)


def test_a_batch_may_have_a_size_of_its_own(refused):
    assert plan_new(Request({"env.id": f"{TESTS}/batches.py:of_five"})).config.num_envs == 5
    assert "has 5 copies" in refused("--env", f"{TESTS}/batches.py:of_five", "--num-envs", 9)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--env-kwargs fault=observations", "observations of shape (1, 14), where its space needs (14, 1)"),
        ("--env-kwargs fault=rewards", "rewards of shape (1, 2)"),
        ("--env-kwargs fault=stream", "all replay one random stream"),
        ("--num-envs 16M --num-steps 1000", "of memory"),
    ],
)
def test_a_faulty_or_huge_batch_is_refused(refused, words, cause):
    assert cause in refused("--env", COINS, *words.split())


@pytest.mark.slow
def test_the_docs_example_runs(cli):
    page = (ROOT / "docs/fast-simulator.md").read_text()
    assert (ROOT / "examples/pointmass.py").read_text().partition("\n\n")[2] in page
    for line in re.search(r"```bash\n(.*?)```", page, re.DOTALL)[1].splitlines():
        assert cli(*shlex.split(line.replace("examples/", f"{ROOT}/examples/"))[1:])[0] == 0
    assert summary("runs/masses")["final"]["mean_reward"] > -6
