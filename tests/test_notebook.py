"""The example notebook, in a real kernel. It talks to that through files, and not the network."""

import base64
import os
import re
from pathlib import Path

import nbformat
import psutil
import pytest
from helpers import ROOT, records, summary
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient


def run(notebook, **options):
    manager = AsyncKernelManager(transport="ipc", ip="kernel")
    NotebookClient(notebook, manager, **options).execute(cleanup_kc=True, env=os.environ | {"IPYTHONDIR": "ipython"})
    assert not psutil.Process().children()
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


@pytest.fixture
def notebook():
    return nbformat.read(ROOT / "examples/cart.ipynb", 4)


def test_the_example_trains_and_shows_its_curves_and_its_video(notebook):
    _, training, plot, play = run(notebook, timeout=200)
    printed = "".join(output.get("text", "") for output in training)
    assert re.search(r"\r *\d+%\|.{10}\| [\d:]+, [\d:]+ left \| best -\d", printed)
    assert float(training[-1].data["text/plain"]) > -8
    assert base64.b64decode(plot[-1].data["image/png"]) == Path("runs/cart/curves.png").read_bytes()
    assert base64.b64encode(Path("cart.mp4").read_bytes()).decode() in play[-1].data["text/html"]


def test_an_interrupt_saves_the_run_and_the_kernel_goes_on(notebook):
    # As Jupyter does, this interrupts the kernel's whole group of processes.
    stop = "lambda event: event.steps > 3000 and not sent and (sent.append(1), os.killpg(0, signal.SIGINT))"
    notebook.cells[2:] = map(
        nbformat.v4.new_code_cell,
        (
            f"import os, signal\nsent = []\nhogwild.Trainer(Cart, resume='run', callbacks={stop}).run()",
            "import json\nprint(json.load(open('run/summary.json'))['status'])",
            "hogwild.Trainer(Cart, resume='run', timesteps=30_000).run().status",
        ),
    )
    _, stopped, status, resumed = run(notebook, timeout=200, allow_errors=True)
    assert (stopped[-1].ename, status[0].text.strip()) == ("KeyboardInterrupt", "interrupted")
    assert re.search(r"Resuming from step [\d,]{5}", resumed[0].text)
    assert (summary()["status"], summary()["restarts"]) == ("finished", 0)
    assert not any("task_changed" in record for record in records())
