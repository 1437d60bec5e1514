"""The C header and the NumPy file."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from helpers import CLASSIC, ROOT, awkward, custom, problem, saved, slow

from hogwild import Agent
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import leaves, pick
from hogwild.export import numpy_file
from hogwild.storage import checkpoint, reading

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
MAIN = """#include <stdio.h>
#include "policy.h"
#ifndef POLICY_MASK_SIZE
#define POLICY_MASK_SIZE 0
#endif
static policy_state state;
static float in[POLICY_OBSERVATION_SIZE + POLICY_MASK_SIZE], out[POLICY_ACTION_SIZE];
int main(void) {
    policy_reset(&state);
    while (fread(in, sizeof in, 1, stdin)) {
#if POLICY_MASK_SIZE
        policy_act(&state, in, out, in + POLICY_OBSERVATION_SIZE);
#else
        policy_act(&state, in, out);
#endif
        fwrite(out, sizeof out, 1, stdout);
    }
    return 0;
}
"""


def flat(value, space):
    return np.concatenate([np.ravel(pick(value, route)) for route, _ in leaves(space)], dtype=float)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        slow("BipedalWalker-v3", None),
        (awkward("Lopsided"), {"algo": "sac"}),
        ("Pendulum-v1", {"algo": "ppo", "agent.model": "CONV", "agent.activation": "elu", "env.frame_stack": 3}),
        (custom("Everything"), {"env.frame_stack": 2, "env.frame_skip": 3, "agent.activation": "silu"}),
        (custom("Picture"), {"algo": "dqn", "env.grayscale": True, "env.resize": 12}),
        (custom("Planes"), {"env.frame_stack": 2}),
        (custom("Picture"), {"env.normalize_images": True, "env.variance_floor": 1e-3, "env.frame_stack": 2}),
        (problem("Doors"), {"env.kwargs": {"pair": True}, "env.frame_skip": 2}),
        ("Pendulum-v1", {"network.action_gain": 10}),
        (f"{ROOT}/benchmarks/field.py:one", {"env.kwargs": {"task": "route"}}),
    ],
    ids=["walker", "sac", "conv1d", "nested", "dqn-pixels", "planes", "colour", "masks", "gain", "rows"],
)
def test_both_match_the_agent_over_a_real_episode(cli, env, settings):
    path = saved(env, settings) if settings else CLASSIC
    code, output, error = cli("export", path, "--c", "policy.h", "--numpy", "policy.py")
    assert (code, output.count("agrees with Agent.act")) == (0, 2), error
    Path("main.c").write_text(MAIN)
    subprocess.run(["gcc", "-std=c99", *STRICT, "main.c", "-lm"], check=True)
    subprocess.run(["g++", "-fsyntax-only", "-x", "c++", *STRICT, "main.c"], check=True)
    agent, bare = Agent.load(path), runpy.run_path("policy.py")["Agent"]()
    env = EnvSource(env, (settings or {}).get("env.kwargs", {})).make()
    (observation, info), over, inputs, expected = env.reset(seed=0), False, [], []
    # Rounding grows with an action's range, and an export promises a thousandth of that.
    ranges = [np.max(leaf.high - leaf.low) for _, leaf in leaves(env.action_space) if isinstance(leaf, spaces.Box)]
    tolerance = 1e-3 * max(filter(np.isfinite, [1, *ranges]))
    while not over and len(inputs) < 100:
        mask = info.get("action_mask")
        action, other = agent.act(observation, mask), bare.act(observation, mask)
        assert env.action_space.contains(other)
        inputs.append([*flat(observation, env.observation_space), *([] if mask is None else mask)])
        expected.append(flat(action, env.action_space))
        np.testing.assert_allclose(flat(other, env.action_space), expected[-1], rtol=1e-4, atol=tolerance)
        observation, _, terminated, truncated, info = env.step(action)
        over = terminated or truncated
    found = subprocess.run(["./a.out"], input=np.float32(inputs).tobytes(), capture_output=True, check=True).stdout
    np.testing.assert_allclose(np.frombuffer(found, np.float32), np.ravel(expected), rtol=1e-4, atol=tolerance)


def test_names_stay_text_and_only_numpy_is_imported(cli):
    model = reading.load(saved("CartPole-v1"))
    model.config.env.kwargs = {'*/ #error "x" ??/\n""" + exit(3) + """': "\\"}
    checkpoint.save(model, Path("model.dat"))
    assert cli("export", "model.dat", "--c", "2 odd-name.h", "--numpy", "policy.py")[0] == 0
    assert "policy_2_odd_name_act(" in Path("2 odd-name.h").read_text()
    assert re.findall(r"#include (.*)", Path("2 odd-name.h").read_text()) == ["<math.h>"]
    script = "import sys, policy; policy.Agent().act([0] * 4); assert not {'torch', 'hogwild'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_export_that_disagrees_is_not_written(refused, monkeypatch):
    monkeypatch.setattr(
        numpy_file,
        "TEMPLATE",
        numpy_file.TEMPLATE + "operations = lambda _, own=operations: own(np) | {{'tanh': np.cos}}\n",
    )
    assert "disagrees with Agent.act" in refused("export", CLASSIC, "--numpy", "policy.py")
    assert not Path("policy.py").exists()


def test_an_own_encoder_is_refused_by_name(refused):
    assert "Network" in refused(
        "export", saved("CartPole-v1", {"agent.encoder": problem("Network")}), "--c", "policy.h"
    )


@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="needs gcc-arm-none-eabi")
def test_the_header_compiles_for_a_cortex_m4(cli):
    assert cli("export", CLASSIC, "--c", "policy.h")[0] == 0
    Path("main.c").write_text(MAIN)
    target = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"]
    subprocess.run(["arm-none-eabi-gcc", "-std=c99", *STRICT, *target, "-c", "main.c"], check=True)
