"""Installed away from the checkout, the package is complete."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import FIXTURES, ROOT, Bench, summary


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_trains(origin, monkeypatch, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "hogwild", source / "hogwild", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, source)
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", source)
        (requirement,) = Path("dist").glob("*.whl")
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m."],
        ):
            run("git", *words, cwd=source)
        requirement = f"git+{source.as_uri()}"
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", "site", requirement)
    shutil.rmtree(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert run(sys.executable, "-c", "import hogwild; print(hogwild.__file__)").startswith(str(tmp_path / "site"))
    run(sys.executable, "site/bin/hogwild", "--config-name", "ppo_cartpole", "--timesteps", "1000", "run_dir=run")
    assert summary()["status"] == "finished"


def test_without_the_extras_gymnasium_is_used_and_the_remedy_is_named(monkeypatch, refused):
    for module in ("envpool", "onnxscript", "wandb"):
        monkeypatch.setitem(sys.modules, module, None)
    assert type(Bench("BipedalWalker-v3").envs.backend).__name__ == "Copies"
    assert "'.[fast]'" in refused("--env", "BipedalWalker-v3", "--env-backend", "envpool")
    assert "'.[wandb]'" in refused("--env", "CartPole-v1", "wandb.enabled=true")
    assert "'.[export]'" in refused("export", FIXTURES / "version1/best.dat", "--onnx", "out.onnx")
