"""Runs that could not start, or go on."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import FIXTURES, awkward, custom, hogwild, pitfall, running, simulator, summary

from hogwild import RunFailed, Trainer, UsageError
from hogwild.config import loading
from hogwild.reporting.curves import LoggedRun
from hogwild.runtime import spawning
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.runtime.planning.workers import default_workers
from hogwild.runtime.process import CheckProcess


@pytest.mark.parametrize("fork", [False, True])
def test_the_checks_leave_nothing_in_the_users_process(fork, monkeypatch):
    def make():
        socket.setdefaulttimeout(30)
        Path("helper").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
        return __import__("gymnasium").make("CartPole-v1")

    monkeypatch.setattr(spawning, "_may_fork", fork and sys.platform == "linux")
    plan_new(Request({"env.id": "<factory>:make"}, objects={"env.id": [make]}))
    assert socket.getdefaulttimeout() is None
    helper = int(Path("helper").read_text())
    assert (
        not psutil.pid_exists(helper) or not running(psutil.Process(helper)) or psutil.Process(helper).wait(5) is None
    )


def test_a_check_that_crashes_is_named():
    with CheckProcess("the simulator") as call, pytest.raises(UsageError, match="simulator out exited with status 9"):
        call(os._exit, 9)


@pytest.mark.slow
def test_a_default_time_out_for_sockets_hangs_nothing():
    script = "import socket, sys, hogwild; socket.setdefaulttimeout(30); hogwild.Trainer(sys.argv[1], **SMALL).run()"
    small = {"timesteps": 30, "workers": 1, "num_envs": 1, "env": {"resize": 8, "warmup_steps": 8}, "run_dir": "run"}
    script = script.replace("**SMALL", f"config={ {'env': small.pop('env')} }, **{small}")
    subprocess.run([sys.executable, "-c", script, pitfall("SetsTimeout")], check=True, timeout=120)
    assert summary()["status"] == "finished"


def test_a_misspelt_call_fails_one_run_and_no_resume(capsys):
    with pytest.raises(RunFailed, match="set_levle"):
        callbacks = [lambda event: event.call_envs("set_levle", 1)]
        Trainer(awkward("Match"), timesteps=10**6, run_dir="run", callbacks=callbacks).run()
    assert "The run failed. A callback called 'set_levle'" in LoggedRun(Path("run")).notes[0]
    assert Trainer(resume="run", timesteps=summary()["steps"] + 500).run().status == "finished"
    assert capsys.readouterr().err.count("is left out") == 1


@pytest.mark.parametrize("name", ["latest.dat", "config.yaml", "metrics.jsonl"])
def test_an_export_overwrites_no_file_of_a_run(refused, name):
    content = Path(shutil.copytree(FIXTURES / "version2", "run"), name).read_bytes()
    assert "would overwrite" in refused("export", "run", "--c", f"run/{name}")
    assert Path("run", name).read_bytes() == content


def test_a_plain_environment_that_returns_batches_is_told_so(refused):
    assert "4 values for reward" in refused("--env", custom("Batched"))


def test_a_wrong_argument_is_blamed_on_nobodys_line():
    done = hogwild("--env", simulator("Wage"), "--env-kwargs", "wages=2")
    assert done.stderr.endswith("Wage has no argument 'wages'. Did you mean wage?\n")


@pytest.mark.slow
def test_a_finding_is_printed_once(cli, monkeypatch):
    monkeypatch.setattr("hogwild.reporting.recorder.PLAIN_SECONDS", 0.1)
    _, _, error = cli("--env", simulator("Wage"), "--max-seconds", 4, "--run-dir", "run", "output.record_seconds=0.1")
    assert error.count("Every training episode earned") == 1


def test_every_core_plays_whatever_the_gpus():
    assert [default_workers(loading.build({"training.gpu_ids": ids}), 64) for ids in ([-1], [0], [0, 1])] == [64] * 3
