"""The field's standard suites, by id."""

import numpy as np
import pytest
from helpers import Bench, evaluate, problem, saved

from hogwild import Agent
from hogwild.environment import real_envs


@pytest.mark.parametrize(
    ("settings", "backend", "error"),
    [({}, "Copies", 1e-6), ({"env.scale_images": False}, "AtariBatch", 0.005), ({"algo": "ppo"}, "AtariBatch", 0.005)],
)
def test_an_atari_policy_reads_the_same_in_training_as_in_the_real_game(settings, backend, error):
    env_id = "ale_py:" * ("algo" in settings) + "ALE/Pong-v5"
    bench = Bench(env_id, settings | {"collector.num_envs": 1, "collector.num_steps": 2})
    env = real_envs(bench.plan.source, bench.config, 1)
    assert type(bench.envs.backend).__name__ == backend
    env.reset([0], [0])
    for _ in range(30):
        real, trained = (each.step(np.zeros((1, 1))).observations for each in (env, bench.envs))
    assert np.abs(real - trained).mean() < error


def test_a_mission_is_left_out_with_a_word():
    bench = Bench("MiniGrid-DoorKey-5x5-v0")
    assert "does not see mission" in bench.plan.warnings[0]
    observation = bench.plan.source.make().reset(seed=0)[0]
    assert Agent(bench.shared.snapshot()).act(observation) in range(7)


def test_a_turn_based_game_is_scored_against_its_opponent(cli, refused):
    path = saved("tictactoe_v3", {"env.self_play": 1})
    assert set(evaluate(cli, path, "--num-episodes", 40)["episode_rewards"]) >= {-1, 1}
    against = evaluate(cli, path, "--opponent", problem("first_free"), "--baseline", problem("first_free"))
    assert "first_free" in against["task"]
    assert set(against["baseline"]["episode_rewards"]) == {-1, 1}  # between those two, whoever starts wins
    assert "is for games" in refused("--env", "CartPole-v1", "--opponent", problem("first_free"))
