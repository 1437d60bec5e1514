"""The field's standard suites, by id."""

import numpy as np
import pytest
from helpers import Bench, evaluate, problem, saved

from hogwild import Agent
from hogwild.environment import real_envs


@pytest.mark.parametrize(("algo", "inputs"), [("a3c", 4 * 42 * 42), ("ppo", 4 * 84 * 84)])
def test_the_vector_atari_shows_what_gymnasiums_does(algo, inputs):
    bench = Bench(
        "ale_py:" * (algo == "ppo") + "ALE/Pong-v5", {"algo": algo, "collector.num_envs": 1, "collector.num_steps": 2}
    )
    policy, env = bench.algorithms["default"].policy, real_envs(bench.plan.source, bench.config, 1)
    assert (type(bench.envs.backend).__name__, policy.input_size) == ("AtariBatch", inputs)
    env.reset([0], [0])
    for _ in range(30):
        real, fast = (each.step(np.zeros((1, 1))).observations for each in (env, bench.envs))
    assert np.abs(real - fast).mean() < 0.005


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
