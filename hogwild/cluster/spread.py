"""Spreads whole runs, the members of a sweep or a benchmark, over the cluster."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hogwild.cluster.connection import connected, machines, ray_api
from hogwild.cluster.launcher import check_resources, gpus_for
from hogwild.cluster.shipping import pack, pack_environment, unpack, unpack_environment, unpack_extras
from hogwild.config import loading
from hogwild.config.flags import FLAGS
from hogwild.config.schema import Layer
from hogwild.envs.sources import absolute_id, named_code, training_code
from hogwild.envs.user_code import NAMED, Code
from hogwild.errors import UsageError, one_line
from hogwild.runtime import launch
from hogwild.storage.run_folder import RunFolder


def _pack_run(folder: Path) -> bytes:
    return pack(folder, (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".")))


def _named_code(layer: Layer) -> dict[str, list[Code]]:
    named: dict[str, list[Code]] = {}
    for flag, name in named_code(config := loading.build(layer)) + training_code(config):
        if flag != "env" and (flag != "eval-env" or NAMED.fullmatch(name)):
            named.setdefault(FLAGS[flag].key, []).append(Code.of(name, flag))
    return named


def _as_layer(named: dict[str, list[Code]]) -> Layer:
    return {key: [*map(str, codes)] if key == "env.wrappers" else str(codes[0]) for key, codes in named.items()}


def _train_here(
    layer: Layer, code: bytes | None, earlier: bytes, home: str, extras: list[bytes | None]
) -> tuple[int, bytes]:
    """Runs on a node. `home` is where the run folder really lives."""
    with tempfile.TemporaryDirectory(prefix="hogwild-") as scratch:
        folder, code_folder = Path(scratch, "run"), Path(scratch, "code")
        code_folder.mkdir()
        env_id = unpack_environment(layer["env.id"], code, code_folder)
        named, moved = _named_code(layer), _named_code(layer)
        unpack_extras([code for codes in moved.values() for code in codes], extras, code_folder)
        unpack(earlier, folder)
        gpu_ids = list(range(len(ray_api().get_gpu_ids()))) or [-1]
        command = launch.training_command(
            layer | _as_layer(moved) | {"env.id": env_id, "training.gpu_ids": gpu_ids}, folder
        )
        with contextlib.chdir(code_folder):
            status = launch.run_command(command, folder, lambda: False)
        if (config := folder / "config.yaml").exists():
            saved = loading.read_file(config) | _as_layer(named) | {"env.id": layer["env.id"]}
            saved |= {key: saved[key].replace(str(folder), home) for key in ("output.log_dir", "output.save_model_dir")}
            config.write_text(loading.to_yaml(loading.build(saved)), encoding="utf-8")
        if (summary := folder / "summary.json").exists():
            summary.write_text(summary.read_text().replace(str(folder), json.dumps(home)[1:-1]))
        if not status:
            RunFolder(folder).discard_replay()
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
                task = ray.remote(_train_here).options(num_cpus=workers, num_gpus=gpus_for(workers, config))
                own = {"cluster.address": None, "collector.workers": workers, "env.id": absolute_id(config.env_id)}
                folder.mkdir(parents=True, exist_ok=True)
                payload = pack_environment(config.env_id), _pack_run(folder), str(folder.absolute())
                named = _named_code(layer)
                extras = [pack_environment(code.id) for codes in named.values() for code in codes]
                pending[task.remote(layer | own | _as_layer(named), *payload, extras)] = index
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
