"""Finds an environment from the name or factory that the user gave."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from hogwild.config import ScenarioConfig
from hogwild.errors import UsageError, suggestion

FACTORY = "<factory>"


def names_code(env_id: str) -> bool:
    """Whether creating this environment would import a module or file that the id chooses."""
    return ":" in env_id


def factory_id(factory: Callable[..., Any]) -> str:
    return f"{FACTORY}:{getattr(getattr(factory, 'func', factory), '__name__', 'env').strip('<>')}"


def absolute_id(env_id: str) -> str:
    """Make a file's id mean the same from any working directory."""
    source, _, name = env_id.rpartition(":")
    return f"{Path(source).expanduser().resolve()}:{name}" if source.endswith(".py") else env_id


def _import_file(path: Path) -> ModuleType:
    name = f"hogwild_user_{hashlib.sha256(bytes(path.resolve())).hexdigest()[:12]}"
    if name not in sys.modules:
        if not path.is_file():
            raise UsageError(f"The environment file {path} does not exist.")
        _search_in(path.resolve().parent)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_in(folder: Path) -> None:
    # Last, so that a user's random.py cannot shadow a module that we need.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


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
        maker = self._locate()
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
