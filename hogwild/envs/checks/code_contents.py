"""All of the user's own code, and the plain values, that an environment, wrapper or encoder reaches."""

import ast
import contextlib
import dis
import enum
import functools
import gc
import importlib.machinery
import inspect
import itertools
import site
import sys
import sysconfig
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CellType, CodeType, MethodType, ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.batch_kinds import to_numpy

MAX_FILES = 200
PLAIN = int | float | str | bytes | np.generic | enum.Enum | spaces.Space
HOLDERS = set | frozenset | functools.partial | property | staticmethod | classmethod | MethodType | CellType
INSTALLED = (
    *map(sysconfig.get_path, ("stdlib", "purelib")),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
)


def _is_installed(path: str | Path) -> bool:
    return any(Path(path).is_relative_to(folder) for folder in INSTALLED) or "site-packages" in Path(path).parts


def _is_users(module_name: str | None) -> bool:
    path = getattr(sys.modules.get(module_name or ""), "__file__", None)
    return not _is_installed(path) if path else module_name == "__main__" or module_name not in sys.modules


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _assigned(code: CodeType) -> Iterator[str]:
    """Names that the code assigns to. Those hold its state, such as a counter, and are no constants."""
    for owner, store in itertools.pairwise(_instructions(code)):
        if store.opname in ("STORE_GLOBAL", "STORE_DEREF") or (store.opname == "STORE_ATTR" and owner.argval != "self"):
            yield store.argval


def _parts(item: Any) -> Iterable[tuple[Any, Any]]:
    """What an object holds, each with its name. A library's objects are not looked into."""
    if isinstance(item, dict):
        return item.items()
    if isinstance(item, CodeType):
        item = item.co_code, item.co_names, item.co_consts
    if isinstance(item, list | tuple):
        return enumerate(item)
    if isinstance(item, HOLDERS):
        return (("", part) for part in gc.get_referents(item))
    if isinstance(item, PLAIN | ModuleType) or not _is_users(getattr(item, "__module__", "builtins")):
        return ()
    if inspect.isfunction(item):
        code = item.__code__
        used = {step.argval for step in _instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        named = [(name, item.__globals__.get(name)) for name in sorted(used)]
        named += zip(code.co_freevars, item.__closure__ or (), strict=True)
        return [("", (code, item.__defaults__, item.__kwdefaults__)), *named]
    own = [(key, value) for key, value in getattr(item, "__dict__", {}).items() if callable(value) or key[:2] != "__"]
    return [("", getattr(item, "__bases__", type(item))), *own]


def _value(item: Any) -> Any:
    if isinstance(item, PLAIN):
        return item
    if isinstance(item, ModuleType):
        return _files(item.__name__) if _is_users(item.__name__) else item.__name__
    if hasattr(type(item), "tolist") and (array := to_numpy(item)).dtype != object:
        return zlib.crc32(array.tobytes())
    return getattr(item, "__qualname__", None)


def _reached(target: Any) -> list[str]:
    """Describes a live object by its bytecode, since a notebook's has no file."""
    found: list[tuple[Any, Any]] = [((), target)]
    seen = set()
    for route, item in found:  # which grows as parts are found
        if id(item) not in seen:
            seen.add(id(item))
            found += [((*route, name), part) for name, part in _parts(item)]
    assigned = {name for _, item in found if isinstance(item, CodeType) for name in _assigned(item)}
    return sorted(repr((route, _value(item))) for route, item in found if assigned.isdisjoint(route))


def _locate(module: str, folders: list[str]) -> Iterator[Path]:
    """The files of a module and of its packages, found without importing any."""
    for part in module.split("."):
        if not (part and folders and (spec := importlib.machinery.PathFinder.find_spec(part, folders))):
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield Path(spec.origin)
        folders = [str(Path(folder, part)) for folder in folders if Path(folder, part).is_dir()]


def _files(source: str) -> list[str]:
    """The text, without comments, of a file or module and of the user's files that it imports."""
    is_file = source.endswith(".py")
    folders = [str(Path(source).parent)] if is_file else [str(Path.cwd()), *sys.path]
    paths = [Path(source)] if is_file else list(_locate(source, folders))
    texts: list[str] = []
    for path in paths:  # which grows as imports are found
        if len(texts) >= MAX_FILES or _is_installed(path):
            continue
        texts.append(ast.unparse(tree := ast.parse(path.read_bytes())))
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level = getattr(node, "level", 0)
                module = getattr(node, "module", None)
                places = [str(path.absolute().parents[level - 1])] if level else folders
                for alias in node.names:
                    found = _locate(f"{module}.{alias.name}" if module else alias.name, places)
                    paths += [file for file in found if file not in paths]
    return texts


def contents(name: str, target: Any = None) -> Any:
    """Of the object itself if there is one, and else of the file or module in `source:Name`. Nothing is imported."""
    if target is not None:
        return _reached(target)
    with contextlib.suppress(OSError, SyntaxError, ValueError, IndexError):
        return _files(name.rpartition(":")[0])
    return None
