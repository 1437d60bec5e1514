"""The learner sees what happened: images, goals in hindsight, and a buffer that has been stored."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import FIXTURES, RAW, Bench, add_step, collect, custom, evaluate, pitfall, records, summary
from pitfalls import ReachAndStop

from hogwild import Agent, Trainer
from hogwild.algorithms.replay.buffer import Places
from hogwild.algorithms.replay.file import open_buffers, restore_buffers
from hogwild.algorithms.replay.goals import reward_function
from hogwild.algorithms.replay.hindsight import Hindsight
from hogwild.config import loading
from hogwild.envs.spaces import ObservationCodec, PolicySpec
from hogwild.storage import reading

PATH = Path("replay.bin")
SPECS = {"": PolicySpec(["agent_0"], spaces.Box(0, 1e4, (1,)), spaces.Discrete(2))}


def sized(workers):
    return loading.build({"algo": "dqn", "collector.workers": workers, "collector.num_envs": 1, "replay.size": 2000})


def filled():
    restore_buffers(PATH, SPECS, sized(1), None)
    buffer = open_buffers(PATH, SPECS, sized(1))[""]
    for value in range(1500):
        add_step(buffer, [value], [1], value, [value + 1], value % 10 == 9, False)
    return buffer


def transitions(config):
    buffer = open_buffers(PATH, SPECS, config)[""]
    places = Places(*np.nonzero(buffer.arrays["acted"]))
    columns = buffer.at("values", places), buffer.at("rewards", places), buffer.at("values", places.later(1))
    return set(map(tuple, np.column_stack(columns).tolist()))


ALL = {(value, value, value + 1) for value in range(1500)}


def test_more_workers_and_then_fewer_keep_every_transition():
    filled()
    for before, now in ((1, 4), (4, 3), (3, 1)):
        assert restore_buffers(PATH, SPECS, sized(now), sized(before)) is None
        assert transitions(sized(now)) == ALL


@pytest.mark.parametrize("seed", range(20))
def test_damage_is_never_learnt_from(seed):
    filled()
    random, content = np.random.default_rng(seed), np.memmap(PATH)
    start = random.integers(len(content)) if seed else 64
    content[start : start + 300] = random.integers(256, size=300)[: len(content) - start]
    loss = restore_buffers(PATH, SPECS, sized(1), sized(1))
    assert transitions(sized(1)) <= ALL
    assert loss or len(transitions(sized(1))) == len(ALL)


def test_the_buffer_of_another_task_is_dropped_even_without_a_best_model():
    Trainer(custom("Counter"), algo="dqn", timesteps=600, run_dir="run").run()
    Path("run/best.dat").unlink()
    Trainer(resume="run", timesteps=700, env_kwargs={"truncate": True}).run()
    state = reading.load(Path("run/latest.dat"))
    assert not open_buffers(Path("run/replay.bin"), state.specs, state.config)["default"].arrays["terminated"].any()


def test_a_buffer_of_format_2_is_kept_whole():
    state = reading.load(FIXTURES / "dqn2/latest.dat")
    PATH.write_bytes((FIXTURES / "dqn2/replay.bin").read_bytes())

    def contents():
        buffer = open_buffers(PATH, state.specs, state.config)["default"]
        rows, _ = buffer.sound_transitions(0)
        places = Places(0 * rows, rows)
        return np.hstack([buffer.observations(places), buffer.observations(places.later(1))])

    before = contents()
    assert restore_buffers(PATH, state.specs, state.config, state.config) is None
    np.testing.assert_array_equal(contents()[-500:], before[-500:])


class Tenfold(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, 10 * reward - 1, *rest


@pytest.mark.parametrize(
    ("wrap", "paid"),
    [
        (lambda env: env, lambda reward: reward),
        (lambda env: gym.wrappers.TransformReward(env, lambda reward: 3 * reward), lambda reward: 3 * reward),
        (Tenfold, lambda reward: 10 * reward - 1),
    ],
)
def test_a_relabelled_step_pays_and_ends_as_the_real_one_would(wrap, paid):
    env, random = wrap(ReachAndStop(effort=True)), np.random.default_rng(0)
    specs = {"": PolicySpec(["agent_0"], env.observation_space, env.action_space)}
    config = loading.build({"collector.num_envs": 1, "replay.size": 4000, "facts.info_shapes": {"effort": []}})
    restore_buffers(PATH, specs, config, None)
    buffer, codec = open_buffers(PATH, specs, config)[""], ObservationCodec(env.observation_space, loading.build())
    seen = env.reset(seed=0)[0]
    for _ in range(3000):
        after, reward, *ends, info = env.step(action := random.uniform(-1, 1, 2))
        row = 0, *codec.encode([seen]), action, reward, *codec.encode([after]), *ends, [info["effort"]]
        buffer.add_rows(*(np.array([value]) for value in row))
        seen = env.reset()[0] if any(ends) else after
    hindsight, places = Hindsight(codec, reward_function(env), config), buffer.draw(3000, random)
    rewards, terminated = hindsight.relabel(buffer, places, goals := hindsight.goals(buffer, places, random))
    reached = np.linalg.norm(buffer.at("values", places.later(1))[: len(goals), :2] - goals, axis=1) <= 0.08
    effort = np.abs(buffer.at("actions", places)).sum(1)[: len(goals)]
    np.testing.assert_array_equal(terminated, reached)
    np.testing.assert_allclose(rewards, paid(reached - 0.001 * effort), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("effort", [False, True])
def test_sac_reaches_and_stops_with_true_values(cli, effort):
    Trainer(pitfall("ReachAndStop"), env_kwargs={"effort": effort}, algo="sac", timesteps=8000, run_dir="run").run()
    assert evaluate(cli, "run", "--env", pitfall("ReachAndStop"))["info"]["is_success"] >= 0.95
    agent, env = Agent.load("run"), ReachAndStop()
    assert max(agent.value(env.reset(seed=seed)[0]) for seed in range(100)) <= 1.2
    looks = [record["eval/snapshot_steps"] for record in records() if "eval/snapshot_steps" in record]
    assert max(np.divide(looks[1:], looks[:-1])) < 2.5


@pytest.mark.slow
def test_dqn_learns_codes_that_appear_late():
    Trainer(pitfall("LateCodes"), algo="dqn", timesteps=20_000, run_dir="run").run()
    assert summary()["final"]["mean_reward"] > 7


def test_the_buffer_holds_codes_above_the_first_frames_peak():
    specs = {"": PolicySpec(["agent_0"], spaces.Box(0, 255, (8, 8), np.uint8), spaces.Discrete(2))}
    config = loading.build({"collector.num_envs": 1, "replay.size": 100, "env.image_peaks": {"observation": 1}})
    restore_buffers(PATH, specs, config, None)
    add_step(buffer := open_buffers(PATH, specs, config)[""], np.full(64, 8.0), [0], 0, np.full(64, 255.0), True, False)
    assert buffer.observations(Places(np.zeros(2, int), np.arange(2)))[:, 0].tolist() == [8, 255]


def test_a_faint_pattern_on_grey_is_learnt():
    options = {"timesteps": 30_000, "solved_reward": 9.5, "stop_when_solved": True}
    assert Trainer(custom("FaintPicture"), **options).run().solved


def test_a_batch_of_images_may_have_its_channels_first():
    agent = Agent(Bench(custom("Picture")).plan.start)
    images = np.random.default_rng(0).integers(256, size=(3, 24, 32, 3), dtype=np.uint8)
    np.testing.assert_array_equal(agent.predict(images.transpose(0, 3, 1, 2))[1][0], agent.predict(images)[1][0])


def test_an_early_restart_is_no_time_out():
    settings = {"collector.stagger": True, "collector.num_envs": 2, "collector.num_steps": 38}
    bench, _ = collect("Pendulum-v1", settings | {"env.timeout_reward": -999, "collector.max_frames_per_traj": 35})
    rollout = bench.collect()["default"]
    assert rollout.terminated.sum(0).tolist() == (rollout.rewards == -999).sum(0).tolist() == [1, 0]
    assert rollout.truncated.sum(0).tolist() == [0, 1]


def test_a_last_step_earns_the_novelty_of_where_it_led():
    bench = Bench(custom("Counter"), RAW | {"agent.novelty": 1})
    bench.collect()
    assert np.ravel(bench.experience.steps["default"].next_observations).tolist() == [1, 2, 3, 1, 2, 3, 1]
