"""A3C's further updates on recent rollouts."""

import numpy as np
import pytest
import torch
from helpers import Bench, custom

from hogwild.algorithms.a3c import KEPT_ROLLOUTS, RecentRollouts
from hogwild.algorithms.losses import importance_weights, trusted_advantages

PLAIN = {"training.adapt": False, "collector.num_envs": 2, "collector.num_steps": 3}


@pytest.mark.parametrize(("algo", "reuse", "updates"), [("a3c", 0, 8), ("a3c", 2, 18), ("a3c", 0.5, 10), ("a2c", 2, 8)])
def test_each_rollout_from_the_fourth_earns_its_share_of_updates(algo, reuse, updates):
    bench = Bench(custom("Puck"), PLAIN | {"algo": algo, "agent.reuse": reuse})
    rollouts = bench.collect()
    for _ in range(8):
        bench.learn(rollouts)
    assert bench.algorithms["default"].updates == updates


@pytest.mark.parametrize(
    ("budget", "updates"), [({"training.max_seconds": 9}, 9), ({"collector.total_frames": 999}, 18)]
)
def test_cheap_steps_are_reused_less_unless_steps_are_what_is_scarce(budget, updates):
    bench = Bench(custom("Puck"), PLAIN | budget | {"agent.reuse": 2, "agent.reuse_share": 1e-9})
    rollouts = bench.collect()
    for _ in range(8):
        bench.learn(rollouts)
    assert bench.algorithms["default"].updates == updates


def test_only_recent_sequences_are_drawn_whole_and_without_their_stale_last_step():
    rollout, recent = Bench(custom("Puck"), PLAIN).collect()["default"], RecentRollouts(KEPT_ROLLOUTS)
    rollout.terminated[-1] = False, True
    for index in range(100):
        marks = np.full((3, 2), index) + np.array([0, 0.5])
        recent.add(rollout._replace(rewards=marks), -marks)
    drawn = set()
    for _ in range(1000):
        again, log_probs, _ = recent.sample()
        assert (again.rewards == -log_probs[0]).all()
        assert (again.valid[-1] == (again.rewards[-1] % 1 > 0)).all()
        drawn |= set(again.rewards[0].astype(int))
    assert drawn == set(range(100 - KEPT_ROLLOUTS, 100))


@pytest.mark.parametrize(
    ("clip", "expected"), [(None, [0.25, 1, 1, -0.25, -1, -1]), (0.3, [0.25, 1.2, 0, 0, -1.2, -2])]
)
def test_an_action_counts_by_how_likely_it_still_is(clip, expected):
    ratios, _ = importance_weights(np.log([0.25, 1.2, 9] * 2), np.zeros(6))
    assert trusted_advantages(np.repeat([1.0, -1.0], 3), ratios, clip) == pytest.approx(expected)


def test_a_return_stops_following_actions_that_the_policy_would_not_take():
    bench = Bench(custom("Puck"), PLAIN | {"agent.gamma": 1, "agent.gae_lambda": 1, "collector.num_envs": 1})
    learner, rollout = bench.algorithms["default"], bench.collect()["default"]
    rollout.rewards[:], rollout.valid[-1] = [[1], [8], [100]], False
    _, traces = importance_weights(np.log([[1], [0.25], [1]]), np.zeros((3, 1)))
    advantages, returns = learner.targets(rollout, torch.tensor([[0.0], [2.0], [4.0]]), traces * rollout.valid)
    # The second step's error is 8 + 4 - 2. Half of it is passed on, and the last step's reward is not.
    assert returns.flatten().tolist() == pytest.approx([1 + 2 + 5, 2 + 5, 4])
    assert advantages.flatten()[:2].tolist() == pytest.approx([8, 10])
