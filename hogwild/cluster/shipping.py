"""Carries a user's environment code, and run folders, between machines that share no disk."""

import io
import sys
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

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


def _code_folder(name: str) -> Path | None:
    source = name.partition(":")[0] if ".py:" not in name else name.partition(".py:")[0] + ".py"
    if source.endswith(".py"):
        return user_path(source).resolve().parent
    top = source.partition(".")[0]
    is_local = (
        ":" in name and top.isidentifier() and (Path(f"{top}.py").is_file() or Path(top, "__init__.py").is_file())
    )
    return Path.cwd() if is_local else None


def _code_files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if (path / "__init__.py").is_file():
            yield from _code_files(path)
        elif path.is_file() and (path.suffix == ".py" or (path.suffix in DATA_SUFFIXES and path.stat().st_size <= MIB)):
            yield path


class Parcel:
    """The code beside each of these files or local modules. Installed packages must be on every node."""

    def __init__(self, names: Iterable[str]) -> None:
        self.folders: dict[str, bytes] = {}
        for folder in filter(Path.is_dir, {*filter(None, map(_code_folder, names))}):
            files = list(_code_files(folder))
            size = sum(file.stat().st_size for file in files)
            if size > MAX_CODE_BYTES:
                raise UsageError(
                    f"{folder} holds {format_bytes(size)} to send to each node. Give the code its own folder."
                )
            self.folders[str(folder)] = pack(folder, files)

    def unpack(self, root: Path) -> dict[str, str]:
        """Makes the code importable here. Returns where each folder now is, the deepest first."""
        moved = {
            folder: str(root / f"code_{index}_") for index, folder in enumerate(sorted(self.folders, reverse=True))
        }
        for folder, place in moved.items():
            unpack(self.folders[folder], Path(place))
        sys.path += moved.values()
        return moved


def relocated(value: Any, moved: dict[str, str]) -> Any:
    """A setting or a name, with any path that it begins with moved."""
    if isinstance(value, list):
        return [relocated(item, moved) for item in value]
    old = next((old for old in moved if str(value).startswith(old + "/")), None)
    return moved[old] + value.removeprefix(old) if old else value


def workers_code(job: Job) -> list[Code]:
    """Beside the environment's."""
    source = job.source
    named = *source.wrappers, source.opponent, *job.config.network.code.values(), *source.rules.values()
    return [code for code in (*named, *job.own_extensions, job.learner) if type(code) is Code]
