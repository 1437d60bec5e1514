import json
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import FIXTURES, ROOT

from hogwild import Trainer
from hogwild.config import loading
from hogwild.extensions import scenarios
from hogwild.extensions.scenarios.scenario import (
    REVEALED,
    ScenarioEnv,
    make_nonstationary,
    packaged_scenarios,
    read_scenario,
)
from hogwild.storage import reading

CARTPOLE = FIXTURES / "version1/best.dat"
PHYSICS = {
    "cartpole": lambda env: [env.masspole, env.gravity],
    "frozenlake": lambda env: [env.P[0][0][0][0]],
    "ant": lambda env: [env.model.body("torso").mass.item(), env.model.opt.gravity[2]],
}
GUSTS = """
env: CartPole-v1
parameters:
  force_mag:
    schedule: {type: RandomScheduler, probability: 0.5}
    update: {type: RandomWalk, sigma: 0.5}
"""


def scenario_of(name, notify="notify-none"):
    config = loading.build(read_scenario(name), {"scenario.notify": notify})
    return gym.make(config.env.id), config.section(scenarios)


@pytest.mark.parametrize("name", packaged_scenarios())
def test_every_parameter_really_changes_and_is_restored(name):
    env, seen = ScenarioEnv(*scenario_of(name), "notify-none"), []
    env.action_space.seed(0)
    for _ in range(2):
        env.reset(seed=0)
        seen.append(PHYSICS[name](env.unwrapped))
        for _ in range(4):
            env.step(env.action_space.sample() * 0)
        seen.append(PHYSICS[name](env.unwrapped))
        assert env.changes
    assert np.all(np.not_equal(seen[0], seen[1]))
    assert seen[:2] == seen[2:]


@pytest.mark.parametrize("name", packaged_scenarios())
@pytest.mark.parametrize(("notify", "expected"), list(zip(REVEALED, [(0, 0), (1, 0), (1, 1)], strict=True)))
def test_each_level_reveals_only_what_it_should(name, notify, expected):
    # Even a policy that was trained with everything learns no more than the level allows.
    env = ScenarioEnv(*scenario_of(name, notify), "notify-full")
    env.reset(seed=0)
    observations = [env.step(env.action_space.sample() * 0)[0] for _ in range(3)]
    assert (
        tuple(any(any(item[key].values()) for item in observations) for key in ("env_change", "delta_change"))
        == expected
    )
    trained_here = ScenarioEnv(*scenario_of(name, notify), notify).observation_space
    assert set(getattr(trained_here, "spaces", ["state"])) == set(REVEALED[notify])


def test_one_command_evaluates_the_shipped_models(cli):
    words = ("--notify", "notify-change", "--num-episodes", 2, "--seed", 5, "--max-episode-length", 30)
    assert cli("eval", "--scenario", "all", "--load-model-dir", ROOT / "trained_models", *words)[0] == 0
    for env_id in ("CartPole-v1", "FrozenLake-v1", "Ant-v5"):
        summary = json.loads(Path(f"results/{env_id}__notify-change/summary.json").read_text())
        episodes, aggregate = summary["per_episode"], summary["aggregate"]
        assert list(episodes) == ["5", "6"]
        assert aggregate["iqm_total_reward"] == np.mean([episode["total_reward"] for episode in episodes.values()])
        assert min(aggregate[f"mean_{key}"] for key in ("episode_steps", "decision_time", "num_changes")) > 0
    assert aggregate["mean_num_changes"] == 3


def test_a_users_own_scenario_trains_and_travels_with_the_model(cli):
    Path("gusts.yaml").write_text(GUSTS)
    result = Trainer(scenario="gusts.yaml", notify="notify-full", timesteps=1000, workers=1).run()
    Path("gusts.yaml").unlink()
    assert set(reading.load(result.best_model).specs["default"].observation_space) == set(REVEALED["notify-full"])
    assert [path.name for path in Path("trained_models").iterdir()] == ["CartPole-v1__gusts__notify-full.dat"]
    runs = [json.loads(cli("eval", result.best_model, "--num-episodes", 6, "--json")[1]) for _ in range(2)]
    changes = [[episode["num_changes"] for episode in run["per_episode"].values()] for run in runs]
    assert changes[0] == changes[1]
    assert len(set(changes[0])) > 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("force_mag", "wind", "no parameter 'wind'"),
        ("RandomWalk", "RandomWlak", "Did you mean RandomWalk?"),
        ("RandomWalk", "np", "no UpdateFn called"),
        ("sigma", "spread", "spread"),
        ("parameters", "params", "unknown key"),
        ("CartPole-v1", "Acrobot-v1", "no parameter"),
    ],
)
def test_a_bad_scenario_is_refused(refused, old, new, cause):
    Path("bad.yaml").write_text(GUSTS.replace(old, new))
    assert cause in refused("eval", CARTPOLE, "--scenario", "bad.yaml")
    assert not Path("results").exists()


def test_an_unknown_scenario_or_level_is_refused(refused):
    assert "Did you mean cartpole?" in refused("eval", CARTPOLE, "--scenario", "cartpol")
    assert "'notify-none', 'notify-change'" in refused("eval", CARTPOLE, "--scenario", "cartpole", "--notify", "loud")
    assert "does not fit FrozenLake-v1" in refused("eval", CARTPOLE, "--scenario", "frozenlake")
    assert "needs a --scenario" in refused("--env", "CartPole-v1", "--notify", "notify-full")


@pytest.mark.parametrize("env_id", ["CartPole-v1", "FrozenLake-v1", "Ant-v5"])
def test_the_submission_plays_in_ns_gym_and_forgets_between_episodes(env_id):
    from ns_gym.base import Agent

    agent = runpy.run_path(str(ROOT / "examples/nsgym/submission.py"))["get_agent"](env_id)
    env, episodes = make_nonstationary(*scenario_of(env_id)), []
    assert isinstance(agent, Agent)
    for _ in range(2):
        observation, actions = env.reset(seed=0)[0], []
        for _ in range(3):
            actions.append(agent.get_action(observation, planning_env=None))
            assert env.action_space.contains(actions[-1])
            observation = env.step(actions[-1])[0]
        episodes.append(actions)
    np.testing.assert_array_equal(*episodes)


def test_a_schedule_that_draws_as_it_is_made_follows_the_seed():
    Path("rare.yaml").write_text(GUSTS.replace("RandomScheduler, probability: 0.5", "MemorylessScheduler, p: 0.4"))
    env = ScenarioEnv(*scenario_of("rare.yaml"), "notify-none")

    def first_change(seed):
        env.reset(seed=seed)
        return next(step for step in range(99) if env.step(step % 2) and env.changes)

    steps = list(map(first_change, range(12)))
    assert len(set(steps)) > 2
    assert list(map(first_change, range(12))) == steps
