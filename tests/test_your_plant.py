"""The commands of docs/your-plant.md, as they are written."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import ROOT, slow, summary

BLOCKS = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/your-plant.md").read_text(), re.DOTALL)
FMU, LOOP, RIG = ([shlex.split(line) for line in block.replace("\\\n", "").splitlines()] for block in BLOCKS)


@pytest.fixture(autouse=True)
def examples(own_folder):
    shutil.copytree(ROOT / "examples", "examples")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("omc"), reason="needs OpenModelica, which conda-forge has as omcompiler")
def test_an_fmu_from_openmodelica_beats_its_pid_and_keeps_its_limit(cli):
    subprocess.run(FMU[0], check=True)
    assert [cli(*words[1:])[0] for words in FMU[1:]] == [0, 0]
    result = summary("runs/tanks")
    assert result["baseline"]["interval"][0] > 0 and result["limits"]["upper<=1.6"]["kept"]
    assert Path("tanks.png").exists()


@pytest.mark.slow
def test_the_room_beats_its_thermostat(cli):
    assert cli(*LOOP[0][1:])[0] == 0
    assert summary("runs/latest")["baseline"]["interval"][0] > 0


@pytest.mark.parametrize(("flags", "least"), [(["--timesteps", 400], -5000), slow([], -300)])
def test_the_rig_trains_on_one_copy(cli, flags, least):
    assert cli(*RIG[0][1:], *flags)[0] == 0
    assert (summary("runs/latest")["restarts"], summary("runs/latest")["final"]["mean_reward"] > least) == (0, True)
