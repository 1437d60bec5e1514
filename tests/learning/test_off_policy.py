import os
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import LiveRun, add_step, awkward, built_in, custom, evaluate, problem, summary, wait_for

from hogwild import Agent, block
from hogwild.algorithms.replay.buffer import MARGIN, ReplayBuffer, buffer_layout
from hogwild.algorithms.replay.file import open_buffers
from hogwild.algorithms.replay.transitions import Transitions, TransitionSampler
from hogwild.config import loading
from hogwild.envs.spaces import ActionCodec, ObservationCodec
from hogwild.envs.spaces.parts import PolicySpec
from hogwild.model import Policy
from hogwild.nets.normalizer import Moments
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.shared.layout import run_layout
from hogwild.shared.restoring import restore
from hogwild.shared.state import SharedState
from hogwild.shared.stores import Replica
from hogwild.storage import checkpoint, reading

RAW = {"env.normalize_obs": False, "env.normalize_reward": False, "agent.gamma": 0.5, "env.frame_stack": 2}


def new_buffer(rows, space=None):
    codecs = ObservationCodec(space or spaces.Box(0, 1e4, (1,)), loading.build()), ActionCodec(spaces.Discrete(2))
    return ReplayBuffer({name: np.zeros(*kind) for name, kind in buffer_layout(*codecs, 1, rows).items()})


def play(buffer, first, count, terminated=False, truncated=False):
    for value in range(first, first + count):
        last = value == first + count - 1
        add_step(buffer, np.array([value]), [0], value, np.array([value + 1]), terminated and last, truncated and last)


def sampled(buffer):
    config = loading.build(RAW | {"replay.batch_size": 4000})
    policy = Policy(PolicySpec(["agent_0"], spaces.Box(0, 1e4, (1,)), spaces.Discrete(2)), config)
    sampler = TransitionSampler(buffer, policy, config, 0, None, [])
    batch = sampler.sample({"observations": Moments.empty(1), "returns": Moments.empty(1)})
    return set(map(tuple, np.column_stack([batch.inputs, batch.rewards, batch.discounts, batch.next_inputs]).tolist()))


def test_three_step_targets_stop_at_endings_time_limits_and_a_death():
    buffer = new_buffer(1000)
    play(buffer, 1, 4, terminated=True)
    play(buffer, 10, 1, truncated=True)
    play(buffer, 20, 1)
    play(ReplayBuffer(buffer.arrays), 30, 1)  # a replacement
    assert sampled(buffer) == {
        (0, 1, 1 + 2 / 2 + 3 / 4, 1 / 8, 3, 4),
        (1, 2, 2 + 3 / 2 + 4 / 4, 0, 4, 5),
        (2, 3, 3 + 4 / 2, 0, 4, 5),
        (3, 4, 4, 0, 4, 5),
        *((0, value, value, 1 / 2, value, value + 1) for value in (10, 20, 30)),
    }


def test_a_full_ring_keeps_the_newest_and_images_are_bytes():
    play(buffer := new_buffer(MARGIN + 10), 1, 500)
    assert {row[1] for row in sampled(buffer)} == set(range(492, 501))
    assert new_buffer(10, spaces.Box(0, 255, (8, 8, 3), np.uint8)).arrays["images"].nbytes == 10 * 192


@pytest.mark.slow
def test_dqn_learns_the_true_values_at_a_fixed_ratio(cli):
    words = "--env", problem("Later"), "--algo", "dqn", "--gamma", 0.5, "--run-dir", "run", "replay.n_steps=1"
    assert cli(*words, "--timesteps", 2000, "replay.updates_per_step=1", "replay.target_rate=0.05")[0] == 0
    assert summary()["best_reward"] == 17
    assert reading.load(Path("run/latest.dat")).policies["default"].optimizer["step"].item() == pytest.approx(
        1500, abs=50
    )
    # V is the mean over both actions, whose values are 0.5 and 1 here.
    assert Agent.load("run/latest.dat").value([0]) == pytest.approx(0.75, abs=0.2)


