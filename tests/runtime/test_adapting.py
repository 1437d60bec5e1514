"""Settings that are chosen from what the task shows."""

import dataclasses

import pytest
import yaml
from gymnasium import spaces
from helpers import FIXTURES, Bench, custom, plant

from hogwild.config import loading
from hogwild.envs.spaces import ObservationCodec
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.adapting import fit_slow_steps
from hogwild.runtime.planning.planning import Choices
from hogwild.runtime.planning.request import Request
from hogwild.runtime.preflight import Task


def chosen(env, settings=None):
    config = plan_new(Request({"env.id": env, "collector.workers": 2} | (settings or {}))).config
    return config.network.hidden_size, config.env.frame_skip, config.agent.lr_decay_frames


@pytest.mark.parametrize(
    ("env", "settings", "expected"),
    [
        ("Hopper-v5", {}, (48, 1, 1_000_000)),
        ("Hopper-v5", {"training.max_seconds": 9}, (48, 1, None)),
        ("Hopper-v5", {"env.frame_skip": 3, "agent.hidden_size": 8, "agent.lr_decay_frames": 5}, (8, 3, 5)),
        (custom("Puck"), {}, (32, 1, 1_000_000)),
        (custom("Puck"), {"training.adapt": False}, (64, 1, None)),
        (custom("Puck"), {"algo": "ppo"}, (64, 1, None)),
        ("Pendulum-v1", {}, (32, 1, 1_000_000)),
        ("BipedalWalker-v3", {}, (160, 2, 290_000)),
        ("BipedalWalkerHardcore-v3", {}, (160, 2, 10_000_000)),
        ("BipedalWalker-v3", {"agent.model": "CONV"}, (160, 2, 400_000)),
    ],
)
def test_the_choice_follows_the_task_and_gives_way_to_the_user(env, settings, expected):
    assert chosen(env, settings) == expected


def test_a_config_that_version_1_saved_adapts_nothing():
    saved = loading.read_tree(yaml.safe_load((FIXTURES / "version1/config.yaml").read_text()))
    assert plan_new(Request(saved | {"env.id": custom("Puck")})).choices == []


def test_the_run_says_what_it_chose(cli):
    _, output, _ = cli("--env", "Hopper-v5", "--timesteps", 500, "--workers", 1)
    assert "Chose the general preset, for several continuous actions" in output


@pytest.mark.parametrize("factor", [1e-3, 1e3])
@pytest.mark.parametrize("unit", ["distance", "force", "reward"])
def test_units_change_neither_the_choice_nor_the_update(unit, factor):
    def first_update(units):
        bench = Bench(custom("Puck"), {"env.kwargs": units})
        bench.warm_up()
        return bench.config.env.frame_skip, {
            key: value for key, value in bench.learn(bench.collect()).items() if "reward" not in key
        }

    (skip, plain), (scaled_skip, scaled) = first_update({}), first_update({unit: factor})
    assert (scaled_skip, scaled) == (skip, pytest.approx(plain, rel=1e-3))


SIZES = {
    *("network.hidden_sizes", "network.hidden_size", "network.value_sizes", "network.model"),
    *("collector.num_envs", "agent.reuse", "agent.reuse_share", "eval.average_frames"),
    *("agent.lr", "agent.gae_lambda", "agent.value_lambda"),  # which make up for images being seen only once
    "network.action_gain",  # which is slower for a large batch
    "agent.barrier_below",  # which a grid game cannot do with
}


@pytest.mark.parametrize("env", ["Hopper-v5", "Taxi-v4", "MountainCar-v0", custom("Planes"), plant("throttles")])
def test_every_task_learns_with_the_same_settings_and_only_sizes_differ(env):
    def learning(env):
        settings = plan_new(Request({"env.id": env, "training.max_seconds": 9})).config.as_layer()
        groups = "agent", "network", "optimizer", "shaping", "training"
        return {key: value for key, value in settings.items() if key.startswith(groups) and key not in SIZES}

    assert learning(env) == learning("Pendulum-v1")


