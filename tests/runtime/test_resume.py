import re
import shutil
from pathlib import Path

import pytest
import torch
from helpers import FIXTURES, LiveRun, records, same, slow, summary

from hogwild import Trainer
from hogwild.storage import checkpoint, reading
from hogwild.storage.run_folder import RunFolder


@pytest.fixture
def old_run():
    """A finished run of 4,000 steps, as format version 1 wrote it."""
    return Path(shutil.copytree(FIXTURES / "version1", "run"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.mark.slow
def test_one_command_starts_resumes_and_then_does_nothing(cli):
    words = ("--env", "CartPole-v1", "--timesteps", 30_000, "agent.lr_min=1e-5", "agent.reuse=0", "--resume", "run")
    with LiveRun(*words, "--workers", 1) as run:
        run.wait_for_progress()
        run.process.terminate()
        assert run.finish() == 143
    stopped, logged, first = reading.load(Path("run/latest.dat")), records(), summary()
    with Path("run/metrics.jsonl").open("a") as metrics:
        metrics.write('{"steps": 12')

    assert cli(*words, "--workers", 3)[0] == 0
    ended, later = reading.load(Path("run/latest.dat")), records()[len(logged) :]
    assert records()[: len(logged)] == logged
    assert later[0]["steps"] >= first["steps"]
    assert later[0]["seconds"] > first["seconds"]
    assert max(record.get("train/lr", 0) for record in later) < logged[-1]["train/lr"]
    rollout = ended.config.num_envs * ended.config.collector.num_steps
    assert 30_000 <= summary()["steps"] < 30_000 + 3 * rollout
    before, after = stopped.policies["default"], ended.policies["default"]
    # All three workers counted their updates in the one restored optimizer.
    updates = (ended.counters.steps - stopped.counters.steps) / rollout
    assert int(after.optimizer["step"] - before.optimizer["step"]) == pytest.approx(updates, abs=3)
    assert after.observations.count > 25_000

    finished = contents(Path("run"))
    code, output, _ = cli(*words)
    assert (code, contents(Path("run"))) == (0, finished)
    assert "nothing to do" in output


def test_a_version_1_run_opens_whole_and_goes_on(old_run):
    for name in ("latest.dat", "best.dat"):
        stored, model = torch.load(old_run / name, weights_only=True), reading.load(old_run / name)
        checkpoint.save(model, Path(name))
        rewritten = torch.load(name, weights_only=True)
        stored["counters"] |= {"eval_steps": 0, "attempts": 0}
        for kind in ("observations", "returns"):
            for added in ("ranges", "ranged"):
                del rewritten["policies"]["default"][kind][added]
        assert all(same(stored[key], rewritten[key]) for key in ("policies", "counters"))
        assert (stored["evaluation"] or {}).items() <= (rewritten["evaluation"] or {}).items()
    result = Trainer(resume="run", timesteps=6000).run()
    assert result.status == "finished"
    assert result.steps >= 6000


@pytest.mark.parametrize("damage", ["truncated", "flipped", "missing"])
def test_a_damaged_latest_falls_back_and_is_not_kept_as_the_fallback(old_run, damage):
    shutil.copy(old_run / "latest.dat", old_run / "previous.dat")
    content = bytearray((old_run / "latest.dat").read_bytes())
    content[len(content) // 2] ^= 1
    (old_run / "latest.dat").write_bytes(content[:900] if damage == "truncated" else content)
    if damage == "missing":
        (old_run / "latest.dat").unlink()
    folder = RunFolder(old_run)
    state, warning = folder.load_latest()
    assert "Falling back to the older previous.dat" in warning
    folder.save_latest(state)
    assert reading.load(folder.previous).counters == reading.load(folder.latest).counters == state.counters


def test_the_fallback_is_announced(old_run, cli):
    (old_run / "latest.dat").write_bytes(b"")
    code, _, error = cli("--resume", "run", "--timesteps", 5000)
    assert code == 0
    assert "latest.dat is truncated, damaged or not a model file. Falling back to the older best.dat" in error


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--resume", "run", "--hidden-size", 9), "network.hidden_size"),
        (("--resume", "run", "--algo", "ppo"), "algo=a3c"),
        (("--resume", "run", "--env", "Acrobot-v1"), "trains CartPole-v1"),
        (("--run-dir", "run", "--env", "CartPole-v1"), "already holds a run"),
    ],
)
def test_a_run_is_never_overwritten(old_run, refused, words, cause):
    before = contents(old_run)
    assert cause in refused(*words)
    assert contents(old_run) == before


@pytest.mark.parametrize("named", [["--teacher", "runs/latest"], slow(["--teacher", "runs/first"]), slow([])])
def test_a_resumed_run_keeps_the_model_that_was_its_teacher(cli, named):
    words = "--env", "CartPole-v1", "--workers", 1, "eval.screen_episodes=4"
    cli(*words, "--timesteps", 300, "--run-dir", "runs/first")
    teacher = reading.load(Path("runs/first/best.dat")).policies["default"].weights
    cli(*words, "--timesteps", 300, "--teacher", "runs/latest", "--resume", "run")
    shutil.copy("run/best.dat", "runs/first/best.dat")  # as publishing might
    assert cli(*words, "--timesteps", 900, *named, "--resume", "run")[0] == 0
    assert summary()["baseline"]["name"] == str(Path("runs/first/best.dat").resolve())
    assert same(reading.load(Path("run/teacher.dat")).policies["default"].weights, teacher)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_the_advice_for_a_missing_learner_gpu_works(cli, refused):
    cli("--env", "CartPole-v1", "--algo", "a2c", "--timesteps", 300, "--workers", 1, "--run-dir", "run")
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("learner_gpu: null", "learner_gpu: 0"))
    advice = re.search("Use (.*) for the CPU", refused("--resume", "run", "--timesteps", 900))[1]
    assert cli("--resume", "run", "--timesteps", 900, *advice.split())[0] == 0
