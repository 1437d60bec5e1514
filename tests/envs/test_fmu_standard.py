"""FMUs follow the FMI standard, as environments and as exports."""

import os
import subprocess
import zipfile
from pathlib import Path

import fmpy
import habits
import numpy as np
import pytest
from fmpy.simulation import instantiate_fmu
from gymnasium import spaces
from helpers import ROOT, hogwild, saved, summary
from small_fmus import INPUT, OUTPUT, write_fmu
from tank_fmu import build
from test_fmu import BASICS, opened

from hogwild import Agent, UsageError, from_loop
from hogwild.envs.fmu.env import FmuEnv

ONE_STEP = {"step": 1, "duration": 1, "reward": "0"}


def edited(old, new, version=3):
    return build(version=version, edit=lambda text: text.replace(old, new) if old in text else 1 / 0)


def test_a_model_that_ends_the_simulation_has_not_failed():
    habits.write_dock()
    env = FmuEnv(str(Path("dock.fmu").resolve()), step=0.25, duration=5, reward="10 if x >= 1 else -0.1")
    env.reset()
    steps = [env.step([1.0]) for _ in range(4)]
    assert sum(step[1] for step in steps) == pytest.approx(9.7)
    assert (steps[-1][2], steps[-1][4]["is_failure"]) == (True, False)


def test_a_model_is_told_its_stop_time():
    habits.write_house()
    env = FmuEnv(str(Path("house.fmu").resolve()), step=3600, duration=86400, reward="1-abs(heat-need)")
    env.reset()
    assert sum(env.step([0.8])[1] for _ in range(24)) == pytest.approx(24)


def test_a_start_value_that_is_only_a_guess_cannot_be_varied(refused):
    habits.write_guess()
    words = "--env-kwargs", "step=1", "duration=2", "reward=0*heat", "--vary", "ambient=-1..1"
    assert "only a guess" in refused("--env", "guess.fmu", *words)


def test_an_input_is_set_in_initialisation_mode():
    variables = [(name, INPUT, {"start": 0, "min": 0, "max": 1}) for name in ("heat", "wind")] + [("y", OUTPUT, {})]
    write_fmu("early.fmu", variables, step="y = wind;", begin="if (wind) return ERROR;")
    env = FmuEnv(str(Path("early.fmu").resolve()), wind=0.5, **ONE_STEP)
    env.reset()
    assert env.step([0.0])[0] == 0.5


def test_an_alias_of_an_input_is_no_second_action():
    path = edited('max="100" unit="%"/>', 'max="100" unit="%"><Alias name="tap"/></Float64>')
    assert opened(path, act=None, pump=0, boost=False).action_space == spaces.Box(0, 100, (1,), float)
    with pytest.raises(UsageError, match="alias"):
        opened(path, act="valve,tap")


def test_an_enumeration_has_only_its_own_values():
    items = '<Item name="low" value="1"/><Item name="high" value="5"/>'
    types = (
        f'<TypeDefinitions><SimpleType name="Speed"><Enumeration>{items}</Enumeration></SimpleType></TypeDefinitions>'
    )

    def edit(text):
        text = text.replace('<Integer start="0" min="0" max="2"/>', '<Enumeration declaredType="Speed" start="1"/>')
        return text.replace("<ModelVariables>", f"{types}<ModelVariables>")

    env = opened(path := build(edit=edit), act="pump")
    env.reset()
    assert (env.action_space, [env.step(action)[4]["pump"] for action in (0, 1)]) == (spaces.Discrete(2), [1, 5])
    with pytest.raises(UsageError, match="one of 1, 5"):
        opened(path, pump=3)


@pytest.mark.parametrize(
    ("old", "new", "arguments", "cause"),
    [
        ("<CoSimulation ", '<CoSimulation fixedInternalStepSize="0.2" ', {}, "multiple"),
        ('start="4"', 'start="4" min="1"', {"tank.area": 0.5}, "from 1 to"),
        ('<Int32 name="fault"', '<UInt8 name="fault"', {"fault": -1}, "from 0 to 255"),
        ('<Int32 name="fault"', '<UInt8 name="fault"', {"fault": 256}, "from 0 to 255"),
    ],
)
def test_a_value_that_the_model_rules_out_is_refused(old, new, arguments, cause):
    with pytest.raises(UsageError, match=cause):
        opened(edited(old, new), **arguments)


def test_a_resource_with_two_dots_in_its_name_is_unpacked():
    with zipfile.ZipFile(path := build(), "a") as archive:
        archive.writestr("resources/weather..csv", "1")
    assert (opened(path).instance.archive.folder / "resources/weather..csv").exists()


def test_each_copy_has_a_name_of_its_own():
    copies = [opened(path) for path in [build()] * 2]
    assert len({env.instance.fmu.instanceName for env in copies}) == 2