@pytest.mark.parametrize(("env", "expected"), [("CartPole-v1", (16, 48, 2)), (plant("throttles"), (160, 16, 0))])
def test_the_sizes_follow_the_task(env, expected):
    config = plan_new(Request({"env.id": env, "collector.workers": 1})).config
    assert (config.num_envs, config.network.hidden_size, config.agent.reuse) == expected


@pytest.mark.parametrize(
    ("env", "settings", "expected"),
    [
        ("Ant-v5", {}, True),
        ("Hopper-v5", {}, False),
        ("Ant-v5", {"collector.total_frames": 5_000_000}, False),
        ("Ant-v5", {"training.max_seconds": 60}, False),
        ("Ant-v5", {"agent.q_gradient": 0}, False),
        ("Ant-v5", {"shaping.action_cost": 0.1}, False),
        ("Ant-v5", {"network.head": "squashed"}, False),
    ],
)
def test_action_values_are_learnt_for_many_joints_and_few_steps(env, settings, expected):
    config = plan_new(Request({"env.id": env, "collector.total_frames": 500_000} | settings)).config
    assert bool(config.network.q_sizes) == bool(config.get("agent.q_gradient")) == expected


def test_a_preset_that_allows_for_slow_steps_keeps_its_batch():
    config = plan_new(Request({"env.id": "CarRacing-v3", "collector.workers": 2})).config
    assert (config.num_envs, config.agent.reuse, config.eval.average_frames) == (8, 3, 100_000)


def test_a_loaded_model_keeps_the_general_presets_rates():
    assert plan_new(Request({"training.load": str(FIXTURES / "version1/best.dat")})).choices == []


def test_a_task_with_a_network_of_its_own_takes_nothing_from_the_preset_for_another():
    config = plan_new(Request({"env.id": "BipedalWalker-v3"})).config
    assert (config.network.head, config.network.last_action, config.env.centre_reward) == ("bounded", False, False)


@pytest.mark.parametrize(
    ("env", "expected"),
    [("Camera", (2, 2, 8)), ("Everything", (1, 0, 24)), ("Planes", (1, 0, 24)), ("FewPlanes", (1, 0, 24))],
)
def test_a_camera_and_a_grid_get_their_own_sizes(env, expected):
    config = plan_new(Request({"env.id": custom(env), "collector.workers": 2})).config
    assert (config.env.frame_stack, config.agent.reuse, config.num_envs) == expected


def test_planes_of_any_number_are_an_image_whose_zeros_stay_zeros():
    bench = Bench(custom("Planes"))
    bench.collect()
    assert (bench.config.network.model, type(bench.algorithms["default"].engine).__name__) == ("CONV", "KernelEngine")
    assert (bench.collect()["default"].inputs != 0).sum(-1).max() == 1


def test_a_model_that_read_planes_as_a_vector_still_does():
    config = plan_new(Request({"env.id": custom("Planes")})).config
    space, older = spaces.Box(0, 1, (8, 8, 6), bool), dataclasses.replace(config.facts, reads_planes=False)
    sizes = [
        ObservationCodec(space, dataclasses.replace(config, facts=facts)).vector_size for facts in (older, config.facts)
    ]
    assert sizes == [384, 0]


@pytest.mark.parametrize(("seconds", "expected"), [(0.002, (16, 2)), (0.008, (4, 8)), (0.5, (2, 16))])
def test_dearer_steps_get_fewer_copies_and_more_reuse(seconds, expected):
    config, found = loading.build({"collector.num_envs": 16, "agent.reuse": 2}), Choices({})
    fit_slow_steps(found, config, Task({}, config.facts, step_seconds=seconds))
    chosen = loading.build(config.as_layer(), found.layer)
    assert (chosen.num_envs, chosen.agent.reuse) == expected
