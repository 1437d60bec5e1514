"""The synchronous algorithms, and several agents."""

from pathlib import Path

import pytest
import torch
from helpers import Bench, awkward, custom, records, same, slow

from hogwild import Agent, Trainer
from hogwild.algorithms.ppo import adapt_kl_coefficient
from hogwild.storage import checkpoint, reading

TWO_POLICIES = {"multi_agent.copies": 2, "multi_agent.policies": {"agent_0": "left", "agent_1": "right"}}


def policies_in(path):
    return torch.load(path, weights_only=True)["policies"]


def test_a_seeded_synchronous_run_repeats_bit_for_bit():
    for name in ("first", "second"):
        Trainer("CartPole-v1", algo="ppo", seed=5, timesteps=12_000, workers=2, run_dir=name).run()
    for name in ("latest.dat", "best.dat"):
        assert same(policies_in(f"first/{name}"), policies_in(f"second/{name}"))
    logged = {key for record in records("first") for key in record}
    names = ("reward_mean", "kl_approx", "clip_fraction", "epochs_done", "policy_entropy")
    assert {"eval/reward_sum", *(f"train/{name}" for name in names)} <= logged


@pytest.mark.parametrize(
    ("env", "bar", "settings"),
    [
        slow(awkward("Nested"), 9, {"algo": "a2c"}),
        slow(custom("Picture"), 9, {"algo": "ppo"}),
        (awkward("Remember"), 0.9, {"algo": "ppo", "agent.recurrent": True}),
        slow(awkward("Lopsided"), 8, {"algo": "ppo", "agent.head": "squashed", "agent.use_layer_norm": True}),
    ],
    ids=["a2c", "ppo-pixels", "ppo-lstm", "ppo-squashed"],
)
def test_each_variant_learns(env, bar, settings):
    assert Trainer(env, config=settings, timesteps=100_000, solved_reward=bar, stop_when_solved=True).run().solved


def test_only_a2c_v2_skips_frames_on_pixels():
    assert [Bench(custom("Picture"), {"algo": algo}).config.env.frame_skip for algo in ("a2c", "a2c_v2")] == [1, 4]


@pytest.mark.parametrize("algo", ["a3c", "a2c", "ppo"])
def test_a_restored_learner_has_exactly_equal_state_and_makes_the_same_update(algo):
    settings = {"algo": algo, "agent.kl_coeff": 0.2, "optimizer.amsgrad": True, "optimizer.whiten": False}
    original = Bench("Pendulum-v1", settings := settings | {"agent.scale_advantages": False})
    for _ in range(2):
        original.learn(original.collect())
    rollouts = original.collect()
    checkpoint.save(original.shared.snapshot(), Path("saved.dat"))
    restored = Bench("Pendulum-v1", settings | {"seed": 1}, start=reading.load(Path("saved.dat")))
    checkpoint.save(restored.shared.snapshot(), Path("restored.dat"))
    assert same(policies_in("saved.dat"), policies_in("restored.dat"))
    # The original would otherwise reuse its acting pass, which rounds differently.
    original.store.replicas["default"].engine.taped_rows = 0
    for name, bench in (("original.dat", original), ("restored.dat", restored)):
        bench.learn(rollouts)
        checkpoint.save(bench.shared.snapshot(), Path(name))
    assert same(policies_in("original.dat"), policies_in("restored.dat"))
    assert not same(policies_in("original.dat"), policies_in("saved.dat"))


def test_each_policys_kl_coefficient_moves_by_its_own_kl():
    bench = Bench(
        "CartPole-v1", TWO_POLICIES | {"algo": "ppo", "agent.kl_coeff": 0.2, "agent.lr": 0.05, "agent.lr_min": 1e-6}
    )
    rollouts = bench.collect()
    for name, progress, expected in (("left", 1, 0.1), ("right", 0, 0.4)):
        metrics = bench.learn({name: rollouts[name]}, progress)
        assert metrics[f"{name}/kl_coeff"] == pytest.approx(expected)
        assert adapt_kl_coefficient(0.2, metrics[f"{name}/kl_approx"], 0.01) == expected
    assert [policy.learner["kl_coeff"] for policy in bench.shared.snapshot().policies.values()] == pytest.approx(
        [0.1, 0.4]
    )


def test_target_kl_ends_the_epochs_early():
    for target, epochs in ((1e-9, 1), (None, 5)):
        bench = Bench("CartPole-v1", {"algo": "ppo", "training.num_epochs": 5, "training.target_kl": target})
        assert bench.learn(bench.collect())["epochs_done"] == epochs


@pytest.mark.slow
def test_agents_that_finish_at_different_times_each_learn_their_own_policy(cli):
    result = Trainer(custom("Relay"), algo="ppo", timesteps=20_000, run_dir="run", policy_mapping=str.upper).run()
    last = [record for record in records() if "eval/reward_sum" in record][-1]
    assert (last["eval/SPRINTER/reward_sum"], last["eval/STAYER/reward_sum"], result.best_reward) == (3, 8, 5.5)
    assert any("train/STAYER/kl_approx" in record for record in records())
    assert Agent.load(result.best_model).act({"sprinter": 1, "stayer": 2}) == {"sprinter": 1, "stayer": 2}
    assert "mean reward 5.50" in cli("eval", "run", "--env", custom("Relay"))[1]


@pytest.mark.slow
def test_a_real_pettingzoo_task_trains_and_plays(cli):
    env = "mpe2.simple_spread_v4:parallel_env"
    assert cli("--env", env, "--timesteps", 1000, "--workers", 1)[0] == 0
    assert cli("play", "--env", env, "--video", "spread.gif")[0] == 0
    assert Path("spread.gif").read_bytes().startswith(b"GIF89a")
