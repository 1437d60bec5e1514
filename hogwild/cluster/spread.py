"""Spreads whole runs, the members of a sweep or a benchmark, over the cluster."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hogwild.cluster.connection import connected, machines, own_gpus, ray_api
from hogwild.cluster.launcher import capacity, gpus_for
from hogwild.cluster.shipping import Parcel, pack, relocated, unpack
from hogwild.config import loading
from hogwild.config.schema import Layer
from hogwild.envs.sources import absolute_id, named_code, training_code
from hogwild.errors import UsageError, one_line
from hogwild.runtime import launch
from hogwild.runtime.planning.request import Request
from hogwild.storage.run_folder import RunFolder


def _pack_run(folder: Path) -> bytes:
    return pack(folder, (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".")))


def _train_here(layer: Layer, parcel: Parcel, earlier: bytes, home: str, origin: str) -> tuple[int, bytes]:
    """Runs on a node. `home` is where the run folder really lives, and `origin` where the command was typed."""
    with tempfile.TemporaryDirectory(prefix="hogwild-") as scratch:
        moved = parcel.unpack(Path(scratch))
        run = RunFolder(Path(scratch, "run"))
        unpack(earlier, run.path)
        layer |= {key: relocated(layer[key], moved) for key in layer.keys() & loading.CODE_KEYS}
        command = launch.training_command(layer | {"training.gpu_ids": own_gpus()}, run.path)
        with contextlib.chdir(moved.get(origin, scratch)):
            status = launch.run_command(command, run.path, lambda: False)
        back = {place: folder for folder, place in moved.items()} | {str(run.path): home}
        if run.config.exists():
            saved = {key: relocated(value, back) for key, value in loading.read_file(run.config).items()}
            run.config.write_text(loading.to_yaml(loading.build(saved)), encoding="utf-8")
        if run.summary.exists():
            run.summary.write_text(run.summary.read_text().replace(str(run.path), json.dumps(home)[1:-1]))
        if not status:
            run.discard_replay()
        return status, _pack_run(run.path)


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
                config = loading.build(layer)
                # Ray queues the members, so what is free at this moment does not matter.
                sizes = [size for machine in machines() if (size := capacity(machine, config))] or [0]
                workers = config.collector.workers or min(sizes) or 1
                if workers > max(sizes):
                    raise UsageError(
                        f"A run needs the CPUs and GPUs for {workers} worker(s) on one node, "
                        f"and the largest has room for {max(sizes)}."
                    )
                task = ray.remote(_train_here).options(num_cpus=workers, num_gpus=gpus_for(workers, config))
                Request(layer).bind(config)  # which writes the names of its code in full
                own = {key: config.get(key) for key in layer.keys() & loading.CODE_KEYS}
                own |= {"cluster.address": None, "collector.workers": workers, "env.id": absolute_id(config.env_id)}
                folder.mkdir(parents=True, exist_ok=True)
                parcel = Parcel(name for _, name in named_code(config) + training_code(config))
                pending[
                    task.remote(layer | own, parcel, _pack_run(folder), str(folder.absolute()), str(Path.cwd()))
                ] = index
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