def test_a_binary_for_64_bit_arm_is_found(monkeypatch):
    for module in (fmpy, fmpy.fmi3):
        monkeypatch.setattr(module, "platform_tuple", "aarch64-linux")
    assert opened(build(version=3)).reset()[0].tolist() == [0.2, 0]


def test_closing_frees_an_fmu_that_allows_one_copy_in_a_process():
    first = opened(path := build(once=True))
    first.reset()
    first.close()
    assert not first.instance.fmu.component
    assert opened(path).reset()[0].tolist() == [0.2, 0]


def test_a_loop_can_end_its_episode_as_truncated():
    def simulate(controller, seed):
        controller(np.zeros(1))
        return np.ones(1), 2.0, False, True

    env = from_loop(simulate, spaces.Box(0, 1, (1,)), spaces.Discrete(2))
    env.reset()
    assert env.step(0)[1:4] == (2, False, True)


def test_a_loop_that_is_called_from_c_is_left_without_a_traceback():
    done = hogwild("--env", f"{ROOT}/tests/habits.py:native_loop", "--timesteps", 20_000, "--run-dir", "run")
    assert (done.stderr, summary()["final"]["mean_reward"] > 85) == ("", True)


@pytest.fixture
def loop():
    """A quick tank, its policy as an FMU, and the levels that the two give when the policy acts at once."""
    arguments = BASICS | {"observe": "level", "tank.area": 0.25}
    agent = Agent.load(saved(path := build(), {"env.kwargs": arguments, "network.head_scale": 300}))
    agent.export("policy.fmu")
    env = FmuEnv(path, **arguments)
    seen = [env.reset()[0]]
    for _ in range(6):
        seen.append(env.step(agent.act(seen[-1]))[0])
    return np.ravel(seen), agent


def test_the_export_acts_on_time_in_a_master_that_never_reads_after_setting(loop):
    levels, agent = loop
    description = fmpy.read_model_description("policy.fmu")
    policy, size = (
        instantiate_fmu(fmpy.extract("policy.fmu", Path("policy").resolve()), description),
        description.defaultExperiment.stepSize,
    )
    each, valves = round(0.5 / float(size)), []
    policy.setReal([0], [levels[0]])
    for step in range(6 * each):
        valves.append(policy.getReal([1])[0])
        policy.setReal([0], [np.interp(step / each, range(7), levels)])
        policy.doStep(step * float(size), float(size))
    agent.reset()
    wanted = [agent.act([level])[0] for level in levels[:6]]
    assert np.reshape(valves, (6, each)).mean(1) == pytest.approx(wanted, abs=0.02 * np.ptp(wanted))


PYFMI = """
import pyfmi
from pyfmi.master import Master
tank, policy = (pyfmi.load_fmu(name, log_level=0) for name in ("smooth.fmu", "policy.fmu"))
master = Master([tank, policy], [(tank, "level", policy, "level"), (policy, "valve", tank, "valve")])
options = master.simulate_options()
options["step_size"] = policy.get_default_experiment_step()
print(*master.simulate(0, 3, options=options)[0]["level"][:: round(0.5 / options["step_size"])])
"""


@pytest.mark.skipif(not os.environ.get("PYFMI_PYTHON"), reason="needs PYFMI_PYTHON, a Python that has PyFMI")
def test_the_export_controls_a_plant_in_pyfmi_as_it_does_here():
    variables = [("valve", INPUT, {"start": 0, "min": -1, "max": 1}), ("level", OUTPUT, {})]
    write_fmu("smooth.fmu", variables, step="level += h * (2 * valve + 0.5);")
    arguments = {"step": 0.5, "duration": 3, "reward": "-abs(level - 0.5)"}
    words = "--env-kwargs", *(f"{name}={value}" for name, value in arguments.items())
    hogwild("--env", "smooth.fmu", *words, "--timesteps", 15_000, "--run-dir", "run")
    agent, env = Agent.load("run"), FmuEnv(str(Path("smooth.fmu").resolve()), **arguments)
    agent.export("policy.fmu")
    seen = [env.reset()[0]]
    for _ in range(6):
        seen.append(env.step(agent.act(seen[-1]))[0])
    output = subprocess.check_output([os.environ["PYFMI_PYTHON"], "-c", PYFMI], text=True)
    assert [float(word) for word in output.splitlines()[-1].split()] == pytest.approx(np.ravel(seen), abs=0.03)


def test_the_exported_source_gives_its_functions_a_prefix(loop):
    sources = Path(fmpy.extract("policy.fmu", "policy"), "sources")
    command = ["cc", "-E", "-dM", f"-I{Path(fmpy.__file__).with_name('c-code')}", sources / "fmu.c"]
    assert "#define FMI2_FUNCTION_PREFIX policy_\n" in subprocess.check_output(command, text=True)
