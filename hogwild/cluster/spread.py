"""Spreads whole runs, the members of a sweep or a benchmark, over the cluster."""

import contextlib
import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hogwild.cluster.connection import connected, machines, ray_api
from hogwild.cluster.launcher import check_resources
from hogwild.cluster.shipping import pack, pack_environment, unpack, unpack_environment
from hogwild.config import loading
from hogwild.config.schema import Layer
from hogwild.envs.sources import absolute_id
from hogwild.errors import UsageError, one_line
from hogwild.runtime import launch


def _pack_run(folder: Path) -> bytes:
    return pack(folder, (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".")))


def _train_here(layer: Layer, code: bytes | None, earlier: bytes, home: str) -> tuple[int, bytes]:
    """Runs on a node. `home` is where the run folder really lives."""
    with tempfile.TemporaryDirectory(prefix="hogwild-") as scratch:
        folder, code_folder = Path(scratch, "run"), Path(scratch, "code")
        code_folder.mkdir()
        env_id = unpack_environment(layer["env.id"], code, code_folder)
        unpack(earlier, folder)
        gpu_ids = list(range(len(ray_api().get_gpu_ids()))) or [-1]
        command = launch.training_command(layer | {"env.id": env_id, "training.gpu_ids": gpu_ids}, folder)
        with contextlib.chdir(code_folder):
            status = launch.run_command(command, folder, lambda: False)
        if (config := folder / "config.yaml").exists():
            saved = loading.read_file(config) | {"env.id": layer["env.id"]}
            saved |= {key: saved[key].replace(str(folder), home) for key in ("output.log_dir", "output.save_model_dir")}
            config.write_text(loading.to_yaml(loading.build(saved)), encoding="utf-8")
        if (summary := folder / "summary.json").exists():
            summary.write_text(summary.read_text().replace(str(folder), json.dumps(home)[1:-1]))
        return status, _pack_run(folder)


def spread(address: str, members: list[tuple[Layer, Path]], signals: list[int]) -> Iterator[tuple[int, int]]:
    """Yields each member's index and exit status as it ends, by which time its folder is back on this machine.

    A member takes `--workers` CPUs on one node, by default as many as the smallest node has. If its node is
    lost, Ray starts it again from the folder as it was sent.
    """
    with connected(address):
        ray = ray_api()
        pending: dict[object, int] = {}
        try:
            for index, (layer, folder) in enumerate(members):
                config, sizes = loading.build(layer), [machine.cpus for machine in machines() if machine.cpus]
                if not pending:
                    check_resources(config)
                workers = config.collector.workers or min(sizes)
                if workers > max(sizes):
                    raise UsageError(f"A run needs {workers} CPUs on one node, and the largest has {max(sizes)}.")
                gpus = workers * config.cluster.gpus_per_worker
                task = ray.remote(_train_here).options(num_cpus=workers, num_gpus=math.ceil(gpus) if gpus > 1 else gpus)
                own = {"cluster.address": None, "collector.workers": workers, "env.id": absolute_id(config.env_id)}
                folder.mkdir(parents=True, exist_ok=True)
                payload = pack_environment(config.env_id), _pack_run(folder), str(folder.absolute())
                pending[task.remote(layer | own, *payload)] = index
            while pending and not signals:
                for result in ray.wait(list(pending), timeout=0.2)[0]:
                    index = pending.pop(result)
                    try:
                        status, content = ray.get(result)
                        unpack(content, members[index][1])
                    except ray.exceptions.RayError as error:
                        status = 1
                        (members[index][1] / launch.OUTPUT).write_text(f"Error: {one_line(error)}\n")
                    yield index, status
        finally:
            for result in pending:
                ray.cancel(result, force=True)
