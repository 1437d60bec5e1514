"""Faults injected into real processes. After each, nothing is left, a checkpoint loads and the summary is true."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import FIXTURES, LiveRun, awkward, custom, hogwild, records, running, slow, summary, wait_for

from hogwild import RunFailed, Trainer
from hogwild.storage import reading
from hogwild.storage.run_folder import RunFolder

MATCH = ("--env", awkward("Match"), "--workers", 2)


@pytest.fixture(autouse=True)
def no_shared_memory_is_left():
    before = set(Path("/dev/shm").glob("*"))
    yield
    # A test that runs beside this one may hold something there for a while.
    wait_for(lambda: set(Path("/dev/shm").glob("*")) <= before)


def check_ending(status, restarts=None):
    result, latest = summary(), reading.load(Path("run/latest.dat"))
    assert (result["status"], result["steps"]) == (status, latest.counters.steps)
    assert restarts in (None, result["restarts"])


def triggered(fault):
    return ("--env", custom("Triggered"), "--env-kwargs", "trigger=trigger", f"fault={fault}", "--workers", 2)


def await_replacement(run, title, victim, seconds=5):
    wait_for(lambda: run.child(title) not in (None, victim), seconds)


@pytest.mark.parametrize("algo", ["a3c", slow("ppo")])
def test_killed_processes_are_replaced(algo):
    with LiveRun(*MATCH, "--algo", algo) as run:
        run.wait_for_progress()
        for title in ("Train Agent: 0", "Train Agent: 1", "Test Agent"):
            victim = run.child(title)
            victim.kill()
            await_replacement(run, title, victim)
            run.wait_for_progress()
        evaluations = sum("eval/reward_sum" in record for record in records())
        wait_for(lambda: sum("eval/reward_sum" in record for record in records()) > evaluations)
        run.process.terminate()
        assert run.finish() == 143
    assert "Train Agent: 1 (pid" in run.output
    check_ending("interrupted", restarts=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "title", "report"),
    [
        ("hang", "Train Agent: 1", "hung in its environment for over 2 s"),
        ("hang", "Test Agent", "hung in its environment for over 2 s"),
        ("raise", "Train Agent: 0", "raised an error"),
        ("exit", "Train Agent: 0", "exited with status 0"),
    ],
)
def test_a_passing_fault_is_named_and_training_goes_on(fault, title, report):
    with LiveRun(*triggered(fault), "--step-timeout", 2, "eval.cpu_share=1") as run:
        run.wait_for_progress()
        victim = run.child(title)
        Path("trigger").write_text(str(victim.pid))
        await_replacement(run, title, victim, seconds=20)
        run.wait_for_progress()
        run.process.send_signal(signal.SIGINT)
        assert run.finish() == 130
    assert f"{title} (pid {victim.pid}) {report}" in run.output
    check_ending("interrupted", restarts=1)


@pytest.mark.parametrize(
    ("env", "keywords", "cause"),
    [
        (awkward("Raises"), {"timesteps": 900}, r"(?s)Traceback.*awkward.py.*the simulator lost its licence"),
        slow(awkward("Hangs"), {"step_timeout": 0.5}, r"Agent.* hung in its environment"),
        slow(custom("Spoilt"), {"env_kwargs": {"every": 1}}, "NaN or infinity has spoilt"),
    ],
    ids=["Raises", "Hangs", "always-inf"],
)
def test_a_recurring_fault_fails_the_run(env, keywords, cause):
    with pytest.raises(RunFailed, match=cause) as failure:
        Trainer(env, run_dir="run", workers=1, **keywords).run()
    assert failure.value.result.exit_code == 1
    assert not [child for child in psutil.Process().children() if "Agent" in child.name()]
    assert not list(Path("trained_models").iterdir())
    check_ending("failed")


@pytest.mark.slow
def test_a_rare_death_does_not_stop_training():
    result = Trainer(awkward("DiesRarely"), run_dir="run", workers=1, num_envs=2, timesteps=14_000).run()
    assert result.restarts >= 2
    assert result.best_reward > 9
    check_ending("finished")


@pytest.mark.parametrize("title", ["Test Agent", "Train Agent: 0"])
@pytest.mark.slow
def test_a_half_finished_confirmation_does_not_count(title):
    words = ("--env", custom("Slow"), "--solved-reward", 9, "--stop-when-solved", "eval.solved_episodes=200")
    with LiveRun(*words, "--workers", 1) as run:
        wait_for(lambda: "Confirming" in run.output)
        time.sleep(0.7)
        run.child(title).kill()
        assert not reading.load(Path("run/best.dat")).evaluation.solved
        assert run.finish() == 0
    assert run.output.count("Confirming") == (2 if title == "Test Agent" else 1)
    assert summary()["best_episodes"] == 200
    check_ending("solved")


@pytest.mark.parametrize("number", [slow(signal.SIGINT), signal.SIGTERM])
def test_a_signal_to_the_whole_group_saves_and_stops(number):
    with LiveRun("--env", custom("Simulator"), "--workers", 2, "--num-envs", 1) as run:
        run.wait_for_progress()
        os.killpg(run.process.pid, number)
        assert run.finish(10) == 128 + number
    assert "Traceback" not in run.output
    check_ending("interrupted", restarts=0)


ONLY_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="reads the process's maps from /proc")


@pytest.mark.parametrize("moment", [pytest.param("imports", marks=ONLY_LINUX), "spawning"])
def test_a_signal_during_start_up_is_clean_too(moment):
    with LiveRun(*MATCH) as run:
        maps = Path(f"/proc/{run.process.pid}/maps")
        wait_for(lambda: "torch" in maps.read_text() if moment == "imports" else run.child("Train Agent: 0"))
        os.killpg(run.process.pid, signal.SIGINT)
        assert run.finish(10) == 130
    assert "Traceback" not in run.output
    if moment == "spawning":
        check_ending("interrupted", restarts=0)


def test_a_second_ctrl_c_does_not_wait_for_a_stuck_child():
    with LiveRun(*MATCH) as run:
        run.wait_for_progress()
        run.child("Train Agent: 0").suspend()
        run.process.send_signal(signal.SIGINT)
        wait_for(lambda: "Stopping" in run.output)
        run.process.send_signal(signal.SIGINT)
        assert run.finish(10) == 130
    check_ending("interrupted")


@pytest.mark.slow
def test_children_die_with_the_parent_and_a_live_folder_is_refused(refused):
    with LiveRun(*triggered("hang")) as run:
        run.wait_for_progress()
        for words in (("--resume", "run"), (*MATCH, "--run-dir", "run")):
            assert "in use by a live run" in refused(*words)
        Path("trigger").write_text(str(run.child("Train Agent: 0").pid))
        wait_for(lambda: Path("trigger").read_text() == "fired")
        assert sum(map(running, run.seen)) == 3
        run.process.kill()
        run.finish()
    assert not Path("run/summary.json").exists()
    assert Trainer(resume="run", timesteps=2000).run().status == "finished"


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "collector"), [("a3c", 0), ("dqn", 1)])
def test_a_simulator_does_not_outlive_its_worker(algo, collector):
    with LiveRun("--env", custom("Simulator"), "--algo", algo, "--workers", 1, "--num-envs", 1) as run:
        run.wait_for_progress()
        (simulator,) = run.child(f"Train Agent: {collector}").children()
        run.process.terminate()
        run.finish()
        assert not running(simulator)


SAVER = """
import os, sys
from pathlib import Path
from hogwild.storage import checkpoint, reading
from hogwild.storage.run_folder import RunFolder
state = reading.load(Path(sys.argv[1]))
for _ in sys.stdin:
    if pid := os.fork():
        os.wait()
        print("dead", flush=True)
        continue
    folder = RunFolder(Path("run"))
    with folder.locked():
        folder.begin("")
        folder.save_latest(state)
        print(os.getpid(), flush=True)
        while True:
            folder.save_latest(state)
