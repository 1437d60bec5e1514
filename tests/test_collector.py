import numpy as np
import pytest
import torch
from helpers import Bench, awkward, custom

from hogwild import checkpoint
from hogwild.normalizer import Moments
from hogwild.utils import Stream, derive_seed, usable_cores

RAW = {"env.normalize_obs": False, "env.normalize_reward": False, "collector.num_envs": 1, "collector.num_steps": 7}


def collect(env, settings):
    bench = Bench(env, RAW | settings)
    return bench, bench.collect()["default"]


def test_no_transition_crosses_a_reset():
    bench, rollout = collect(custom("Counter"), {"agent.gamma": 1.0, "agent.gae_lambda": 1.0})
    assert rollout.inputs.ravel().tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert rollout.starts.ravel().tolist() == [1, 0, 0, 1, 0, 0, 1]
    _, returns = bench.learners["default"].targets(rollout, torch.full((7, 1), 99.0), 1e-3)
    assert returns.ravel().tolist()[:6] == [6, 5, 3, 6, 5, 3]


@pytest.mark.parametrize("ending", [{"env.kwargs": {"truncate": True}}, {"env.bootstrap_above": 0}])
def test_truncation_bootstraps_from_the_true_final_observation(ending):
    bench, rollout = collect(custom("Counter"), ending | {"agent.gamma": 0.5})
    policy = bench.store.replicas["default"].engine.policy
    with torch.no_grad():
        values = policy(torch.arange(4.0).view(4, 1, 1), policy.initial_state(1), torch.zeros(4, 1, dtype=bool))[1]
    _, returns = bench.learners["default"].targets(rollout, torch.zeros(7, 1), 1e-3)
    assert returns[2].item() == pytest.approx(3 + 0.5 * values[3].item(), abs=1e-5)


@pytest.mark.parametrize(
    ("lr", "truncate", "late", "cost"),
    [
        (0.5, False, None, 0),
        (0.3, False, None, 2),
        (0.1, False, None, 8),
        (0.1, True, None, 0),
        (0.15, False, 50, 6.125),
        (0.13, False, 50, 50),
        (0.1, False, 0, 0),
    ],
)
def test_the_cost_of_a_termination_grows_as_the_rate_falls(lr, truncate, late, cost):
    settings = {"agent.lr": 0.5, "agent.lr_min": 0.1, "agent.termination_cost": 8, "agent.gamma": 0.0}
    settings |= {"agent.late_termination_cost": late, "env.kwargs": {"truncate": truncate}}
    bench, rollout = collect(custom("Counter"), settings)
    _, returns = bench.learners["default"].targets(rollout, torch.zeros(7, 1), lr)
    assert returns.ravel().tolist()[:3] == pytest.approx([1, 2, 3 - cost])


@pytest.mark.parametrize("late", [None, 8])
@pytest.mark.parametrize(
    ("truncate", "waive", "rollouts", "cost"),
    [(True, True, 1, 6.4), (True, True, 6, 0), (False, True, 6, 8), (True, False, 6, 8)],
)
def test_each_recent_timeout_waives_a_tenth_of_the_termination_cost(truncate, waive, rollouts, cost, late):
    settings = {"agent.termination_cost": 8, "agent.late_termination_cost": late, "agent.waive_on_timeout": waive}
    bench = Bench(custom("Counter"), RAW | settings | {"env.kwargs": {"truncate": truncate}, "env.timeout_reward": -1})
    learner = bench.learners["default"]
    for _ in range(rollouts):
        learner.timeouts.extend(bench.collector.collect(bench.store.pull()).timeouts["default"])
    assert learner.termination_cost(bench.config.agent.lr_min or 0) == pytest.approx(cost)


@pytest.mark.parametrize(("lr", "deviation"), [(0.5, 1), (0.3, 0.8), (0.1, 0.2)])
def test_exploration_quietens_as_the_rate_falls(lr, deviation):
    settings = {"agent.lr": 0.5, "agent.lr_min": 0.1, "agent.final_noise": 0.2, "agent.head": "gaussian"}
    bench = Bench("Pendulum-v1", settings | {"collector.num_steps": 200})
    bench.learners["default"].set_noise(lr)
    rollout = bench.collect()["default"]
    assert (rollout.actions - rollout.outputs[..., :1]).std() == pytest.approx(deviation, rel=0.05)


