"""Finds code that the user names: an environment's file, a wrapper, an encoder or a rule."""

import contextlib
import hashlib
import importlib
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym

from hogwild.config.values import parse_env_kwargs
from hogwild.errors import UsageError, refusing, suggestion
from hogwild.paths import user_path

FACTORY = "<factory>"
NAMED = re.compile(r"(?P<source>.+?\.py|[\w.]+|<factory>):(?P<name>\w+)(?P<arguments>\s.*)?", re.DOTALL)
ARGUMENT = re.compile(r"""(?:"[^"]*"|'[^']*'|\[[^=]*\]|\{[^=]*\}|\([^=]*\)|\S)+""")
Named = str | Callable[..., Any]
"""Code by its name, or the object itself."""

_imported: dict[str, bytes] = {}


def _made_by(function: Any) -> str | None:
    """The environment, or else the function, that a lambda names."""
    with contextlib.suppress(ValueError):
        scope = inspect.getclosurevars(function)
        used = [*scope.nonlocals.values(), *scope.globals.values(), *function.__code__.co_consts]
        used += [vars(item).get(name) for item in used if inspect.ismodule(item) for name in scope.unbound]
        classes = [item for item in used if inspect.isclass(item) and hasattr(item, "step")]
        names = [item.__name__ for item in classes if not issubclass(item, gym.Wrapper)]
        names += [item for item in used if isinstance(item, str) and item in gym.registry]
        names += [item.__name__ for item in used if inspect.isfunction(item)]
        return next((name for name in names if name != "<lambda>"), None)
    return None


def env_name(env: Named | None) -> str | None:
    """The id of an environment that may be given as a function."""
    if env is None or isinstance(env, str):
        return env
    if not callable(env):
        raise UsageError("env must be an id or a function that makes an environment, since each worker needs many.")
    function = getattr(env, "func", env)
    name = getattr(function, "__name__", "env")
    return f"{FACTORY}:{re.sub(r'[^0-9A-Za-z_]', '_', _made_by(function) or 'env') if name == '<lambda>' else name}"


def check_arguments(function: Callable[..., Any], given: dict[str, Any], name: object) -> None:
    """Refuse a misspelt argument, which Python would report from our line that makes the call."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return
    if any(item.kind is item.VAR_KEYWORD for item in parameters.values()):
        return
    for key in given:
        if key not in parameters:
            hint = suggestion(key, parameters) or f" It takes {', '.join(parameters) or 'none'}."
            raise UsageError(f"{name} has no argument {key!r}.{hint}")


def _module_name(path: Path) -> str:
    """The file's own name where that is free, so that a process that the environment spawns can import it too."""
    with contextlib.suppress(ValueError):
        found = None if "." in path.stem else importlib.util.find_spec(path.stem)
        if found and found.origin and Path(found.origin).resolve() == path:
            return path.stem
    return f"hogwild_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"


def import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"The file {path} does not exist.")
    path = path.resolve()
    _search_in(path.parent)
    name = _module_name(path)
    content = path.read_bytes()
    # In a notebook, the file may have been edited since an earlier run.
    if name not in sys.modules or _imported.get(name, content) != content:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    _imported[name] = content
    return sys.modules[name]


def _search_in(folder: Path) -> None:
    # Last, so that a user's random.py cannot shadow a module that we need.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def import_source(source: str) -> ModuleType:
    if source.endswith(".py"):
        return import_file(Path(source))
    _search_in(Path.cwd())
    return importlib.import_module(source)


@dataclass
class Code:
    """A class or function with its arguments. It is imported when first called, in whichever process."""

    source: str
    name: str
    arguments: str = ""
    target: Callable[..., Any] | None = field(default=None, compare=False)
    """The object itself, where it was passed from Python."""

    @classmethod
    def of(cls, given: Named, role: str) -> "Code":
        """From an object, or from `module:Name k=v` or `file.py:Name k=v`."""
        text = code_name(given)
        target = given if callable(given) else None
        match = NAMED.fullmatch(text.strip())
        if not match:
            raise UsageError(f"Name the {role} as module:Name or file.py:Name, not as {text!r}.")
        source = str(user_path(match["source"]).resolve()) if match["source"].endswith(".py") else match["source"]
        if source == FACTORY and not target:
            raise UsageError(f"The {role} was the Python object {match['name']}. Pass it again, or name its file.")
        code = cls(source, match["name"], (match["arguments"] or "").strip(), target)
        try:
            _ = code.kwargs
        except UsageError:
            raise UsageError(f"The {role}'s name may be followed only by name=value items, not in {text!r}.") from None
        return code

    @property
    def id(self) -> str:
        return f"{self.source}:{self.name}"

    @property
    def kwargs(self) -> dict[str, Any]:
        return parse_env_kwargs(ARGUMENT.findall(self.arguments))

    def __str__(self) -> str:
        return f"{self.id} {self.arguments}".rstrip()

    def load(self) -> Callable[..., Any]:
        if self.target:
            return self.target
        with refusing(f"Cannot import {self.source}"):
            module = import_source(self.source)
        if not callable(found := getattr(module, self.name, None)):
            raise UsageError(f"{self.source} does not define {self.name!r}.{suggestion(self.name, dir(module))}")
        return found

    def __call__(self, *arguments: Any) -> Any:
        # Loaded once in each process, so that editing the file does not change a live run.
        if "_loaded" not in vars(self):
            check_arguments(function := self.load(), self.kwargs, self.id)
            self._loaded = function, self.kwargs
        return self._loaded[0](*arguments, **self._loaded[1])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}


def code_name(given: Any) -> str:
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    function = getattr(given, "func", given)
    return f"{FACTORY}:{getattr(function, '__name__', type(function).__name__).strip('<>')}"
