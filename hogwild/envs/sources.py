"""Finds an environment from the name or factory that the user gave."""

import contextlib
import hashlib
import importlib
import importlib.util
import inspect
import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from hogwild.config.schema import ScenarioConfig
from hogwild.errors import UsageError, suggestion
from hogwild.utils import user_path

FACTORY = "<factory>"
_imported: dict[str, bytes] = {}


def names_code(env_id: str) -> bool:
    """Whether creating this environment would import a module or file that the id chooses."""
    return ":" in env_id


def factory_id(factory: Callable[..., Any]) -> str:
    return f"{FACTORY}:{getattr(getattr(factory, 'func', factory), '__name__', 'env').strip('<>')}"


def absolute_id(env_id: str) -> str:
    """Make a file's id mean the same from any working directory."""
    source, _, name = env_id.rpartition(":")
    return f"{user_path(source).resolve()}:{name}" if source.endswith(".py") else env_id


def _module_name(path: Path) -> str:
    """The file's own name where that is free, so that a process that the environment spawns can import it too."""
    with contextlib.suppress(ValueError):
        found = None if "." in path.stem else importlib.util.find_spec(path.stem)
        if found and found.origin and Path(found.origin).resolve() == path:
            return path.stem
    return f"hogwild_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"The environment file {path} does not exist.")
    path = path.resolve()
    _search_in(path.parent)
    name, content = _module_name(path), path.read_bytes()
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


def _is_gymnasiums(spec: EnvSpec) -> bool:
    return str(getattr(spec.entry_point, "__module__", spec.entry_point)).startswith("gymnasium.")


def _with_script_names(spec: EnvSpec) -> tuple[EnvSpec, dict[str, Any]]:
    """The spec, and what its "__main__:Name" entry points mean in the caller's script."""
    entries = [spec.entry_point, *(wrapper.entry_point for wrapper in spec.additional_wrappers)]
    names = [entry.partition(":")[2] for entry in entries if isinstance(entry, str) and entry.startswith("__main__:")]
    return spec, {name: getattr(sys.modules["__main__"], name) for name in names}


def _pack_registrations() -> dict[str, bytes]:
    packed = {}
    for name, spec in gym.registry.items():
        with contextlib.suppress(Exception):  # most are never used, so one that cannot be sent is no error yet
            packed[name] = cloudpickle.dumps(_with_script_names(spec))
    return packed


def _register(packed: bytes) -> None:
    spec, names = pickle.loads(packed)
    gym.registry[spec.id] = spec
    for name, value in names.items():
        vars(sys.modules["__main__"]).setdefault(name, value)


@dataclass
class EnvSource:
    """How to make the environment, in a form that can be sent to another process."""

    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    factory: Callable[..., Any] | None = None
    # Carried along, since the caller's script may have registered the id and other processes never run it.
    spec: EnvSpec | None = None
    scenario: ScenarioConfig = field(default_factory=ScenarioConfig)

    def __post_init__(self) -> None:
        self.spec = self.spec or gym.registry.get(self.id)
        self._registrations: dict[str, bytes] = {}
        self._folder: Path | None = None
        self._maker: Callable[..., Any] | EnvSpec | None = None

    def __getstate__(self) -> dict[str, Any]:
        # The caller's script may have registered ids that a factory makes, and other processes never run it.
        carried = self._registrations or (
            _pack_registrations() if self.is_users and (self.factory or self.spec) else {}
        )
        return vars(self) | {"_registrations": carried, "_folder": None, "_maker": None}

    @property
    def is_users(self) -> bool:
        """Whether this may be anything but one of Gymnasium's own environments."""
        return bool(self.factory) or not (self.spec and _is_gymnasiums(self.spec))

    def _locate(self) -> Callable[..., Any] | EnvSpec:
        if found := self.factory or self.spec:
            return found
        source, _, name = self.id.rpartition(":")
        if source == FACTORY:
            raise UsageError(f"The environment was the Python factory {name}. Pass it again, or name it with --env.")
        if not source:
            if name.endswith(".py"):
                raise UsageError(f"Say which class or factory in the file to use: --env {name}:ClassName")
            hint = suggestion(name, gym.registry) or " Use a Gymnasium id, package.module:Id or file.py:Class."
            raise UsageError(f"Unknown environment {name!r}.{hint}")
        if source.endswith(".py"):
            module = _import_file(Path(source))
        else:
            _search_in(Path.cwd())
            module = importlib.import_module(source)
        if callable(getattr(module, name, None)):
            return getattr(module, name)
        if name in gym.registry:
            return gym.registry[name]
        hint = suggestion(name, [*vars(module), *gym.registry])
        raise UsageError(f"{source} neither defines nor registers {name!r}.{hint}")

    def make(self, render_mode: str | None = None) -> Any:
        """A Gymnasium environment or a PettingZoo parallel one."""
        # A simulator may move to a folder of its own, and its next copy must start where the first did.
        self._folder = self._folder or Path.cwd()
        os.chdir(self._folder)
        for name in self._registrations.keys() - (gym.registry.keys() - {self.id}):
            with contextlib.suppress(Exception):
                _register(self._registrations.pop(name))
        # Located once, so that all copies run the same code even if its file is edited or moved meanwhile.
        self._maker = maker = self._maker or self._locate()
        rendering: dict[str, Any] = {"render_mode": render_mode} if render_mode else {}
        if isinstance(maker, EnvSpec):
            return gym.make(maker, disable_env_checker=True, **self.kwargs | rendering)
        if not render_mode:
            return maker(**self.kwargs)
        parameters = inspect.signature(maker).parameters.values()
        if any(item.name == "render_mode" or item.kind is item.VAR_KEYWORD for item in parameters):
            return maker(**self.kwargs | rendering)
        env = maker(**self.kwargs)
        getattr(env, "unwrapped", env).render_mode = render_mode
        return env
