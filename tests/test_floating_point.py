"""No floating-point mode of a process or a compiler changes a result."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, hogwild, plant, saved, summary

from hogwild import Agent

FLUSHES = """
import gymnasium, torch

def make():
    torch.set_flush_denormal(True)
    return gymnasium.make("CartPole-v1")
"""
MAIN = """
#include <string.h>
#include "policy.h"
int main(void) {
    static policy_state state;
    volatile unsigned bits = 0x7fc00000;
    unsigned copy = bits;
    float seen, action;
    memcpy(&seen, &copy, 4);
    return policy_act(&state, &seen, &action);
}
"""


def test_a_run_whose_processes_flush_denormals_trains():
    Path("flushes.py").write_text(FLUSHES)
    assert hogwild("--env", "flushes.py:make", "--timesteps", 3000, "--run-dir", "run", timeout=60).returncode == 0
    assert summary()["steps"] >= 3000


@pytest.mark.parametrize("compiler", ["cc", "clang"])
@pytest.mark.parametrize("flag", ["-ffinite-math-only", "-ffast-math"])
def test_the_header_sees_a_nan_whatever_the_compiler_supposes(compiler, flag):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    Agent.load(saved(plant("Throttle"))).export("policy.h")
    Path("main.c").write_text(MAIN)
    subprocess.run([compiler, "-O2", flag, "main.c", "-lm"], check=True)
    assert subprocess.run(["./a.out"], check=False).returncode == 2


@pytest.mark.slow
@pytest.mark.parametrize("variables", [{"CFLAGS": "-ffast-math"}, {"CC": "clang"}], ids=["fast-math", "clang"])
def test_the_kernel_is_right_however_it_is_built(variables):
    if not shutil.which(variables.get("CC", "cc")):
        pytest.skip("needs that compiler")
    for name in ("hogwild", "tests"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("*.so"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, name)
    environment = os.environ | variables | {"PYTHONPATH": str(Path.cwd())}
    subprocess.run([sys.executable, "setup.py", "-q", "build_ext", "--inplace"], env=environment, check=True)
    test = [sys.executable, "-m", "pytest", "-q", "-n0", "tests/learning/test_kernel.py", "-k", "built or settings0"]
    subprocess.run(test, env=environment, check=True)