@pytest.mark.slow
def test_sac_reaches_sparse_goals_in_hindsight(cli):
    assert (
        cli("--env", problem("Reach"), "--algo", "sac", "--timesteps", 3000, "--gamma", 0.9, "--run-dir", "run")[0] == 0
    )
    assert evaluate(cli, "run/latest.dat", "--env", problem("Reach"))["info"]["is_success"] > 0.6
    assert summary()["eval_steps"] > 0


@pytest.mark.slow
def test_the_buffer_survives_kills_and_a_resume_with_other_workers(cli):
    def held():
        state = reading.load(Path("run/latest.dat"))
        return int(open_buffers(Path("run/replay.bin"), state.specs, state.config)["default"].arrays["acted"].sum())

    with LiveRun(
        "--env", awkward("Match"), "--algo", "dqn", "--timesteps", 10**5, "training.checkpoint_seconds=0.2"
    ) as run:
        wait_for(lambda: run.steps() > 600)
        for title in ("Train Agent: 0", "Train Agent: 1"):
            run.child(title).kill()
        before = held()
        wait_for(lambda: run.steps() > before + 300)
    before, steps = held(), reading.load(Path("run/latest.dat")).counters.steps
    assert before >= steps
    assert cli("--resume", "run", "--timesteps", steps + 100, "--workers", 2)[0] == 0
    assert held() >= min(before + 100, steps + 500)


def test_what_cannot_work_is_refused(refused):
    assert "dqn" in refused("--env", "CartPole-v1", "--algo", "sac")
    assert "sac" in refused("--env", "Pendulum-v1", "--algo", "dqn")
    assert "frame_stack" in refused("--env", "Pendulum-v1", "--algo", "sac", "agent.recurrent=true")
    assert "replay.size" in refused("--env", custom("Picture"), "--algo", "dqn", "replay.size=1e9")


@pytest.mark.slow
def test_a_slow_simulator_is_told_of_once(cli):
    assert (
        cli("--env", custom("Sluggish"), "--max-seconds", 5, "--num-envs", 1, "--num-steps", 4)[2].count("--algo dqn")
        == 1
    )


def learner_and_batch(env, settings):
    plan = plan_new(Request({"env.id": env, "replay.batch_size": 32} | settings))
    memory = block.allocate(run_layout(plan.start.specs, plan.config))
    shared = SharedState(memory, plan.start.specs, plan.config)
    os.close(memory)
    restore(shared, plan.start)
    random = np.random.default_rng(0)
    weights = shared.policies["default"].weights
    weights += random.normal(0, 0.1, weights.shape)
    learner = built_in(Replica(shared.policies["default"], 0, "cpu"), shared)
    learner.target.weights.mul_(0.9)
    inputs, following = random.standard_normal((2, 32, learner.policy.input_size), np.float32)
    rewards, discounts = random.random((2, 32), np.float32)
    actions = learner.policy.actions.sample(random, 32).astype(np.float32)
    return learner, Transitions(inputs, actions, rewards, discounts, following, None)


def test_sac_descends_its_loss_with_every_weight():
    learner, batch = learner_and_batch("Pendulum-v1", {"algo": "sac"})
    gradient, _ = learner.gradient(learner.loss(batch)[0])
    assert all(gradient[learner.engine.span(weights)].any() for weights in learner.policy.parameters())


def test_the_target_network_is_saved_and_a_new_learner_goes_on_from_it():
    learner, _ = learner_and_batch("CartPole-v1", {"algo": "dqn"})
    learner.publish()
    master = learner.master
    checkpoint.save(checkpoint.Checkpoint(master.config, {"": master.snapshot(None)}), Path("model.dat"))
    saved = reading.load(Path("model.dat")).policies[""].learner["target"].numpy()
    again = type(learner)(learner.engine, learner.optimizer, {"target": saved}, master.config)
    assert torch.equal(again.target.weights, learner.target.weights)
