import runpy
import socket
import subprocess
import sys

import pytest
import yaml
from helpers import ROOT, TESTS, loopback_only

from hogwild.cli import arguments
from hogwild.cluster import launcher
from hogwild.cluster.connection import Machine
from hogwild.config import loading


@pytest.mark.slow
@pytest.mark.parametrize(
    "story",
    [
        "a_run_finishes_without_its_lost_node a3c",
        "a_run_finishes_without_its_lost_node ppo",
        "a3c_outlives_a_node_and_resumes_on_either_side",
        "the_users_own_code_reaches_every_node a3c",
        "the_users_own_code_reaches_every_node ppo",
        "whole_runs_are_spread",
        "rounds_go_on_without_a_pending_actor",
        "an_embedded_cluster_reports_a_fault",
    ],
)
def test_on_a_real_cluster(story):
    command = [*loopback_only(), sys.executable, TESTS / "ray_story.py", *story.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_unreachable_address_is_refused(refused):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"Cannot reach Ray at {address}" in refused("--env", "CartPole-v1", "--ray-address", address)
    assert "HOST:PORT" in refused("--env", "CartPole-v1", "--ray-address", "somewhere")


@pytest.mark.slow
def test_ray_is_not_imported_unasked():
    script = (
        "import sys; from hogwild import Trainer; import hogwild.cli.sweep, hogwild.benchmark, hogwild.cli.playing\n"
        "Trainer('CartPole-v1', timesteps=300, workers=1).run(); sys.exit('ray' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_the_deployed_commands_parse():
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    job = yaml.safe_load((ROOT / "deploy/kubernetes/job.yaml").read_text())
    command, *words = job["spec"]["template"]["spec"]["containers"][0]["args"]
    assert command == "benchmark"
    for parser, own in (
        (arguments.benchmark_parser(), words),
        (arguments.training_parser(), services["train"]["command"]),
    ):
        assert loading.build(arguments.parse(parser, own)[1]).env.id == "BipedalWalker-v3"
    script = ROOT / services["nsgym"]["entrypoint"][1].removeprefix("/opt/hogwild/")
    assert runpy.run_path(str(script))["parser"]().parse_args(services["nsgym"]["command"]).num_episodes == 10


@pytest.mark.parametrize(
    ("share", "gpus", "workers", "asked"), [(0.4, 2, 4, 2), (0.6, 3, 3, 3), (0.25, 1, 4, 1), (0.3, 0.7, 2, 0.6)]
)
def test_a_worker_never_spans_two_gpus(share, gpus, workers, asked):
    config = loading.build({"cluster.gpus_per_worker": share})
    assert launcher.capacity(Machine("", 64, gpus), config) == workers
    assert launcher.gpus_for(workers, config) == pytest.approx(asked)