"""


@pytest.mark.slow
def test_twenty_kills_during_saving_leave_loadable_checkpoints():
    command, delays = [sys.executable, "-c", SAVER, FIXTURES / "version1/latest.dat"], random.Random(0)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as saver:
        for _ in range(20):
            print(file=saver.stdin, flush=True)
            pid = int(saver.stdout.readline())
            time.sleep(delays.uniform(0.02, 0.06))
            os.kill(pid, signal.SIGKILL)
            assert saver.stdout.readline() == "dead\n"
            assert RunFolder(Path("run")).load_latest()[1] is None
            for path in Path("run").glob("*.dat"):
                reading.load(path)


def with_small_disk(place, size, script='exec "$@"'):
    """A command prefix that mounts a small file system, seen by that command alone."""
    prefix = ("unshare", "--map-root-user", "--mount", "sh", "-c")
    mount = f"mount -t tmpfs -o size={size} none {place}"
    if not shutil.which("unshare") or subprocess.run([*prefix, mount], check=False).returncode:
        pytest.skip("needs a private mount namespace")
    return (*prefix, f"{mount} && {script}", "-")


@pytest.mark.slow
def test_a_full_disk_keeps_the_previous_file_and_fails_truthfully():
    Path("run").mkdir()
    training = "[ -e run/previous.dat ] && grep -q train/lr run/metrics.jsonl"
    refill = "while [ ! -e done ]; do cat /dev/zero >> run/fill; done"
    fill = f"(until {training}; do sleep 0.05; done; {refill})"
    script = f'{{ {fill} 2>/dev/null & "$@"; code=$?; touch done; wait; cp -r run kept; exit $code; }}'
    words = (*MATCH, "--timesteps", 30_000, "--run-dir", "run")
    words += ("training.checkpoint_seconds=0.2", "output.record_seconds=0.1")
    done = hogwild(*words, prefix=with_small_disk("run", "8m", script))
    assert done.returncode == 1
    assert "No space left on device. The previous file is intact" in done.stderr
    assert summary("kept")["status"] == "failed"
    assert reading.load(Path("kept/latest.dat")).counters.steps < 30_000 <= summary("kept")["steps"]
    assert not list(Path("kept").glob(".*.partial"))


def test_too_little_shared_memory_is_refused_with_the_amounts():
    done = hogwild(*MATCH, "--hidden-size", 512, prefix=with_small_disk("/dev/shm", "1m"))
    assert done.returncode == 2
    assert "MiB of shared memory, but /dev/shm has 1.0 MiB free" in done.stderr


def test_too_few_descriptors_are_refused_with_the_amounts():
    done = hogwild(*MATCH, prefix=("sh", "-c", 'ulimit -n 20; exec "$@"', "-"))
    assert done.returncode == 2
    assert "file descriptors, and the limit on open files is 20" in done.stderr