@pytest.mark.parametrize("head", ["bounded", "gaussian"])
def test_head_scale_changes_only_the_first_weights_of_the_action_head(head):
    plain, small = (
        Bench("Pendulum-v1", {"agent.head": head, "agent.head_scale": scale}).plan.start.policies["default"].weights
        for scale in (1, 0.25)
    )
    torch.testing.assert_close(small, plain | {"actor.linear.weight": plain["actor.linear.weight"] / 4})


def test_observation_statistics_freeze_while_those_of_returns_go_on():
    bench = Bench("Pendulum-v1", {"env.freeze_after": 10, "collector.num_envs": 1, "collector.num_steps": 7})
    counts = []
    for _ in range(4):
        bench.collect()
        counts.append([moments.count for moments in bench.shared.policies["default"].statistics().values()])
    assert counts == [[7, 7], [14, 14], [14, 21], [14, 28]]


@pytest.mark.parametrize("recent_return", [np.nan, -50], ids=["no-episode-yet", "failures-end-first"])
@pytest.mark.parametrize(("saved", "after"), [(50_000, 40_000), (500_000, 500_007)], ids=["beginner", "trained"])
def test_a_restored_model_forgets_its_statistics_only_if_it_is_a_beginner(recent_return, saved, after):
    settings = {"env.forget_below": 0, "collector.num_envs": 1, "collector.num_steps": 7}
    start = Bench("Pendulum-v1", settings).plan.start
    start.policies["default"].observations = Moments(saved, np.zeros(3), np.ones(3))
    bench = Bench("Pendulum-v1", settings, start)
    bench.shared["recent_return"][:] = recent_return
    bench.collect()
    assert bench.shared.policies["default"].statistics()["observations"].count == after


def test_shaping_changes_training_rewards_but_not_reported_ones():
    shaping = {"env.timeout_reward": -100, "env.reward_scale": 2, "env.reward_floor": -20}
    bench = Bench(custom("Counter"), RAW | shaping | {"env.kwargs": {"truncate": True}})
    experience = bench.collector.collect(bench.store.pull())
    rollout = experience.rollouts["default"]
    assert rollout.rewards.ravel().tolist()[:3] == [2, 4, -20]
    assert rollout.terminated[2]
    assert not rollout.truncated.any()
    assert experience.episode_rewards == {"default": [6, 6]}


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
    bench = Bench(custom("Spoilt"), {"env.kwargs": {"value": value, "every": 7}})
    experience = bench.collector.collect(bench.store.pull())
    assert experience.bad_observations == experience.bad_rewards == 3 * bench.config.num_envs
    assert all(np.isfinite(array).all() for array in experience.rollouts["default"])
    assert bench.learn(bench.store.exchange(experience))["default"]
    bench.shared.merge_statistics()
    checkpoint.check_consistent(bench.shared.snapshot())


def test_the_first_update_sees_the_policy_that_acted():
    settings = {"algo": "ppo", "agent.recurrent": True, "collector.num_steps": 37, "training.num_epochs": 1}
    bench = Bench(awkward("Remember"), settings | {"agent.activation": "elu"})
    bench.learn(bench.collect(), lr=0.01)
    assert bench.learn(bench.collect(), lr=0)["default"]["kl_approx"] < 1e-10


def test_neighbouring_seeds_share_no_stream():
    seeds = [derive_seed(seed, stream, rank) for seed in range(30) for stream in Stream for rank in range(30)]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "100000 100000"},
        {"cpu.max": "max 100000", "jobs/cpu.max": "50000 100000", "jobs/mine/cpu.max": "max 100000"},
        {"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"},
    ],
)
def test_usable_cores_honour_the_quota_and_the_affinity(tmp_path, monkeypatch, files):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 2, 4}, raising=False)
    membership = tmp_path / "cgroup"
    membership.write_text("0::/jobs/mine\n")
    assert usable_cores(tmp_path, membership) == 3
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path, membership) == 1
