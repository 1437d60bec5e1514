"""Carries a user's environment code, and run folders, between machines that share no disk."""

import hashlib
import importlib
import io
import sys
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from hogwild.envs.user_code import Code
from hogwild.errors import UsageError
from hogwild.paths import user_path
from hogwild.shared.job import Job
from hogwild.utils import MIB, format_bytes

MAX_CODE_BYTES = 32 * MIB
# Beside the code, such files of up to a megabyte are taken to be the environment's own models and data.
DATA_SUFFIXES = (".csv", ".json", ".npy", ".npz", ".txt", ".urdf", ".xml", ".yaml")


def pack(root: Path, files: Iterable[Path]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, file.relative_to(root))
    return buffer.getvalue()


def unpack(content: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(folder)


def _code_folder(env_id: str) -> Path | None:
    source = env_id.rpartition(":")[0]
    if source.endswith(".py"):
        return user_path(source).resolve().parent
    top = source.partition(".")[0]
    if top.isidentifier() and ((Path.cwd() / f"{top}.py").is_file() or (Path.cwd() / top / "__init__.py").is_file()):
        return Path.cwd()
    return None


def _code_files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if (path / "__init__.py").is_file():
            yield from _code_files(path)
        elif path.is_file() and (path.suffix == ".py" or (path.suffix in DATA_SUFFIXES and path.stat().st_size <= MIB)):
            yield path


def pack_environment(env_id: str) -> bytes | None:
    """The code beside a file environment or a local module. Installed packages must be on every node."""
    if (folder := _code_folder(env_id)) is None or not folder.is_dir():
        return None
    files = list(_code_files(folder))
    if (size := sum(file.stat().st_size for file in files)) > MAX_CODE_BYTES:
        raise UsageError(
            f"{folder} holds {format_bytes(size)} to send to each node. Give the environment its own folder."
        )
    return pack(folder, files)


def unpack_environment(env_id: str, code: bytes | None, folder: Path) -> str:
    """Make the shipped code importable here, and return the id that names it."""
    if code is None:
        return env_id
    unpack(code, folder)
    sys.path.append(str(folder))
    importlib.invalidate_caches()
    source, _, name = env_id.rpartition(":")
    return f"{folder / Path(source).name}:{name}" if source.endswith(".py") else env_id


def extra_code(job: Job) -> list[Code]:
    """Beside the environment's, what a node's workers may run."""
    source = job.source
    named = *source.wrappers, source.opponent, *job.config.network.code.values(), *source.rules.values()
    named += *job.own_extensions, job.learner
    return [code for code in named if isinstance(code, Code)]


def unpack_extras(named: list[Code], extras: Sequence[bytes | None], folder: Path) -> None:
    """Point each at its shipped copy."""
    for code, content in zip(named, extras, strict=False):
        if content:
            place = folder / hashlib.sha256(content).hexdigest()[:12]
            code.source = unpack_environment(code.id, content, place).rpartition(":")[0]
