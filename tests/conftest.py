import os

import pytest

from hogwild.machine import limit_threads

# Before anything can import them: these libraries report home by default.
os.environ.update(ORT_DISABLE_TELEMETRY="1", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")
limit_threads(os.environ)


@pytest.fixture(autouse=True)
def forked_children(monkeypatch):
    """Runs inside this process fork their children as the command does, which saves importing torch in each."""
    import torch

    from hogwild import trainer
    from hogwild.cli import sweep

    fork, execute = not torch.cuda.is_available(), trainer.execute
    monkeypatch.setattr("hogwild.runtime.spawning._may_fork", fork)
    for module in (trainer, sweep):
        monkeypatch.setattr(module, "execute", lambda request, resume, **_: execute(request, resume, fork))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Runs write beside where they are started."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path.parent / "cache"))


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, which saves importing torch. Returns its status, stdout and stderr."""
    from hogwild.main import main

    def run(*words):
        capsys.readouterr()
        code = main([str(word) for word in words])
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def refused(cli, monkeypatch):
    """Checks that a command is refused briefly, with exit status 2 and no process. Returns the message."""

    def run(*words):
        with monkeypatch.context() as patch:
            patch.setattr("hogwild.runtime.pool.Child", lambda job: pytest.fail("a process was started"))
            code, _, error = cli(*words)
        assert code == 2
        assert 1 <= len(error.splitlines()) <= 2, error
        return error

    return run


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
