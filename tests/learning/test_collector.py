import numpy as np
import pytest
import torch
from helpers import RAW, Bench, awkward, collect, custom

from hogwild.storage import reading


def test_no_transition_crosses_a_reset():
    bench, rollout = collect(custom("Counter"), {"agent.gamma": 1.0, "agent.gae_lambda": 1.0})
    assert rollout.inputs.ravel().tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert rollout.starts.ravel().tolist() == [1, 0, 0, 1, 0, 0, 1]
    _, returns = bench.algorithms["default"].targets(rollout, torch.full((7, 1), 99.0))
    assert returns.ravel().tolist()[:6] == [6, 5, 3, 6, 5, 3]


@pytest.mark.parametrize("ending", [{"env.kwargs": {"truncate": True}}, {"env.bootstrap_above": 0}])
def test_truncation_bootstraps_from_the_true_final_observation(ending):
    bench, rollout = collect(custom("Counter"), ending | {"agent.gamma": 0.5})
    policy = bench.store.replicas["default"].engine.policy
    with torch.no_grad():
        values = policy(torch.arange(4.0).view(4, 1), policy.initial_state(1), torch.zeros(4, 1, dtype=bool))[1]
    _, returns = bench.algorithms["default"].targets(rollout, torch.zeros(7, 1))
    assert returns[2].item() == pytest.approx(3 + 0.5 * values[3].item(), abs=1e-5)


@pytest.mark.parametrize("head", ["bounded", "gaussian"])
def test_head_scale_changes_only_the_first_weights_of_the_action_head(head):
    plain, small = (
        Bench("Pendulum-v1", {"agent.head": head, "agent.head_scale": scale}).plan.start.policies["default"].weights
        for scale in (1, 0.25)
    )
    torch.testing.assert_close(small, plain | {"actor.linear.weight": plain["actor.linear.weight"] / 4})


def test_observation_statistics_freeze_while_those_of_returns_go_on():
    bench = Bench("Pendulum-v1", RAW | {"env.freeze_after": 10, "env.normalize_obs": True})
    counts = []
    for _ in range(4):
        bench.collect()
        counts.append([moments.count for moments in bench.shared.policies["default"].statistics().values()])
    assert counts == [[7, 7], [14, 14], [14, 21], [14, 28]]


def test_frame_skip_sums_rewards_and_counts_frames_and_stacks_stop_at_a_reset():
    bench, rollout = collect(custom("Counter"), {"env.frame_skip": 2, "collector.num_steps": 4})
    assert rollout.rewards.ravel().tolist() == [3, 3, 3, 3]
    assert bench.envs.frames == 6
    _, rollout = collect(custom("Counter"), {"env.frame_stack": 2})
    assert rollout.inputs[:5, 0].tolist() == [[0, 0], [0, 1], [1, 2], [0, 0], [0, 1]]


@pytest.mark.parametrize("skip", [1, 3])
@pytest.mark.parametrize("backend", ["gymnasium", "envpool"])
def test_both_backends_reset_at_once_and_honour_the_limit(backend, skip):
    settings = {"env.backend": backend, "collector.max_frames_per_traj": 5, "env.frame_skip": skip}
    bench, rollout = collect("CartPole-v1", settings | {"collector.num_steps": 10, "collector.num_envs": 3})
    length = 5 if skip == 1 else 2
    assert np.array_equal(rollout.truncated.all(1), np.arange(1, 11) % length == 0)
    assert np.abs(rollout.inputs[rollout.starts]).max() <= 0.05
    assert rollout.rewards.sum() == bench.envs.frames == 3 * 5 * 10 // length


def test_an_agent_that_has_left_is_masked_out():
    rollouts = Bench(custom("Relay"), RAW | {"collector.num_steps": 10}).collect()
    assert rollouts["sprinter"].valid.ravel().tolist() == [1, 1, 1, 0, 0, 0, 0, 0, 1, 1]
    assert rollouts["sprinter"].starts[8]
    assert rollouts["stayer"].valid.all()


@pytest.mark.parametrize("value", ["nan", "-inf", "1e300"])
def test_bad_values_are_counted_and_kept_out(value):
    bench = Bench(
        custom("Spoilt"),
        {"collector.stagger": False, "env.kwargs": {"value": value, "every": 7}, "collector.num_steps": 20},
    )
    rollouts, experience = bench.collect(), bench.experience
    assert experience.bad_observations == experience.bad_rewards == 3 * bench.config.num_envs
    assert all(np.isfinite(array).all() for array in experience.rollouts["default"])
    assert "policy_loss" in bench.learn(rollouts)
    bench.shared.merge_statistics()
    reading.check_consistent(bench.shared.snapshot())


def test_the_first_update_sees_the_policy_that_acted():
    settings = {"algo": "ppo", "agent.recurrent": True, "collector.num_steps": 37, "training.num_epochs": 1}
    bench = Bench(awkward("Remember"), settings | {"agent.activation": "elu", "agent.lr": 0.01, "agent.lr_min": 0})
    bench.learn(bench.collect())
    assert bench.learn(bench.collect(), progress=1)["kl_approx"] < 1e-10
