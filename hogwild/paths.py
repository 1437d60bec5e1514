"""The names of files, from what users type and from environments' ids."""

import itertools
import os
import re
from pathlib import Path

from hogwild.errors import UsageError, refusing


def user_path(path: str | os.PathLike[str]) -> Path:
    """Expands ~ as a shell does: an unknown user's name is left as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def short_path(path: Path) -> Path:
    """Relative to the working folder, if it lies in there."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def safe_name(text: str) -> str:
    """Turn any text into one harmless path component."""
    return re.sub(r"[^\w.-]+", "_", text).strip("._-").encode()[:150].decode(errors="ignore") or "unnamed"


def check_suffix(path: Path, flag: str, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{flag} must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}, not {path.name!r}.")


def is_fmu(env_id: str) -> bool:
    return env_id.lower().endswith(".fmu")


def env_file_name(env_id: str) -> str:
    """The `<env>` in file names: the id, without the module or folder that it comes from."""
    source, _, name = env_id.rpartition(":")
    if is_fmu(env_id):
        return safe_name(Path(env_id).stem)
    if source.endswith(".py"):
        return safe_name(f"{Path(source).stem}-{name}")
    # Every PettingZoo module calls its factory parallel_env.
    generic = name == "parallel_env" or (name == "env" and source.startswith("pettingzoo."))
    return safe_name(source if generic else name)


def prepare_log(folder: str | Path, env_id: str, suffix: str) -> Path:
    """Finds out now, not hours from now, that an episode log cannot be written."""
    path = user_path(folder).absolute() / f"{env_file_name(env_id)}_{suffix}"
    with refusing(f"Cannot write to {path}", OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()
    return path


def set_aside(path: Path) -> Path:
    """Rename name.ext to the first free name.N.ext."""
    spare = (path.with_suffix(f".{number}{path.suffix}") for number in itertools.count(1))
    return path.rename(next(name for name in spare if not name.exists()))
