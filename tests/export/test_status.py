"""A policy knows its range, and says so in the same way in every format."""

import ctypes
import json
import runpy
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from fmpy import extract, read_model_description, simulate_fmu
from fmpy.simulation import instantiate_fmu
from fmpy.validation import validate_fmu
from helpers import CARTPOLE, Bench, plant, problem, saved
from tank_fmu import build

from hogwild import Agent, UsageError, evaluate
from hogwild.envs.fmu.env import FmuEnv
from hogwild.envs.sources import EnvSource
from hogwild.nets.input_range import STATUSES
from hogwild.storage import checkpoint, reading

# Throttle shows numbers from -1 to 1, and the range reaches 5% of that width further.
CASES = {0.0: 0, -0.99: 0, 1.05: 0, 1.11: 1, -7.0: 1, np.nan: 2, np.inf: 2, 0.5: 0}
TANK = {"step": 0.5, "duration": 20, "reward": "-abs(level - target)", "act": "valve", "observe": "level,valve"}


def opened(path):
    fmu = instantiate_fmu(extract(path, Path("unpacked").resolve()), read_model_description(path))
    fmu.setupExperiment(), fmu.enterInitializationMode(), fmu.exitInitializationMode()
    return fmu


@pytest.mark.parametrize("settings", [{}, {"env.frame_skip": 3, "env.freeze_after": 1}])
def test_python_c_numpy_and_the_fmu_give_the_same_status(cli, settings):
    path = saved(plant("Throttle"), settings)
    assert cli("export", path, "--c", "p.h", "--numpy", "p.py", "--fmu", "p.fmu")[0] == 0
    Path("p.c").write_text('#include "p.h"\np_state s; float y; int act(float x) { return p_act(&s, &x, &y); }')
    subprocess.run(["cc", "-shared", "-fPIC", "p.c", "-o", "p.so", "-lm"], check=True)
    agent, bare = Agent.load(path, fallback=lambda seen: [0.25]), runpy.run_path("p.py")["Agent"]()
    library, fmu = ctypes.CDLL("./p.so"), opened("p.fmu")
    for value, status in CASES.items():
        action, _ = agent.act([value]), bare.act([value])
        fmu.setReal([0], [value]), fmu.doStep(0, 1)
        assert agent.status == bare.status == STATUSES[status]
        assert library.act(ctypes.c_float(value)) == fmu.getInteger([2])[0] == status
        assert not status or action == 0.25


@pytest.mark.slow
def test_so_does_onnx():
    Agent.load(saved(plant("Throttle"))).export("p.onnx")
    session = onnxruntime.InferenceSession("p.onnx")
    inputs = {item.name: np.zeros((len(CASES), item.shape[1]), "f") for item in session.get_inputs()}
    (found,) = session.run(["status"], inputs | {"observation": np.float32([*CASES])[:, None]})
    assert found.tolist() == list(CASES.values())


def test_the_range_is_all_that_training_met_and_survives_a_resume():
    bench, seen = Bench("Pendulum-v1"), []
    for _ in range(5):
        bench.collect()
        seen.append(bench.experience.steps["default"].observations.reshape(-1, 3))
    checkpoint.save(bench.shared.snapshot(), Path("model.dat"))
    again = Bench("Pendulum-v1", start=reading.load(Path("model.dat"))).shared.snapshot()
    extremes = again.policies["default"].observations.ranges[:, 0]
    np.testing.assert_array_equal(extremes, [np.min(seen, (0, 1)), -np.max(seen, (0, 1))])


def test_the_policy_takes_over_without_a_jump_and_the_rule_sees_every_frame():
    path, seen = saved(plant("Throttle"), {"network.last_action": False, "network.recurrent": False}), []
    agent, plain = Agent.load(path, fallback=lambda value: seen.append(value) or [1.0]), Agent.load(path)
    actions = np.ravel([agent.act([value]) for value in (9.0, 9.0, *[0.0] * 12)])
    (own,) = plain.act([0.0])
    assert len(seen) == 14 and actions[:2].tolist() == [1, 1] and actions[-1] == own
    assert np.diff(actions)[1:11] == pytest.approx([(own - 1) / 10] * 10, abs=1e-5)


def test_with_no_fallback_a_blank_observation_is_still_refused():
    agent = Agent.load(saved(plant("Throttle")))
    with pytest.raises(UsageError, match="nothing to act on"):
        agent.act([np.nan])
    assert agent.status == "bad_input"


def test_eval_scores_the_pair(cli):
    Path("far.py").write_text(
        "import gymnasium as gym\nfull = lambda seen: [1.0]\n"
        "far = lambda env: gym.wrappers.TransformObservation(env, lambda seen: seen + 9, None)\n"
    )
    words = "eval", saved(plant("Throttle")), "--env", plant("Throttle"), "--wrapper", "far.py:far", "--json"
    scores = json.loads(cli(*words, "--fallback", "far.py:full")[1])
    assert (scores["mean_reward"], scores["status"]["out_of_range"]) == (10, 1)


def test_an_older_model_says_that_it_has_no_range(cli):
    with pytest.warns(UserWarning, match="no range"):
        agent = Agent.load(CARTPOLE, fallback=lambda seen: 0)
    agent.act([1e6] * 4)
    assert (agent.has_range, agent.status, evaluate(CARTPOLE, num_episodes=1)["has_range"]) == (False, "ok", False)
    assert "no range" in cli("export", CARTPOLE, "--c", "p.h")[1] and "no range" in Path("p.h").read_text()


def test_the_fmu_is_valid_has_named_ports_and_acts_as_the_agent_does(cli, refused):
    path = saved(plant_fmu := build(), {"env.kwargs": TANK})
    for _ in range(2):  # an earlier export may be replaced, and the plant may not
        assert cli("export", path, "--fmu", "my policy.fmu", "--c", "p.h")[0] == 0
    assert "overwrite" in refused("export", path, "--fmu", plant_fmu)
    assert validate_fmu("my policy.fmu") == [] and "sources/policy.h" in zipfile.ZipFile("my policy.fmu").namelist()
    ports = [(item.name, item.unit) for item in read_model_description("my policy.fmu").modelVariables]
    assert ports == [("level", "m"), ("valve", "%"), ("valve_output", "%"), ("status", None)]
    assert "action[0]: valve, 0 to 100 %" in Path("p.h").read_text()
    assert len(simulate_fmu("my policy.fmu", stop_time=2, output_interval=0.5)) == 5
    agent, fmu, env = Agent.load(path), opened("my policy.fmu"), FmuEnv(plant_fmu, **TANK)
    seen = env.reset()[0]
    for step in range(40):
        action = pytest.approx(agent.act(seen).tolist(), abs=1e-3)
        fmu.setReal([0, 1], seen.tolist())
        assert fmu.getReal([2]) == action  # at once
        for fifth in range(5):  # a master that takes smaller steps does not hurry the policy
            fmu.doStep(step / 2 + fifth / 10, 0.1)
            assert fmu.getReal([2]) == action
        seen = env.step(fmu.getReal([2]))[0]


def test_an_fmu_takes_a_mask_as_inputs():
    (agent := Agent.load(saved(problem("Doors")))).export("p.fmu")
    seen, info = EnvSource(problem("Doors")).make().reset(seed=0)
    values = [*np.ravel(seen).tolist(), *info["action_mask"].tolist()]
    (fmu := opened("p.fmu")).setReal(range(len(values)), values)
    assert validate_fmu("p.fmu") == [] and fmu.getReal([len(values)]) == [agent.act(seen, info["action_mask"])]
