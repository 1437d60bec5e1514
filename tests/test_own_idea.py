"""The guide's examples run, and each optional feature stands alone."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, Bench, awkward, evaluate, hogwild, records, slow, summary

from hogwild import Agent, Trainer, algorithms
from hogwild.storage import reading

GUIDE = (ROOT / "docs/your-own-idea.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```\s+```bash\n(.*?)```", GUIDE, re.DOTALL)
EXTENSIONS = sorted(path.parent.name for path in ROOT.glob("hogwild/extensions/*/__init__.py"))


def follow(cli, number):
    code, commands = EXAMPLES[number]
    Path("idea.py").write_text(code)
    for line in commands.replace("20k", "3000").splitlines():
        status, _, error = cli(*shlex.split(line)[1:])
        assert status == 0, error
    return [record for record in records("runs/latest") if "train/lr" in record][-1]


def test_an_algorithm_has_its_parents_presets_logs_its_metric_and_resumes(cli):
    assert 0 < follow(cli, 0)["train/sharpening"] < 0.7
    assert cli("--resume", "runs/sharper", "--timesteps", 5000)[0] == 0
    assert "train/sharpening" in [record for record in records("runs/sharper") if "train/lr" in record][-1]
    Path("idea.py").unlink()
    assert Agent.load("runs/sharper").model.config.network.skip_connection
    assert evaluate(cli, "runs/sharper", "--num-episodes", 2)["mean_reward"] > 0


def test_an_extension_is_logged_saved_and_resumed(cli):
    def paid():
        return reading.load(Path("runs/centred/latest.dat")).extensions["Centred"]["paid"]

    assert follow(cli, 1)["train/paid"] > 0
    before = paid()
    assert cli("--resume", "runs/centred", "--timesteps", 3600, "--workers", 1)[0] == 0
    assert paid() > before > 0
    Path("idea.py").unlink()
    assert evaluate(cli, "runs/centred", "--num-episodes", 2)["mean_reward"] > 0


def test_a_cell_is_trained_and_asked_for_again(cli, refused):
    follow(cli, 2)
    assert "lstm.cell.layer.weight" in reading.load(Path("runs/leaky/best.dat")).policies["default"].weights
    assert "--cell" in refused("eval", "runs/leaky")


@pytest.mark.parametrize(
    ("parent", "env"), [("PPO", "CartPole-v1"), slow("SAC", "Pendulum-v1"), slow("DQN", "CartPole-v1")]
)
def test_a_class_can_be_passed_from_python(parent, env):
    class Mine(getattr(algorithms, parent)):
        def loss(self, batch):
            loss, metrics = super().loss(batch)
            return loss, metrics | {"mine": 1.0}

    Trainer(env, algo=Mine, timesteps=1500, workers=1, run_dir="run").run()
    assert any(record.get("train/mine") == 1 for record in records())


@pytest.mark.parametrize("settings", [{"network.cell": "gru"}, slow({"training.kernel": False})])
def test_a_memory_is_learnt_and_exported_with_a_gru_or_without_the_kernel(settings):
    options = {"timesteps": 100_000, "solved_reward": 0.9, "stop_when_solved": True, "run_dir": "run"}
    assert Trainer(awkward("Remember"), config=settings, **options).run().solved
    assert all(Agent.load("run").export(name).exists() for name in ("policy.h", "policy.py"))  # each checks itself


def test_without_the_kernel_torch_runs_the_network():
    engine = Bench("CartPole-v1", {"training.kernel": False}).algorithms["default"].engine
    assert type(engine).__name__ == "Engine"


@pytest.mark.parametrize("name", [name if name == "limits" else slow(name) for name in EXTENSIONS])
def test_a_run_needs_no_extension(name):
    shutil.copytree(ROOT / "hogwild", "copy/hogwild")
    shutil.rmtree(f"copy/hogwild/extensions/{name}")
    environment = os.environ | {"PYTHONPATH": str(Path("copy").resolve())}
    for words in (
        ("--env", "BipedalWalker-v3", "--timesteps", 2000, "--run-dir", "run"),
        ("eval", "run", "--num-episodes", 1),
    ):
        done = hogwild(*words, env=environment)
        assert done.returncode == 0, done.stderr
    assert summary()["status"] == "finished"
