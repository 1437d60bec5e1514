"""Runs a whole training command as a process of its own, with its output in a file."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from hogwild.config import loading
from hogwild.config.schema import Layer
from hogwild.runtime.signals import die_with_parent
from hogwild.shared.cells import POLL_SECONDS

STOP_SECONDS = 15
OUTPUT = "output.log"


def training_command(layer: Layer, folder: Path) -> list[str]:
    """A command that starts the run in `folder`, or resumes it. Everything that it writes stays in there."""
    folder.mkdir(parents=True, exist_ok=True)
    folder = folder.absolute()
    outputs = {"output.log_dir": str(folder / "logs"), "output.save_model_dir": str(folder / "trained_models")}
    layer = layer | {"output.link_latest": False}
    (folder / "request.yaml").write_text(loading.to_yaml(outputs | layer), encoding="utf-8")
    return [sys.executable, "-m", "hogwild", f"--config={folder / 'request.yaml'}", f"--resume={folder}"]


def run_command(command: list[str], folder: Path, should_stop: Callable[[], object]) -> int:
    """Returns the exit status. When asked to stop, the command gets SIGTERM and time to save."""
    search_path = [*filter(None, [os.environ.get("PYTHONPATH")]), str(Path(__file__).parents[2])]
    with (folder / OUTPUT).open("ab") as output:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path)},
                process_group=0,  # a Ctrl-C reaches it once, through us
                preexec_fn=lambda: die_with_parent(signal.SIGTERM),
            )
        except OSError as error:
            output.write(f"Cannot run {command[0]}: {error.strerror}\n".encode())
            return 127
    try:
        while process.poll() is None and not should_stop():
            time.sleep(POLL_SECONDS)
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
    finally:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    return process.wait()


def last_words(folder: Path) -> str:
    """The line of a failed command's output that best names the cause."""
    with contextlib.suppress(OSError):
        lines = (folder / OUTPUT).read_bytes()[-8192:].decode(errors="replace").strip().splitlines()
        causes = [line for line in lines if "Error" in line.partition(":")[0]]
        return (causes or lines or ["no output"])[-1].strip()[:300]
    return "no output"
