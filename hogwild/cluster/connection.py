"""Connects to a Ray cluster, or starts a private one. This is the one file that imports Ray."""

import contextlib
import os
import signal
import site
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from hogwild.errors import UsageError, refusing, require
from hogwild.machine import usable_cores
from hogwild.utils import MIB

# Ray takes about this long to start an actor at worst, or to admit that a node is dead.
PATIENCE_SECONDS = 25
OBJECT_STORE_BYTES = 256 * MIB


class Machine(NamedTuple):
    id: str
    cpus: int
    gpus: float


def ray_api() -> Any:
    require("ray", "ray", "--ray-address")
    import ray

    return ray


def offline_environment(home: Path) -> dict[str, str]:
    """Variables under which a Ray that we start keeps to this machine. `home` becomes its home folder."""
    # Without this file Ray asks the cloud providers' metadata addresses where it is, even with reports off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Ray would still report that reports are off. No request can be made to this scheme.
        "RAY_USAGE_STATS_REPORT_URL": "disabled://",
        # Despite its name, this is what stops Ray from finding its address by aiming at a public resolver.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


def _start_local(cleanup: contextlib.ExitStack, options: dict[str, Any]) -> None:
    home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hogwild-ray-")))
    original = dict(os.environ)
    os.environ.update(offline_environment(home))
    try:
        ray = ray_api()
        cleanup.callback(ray.shutdown)
        ray.init(
            "local", num_cpus=usable_cores(), include_dashboard=False, object_store_memory=OBJECT_STORE_BYTES, **options
        )
    finally:
        os.environ.clear()
        os.environ.update(original)


def _join(address: str, cleanup: contextlib.ExitStack, options: dict[str, Any]) -> None:
    host, _, port = address.rpartition(":")
    if address != "auto":
        if "://" in address or not (host and port.isdigit()):
            raise UsageError(
                f"--ray-address must be HOST:PORT, auto or local, not {address!r}. Run it on a cluster node."
            )
        with refusing(f"Cannot reach Ray at {address}"):
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    ray = ray_api()
    outcome = Future[Any]()

    def attempt() -> None:
        try:
            outcome.set_result(ray.init(address, **options))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    with refusing(f"Run this on a node of a running cluster. Cannot join Ray at {address}"):
        outcome.result(PATIENCE_SECONDS)  # Ray itself would go on trying for minutes
    cleanup.callback(ray.shutdown)


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """A connection that the calling program already has is used, and left open."""
    require("ray", "ray", "--ray-address")
    with contextlib.ExitStack() as cleanup:
        if not ("ray" in sys.modules and ray_api().is_initialized()):
            on_terminate = signal.getsignal(signal.SIGTERM)
            options = {"logging_level": "error", "log_to_driver": False}
            _start_local(cleanup, options) if address == "local" else _join(address, cleanup, options)
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_terminate)
        yield


def machines() -> list[Machine]:
    """The live nodes, with this one first."""
    ray = ray_api()
    nodes = [(node["NodeID"], node["Resources"]) for node in ray.nodes() if node["Alive"]]
    found = [Machine(name, int(resources.get("CPU", 0)), resources.get("GPU", 0)) for name, resources in nodes]
    return sorted(found, key=lambda machine: machine.id != ray.get_runtime_context().get_node_id())


def own_gpus() -> list[int]:
    """On a node, as `training.gpu_ids`."""
    return list(range(len(ray_api().get_gpu_ids()))) or [-1]


def pinned_to(machine_id: str) -> Any:
    return ray_api().util.scheduling_strategies.NodeAffinitySchedulingStrategy(machine_id, soft=False)
