"""All of the user's own code, and the plain values, that an environment, wrapper or encoder reaches."""

import ast
import contextlib
import dis
import enum
import functools
import hashlib
import importlib.machinery
import inspect
import itertools
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.config.declaring import MAX_DEPTH

MAX_FILES = 200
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


class _Objects:
    """Describes live objects by their bytecode, since a notebook's have no file."""

    def __init__(self) -> None:
        self.seen: set[int] = set()
        self.assigned: set[str] = set()
        """Names that the code itself assigns to. Those hold its state, such as a counter, and are no constants."""

    def _named(self, values: dict[str, Any], depth: int) -> list[Any]:
        code_first = sorted(values.items(), key=lambda item: (not callable(item[1]), str(item[0])))
        return [[name, self.describe(value, depth)] for name, value in code_first if name not in self.assigned]

    def _function(self, function: Any, depth: int) -> list[Any]:
        instructions = list(_instructions(function.__code__))
        self.assigned |= {item.argval for item in instructions if item.opname in ("STORE_GLOBAL", "STORE_DEREF")}
        self.assigned |= {
            store.argval
            for owner, store in itertools.pairwise(instructions)
            if store.opname == "STORE_ATTR" and owner.argval != "self"
        }
        names = {item.argval for item in instructions if isinstance(item.argval, str)}
        used = {item.argval for item in instructions if item.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        values = {name: function.__globals__[name] for name in used & function.__globals__.keys()}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it may not be set yet
                values[name] = cell.cell_contents
        for name, module in list(values.items()):
            if isinstance(module, ModuleType) and _is_users(module.__name__):
                values |= {f"{name}.{key}": vars(module)[key] for key in names & vars(module).keys()}
        own = [function.__code__, function.__defaults__, function.__kwdefaults__]
        return [self.describe(own, depth), self._named(values, depth)]

    def describe(self, item: Any, depth: int = 0) -> Any:
        if item is None or isinstance(item, bool | int | float | str | bytes | np.generic | enum.Enum | spaces.Space):
            return repr(item)
        depth += 1
        if depth > MAX_DEPTH:
            return None
        if isinstance(item, np.ndarray) and item.dtype != object:
            return hashlib.sha256(item.tobytes()).hexdigest()
        if type(item).__module__.startswith("torch") and hasattr(item, "tolist"):
            return repr(item.tolist())
        if isinstance(item, list | tuple):
            return [self.describe(part, depth) for part in item]
        if isinstance(item, set | frozenset):
            return sorted(repr(self.describe(part, depth)) for part in item)
        if isinstance(item, CodeType):
            return [item.co_code, item.co_names, self.describe(item.co_consts, depth)]
        if isinstance(item, functools.partial):
            return self.describe([item.func, item.args, item.keywords], depth)
        if isinstance(item, property):
            return self.describe([item.fget, item.fset], depth)
        if isinstance(item, staticmethod | classmethod) or inspect.ismethod(item):
            return self.describe([item.__func__, getattr(item, "__self__", None)], depth)
        name = getattr(item, "__qualname__", type(item).__qualname__)
        if id(item) in self.seen:
            return name
        self.seen.add(id(item))
        if isinstance(item, dict):
            return [[self.describe(key, depth), self.describe(value, depth)] for key, value in item.items()]
        if inspect.isfunction(item):
            return self._function(item, depth) if _is_users(item.__module__) else name
        if not _is_users((item if inspect.isclass(item) else type(item)).__module__):
            return name
        own = {key: value for key, value in getattr(item, "__dict__", {}).items() if callable(value) or key[:2] != "__"}
        return [self.describe(getattr(item, "__bases__", type(item)), depth), self._named(own, depth)]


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
        objects = _Objects()
        objects.describe(target)  # finds what is assigned to, wherever that happens
        objects.seen.clear()
        return objects.describe(target)
    with contextlib.suppress(OSError, SyntaxError, ValueError, IndexError):
        return _files(name.rpartition(":")[0])
    return None
