"""Finds an environment from the name or factory that the user gave."""

import contextlib
import functools
import inspect
import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from hogwild.config.schema import Config
from hogwild.envs import catalog
from hogwild.envs.fmu.archive import is_real, open_archive
from hogwild.envs.fmu.env import FmuEnv
from hogwild.envs.fmu.formula import is_code
from hogwild.envs.user_code import FACTORY, Code, check_arguments, import_source
from hogwild.errors import UsageError, suggestion
from hogwild.paths import is_fmu, user_path


def names_code(env_id: str) -> bool:
    """Whether creating this environment would import a module or file that the id chooses."""
    return ":" in env_id or is_fmu(env_id)


def formula_code(env_id: str | None, kwargs: dict[str, Any]) -> dict[str, Code]:
    """Those of an FMU's formulas that are Python functions."""
    named = [role for role in ("reward", "fails") if is_fmu(env_id or "") and is_code(kwargs.get(role))]
    return {role: Code.of(kwargs[role], role) for role in named}


def named_code(config: Config) -> list[tuple[str, str]]:
    """The flags and values by which settings name code. A model's are never imported unless the user repeats them."""
    env = config.env
    named = [("env", env.id), *(("wrapper", name) for name in env.wrappers), ("opponent", env.opponent)]
    named += [("env-kwargs", f"{role}={env.kwargs[role]}") for role in formula_code(env.id, env.kwargs)]
    return [(flag, name) for flag, name in (*named, *config.network.own_code.items()) if name and names_code(name)]


def code_flags(config: Config) -> list[str]:
    """The same, as a command's words."""
    return [word for flag, name in named_code(config) for word in (f"--{flag}", name.replace(FACTORY, "FILE.py"))]


def training_code(config: Config) -> list[tuple[str, str]]:
    """The same, for code that only training needs."""
    named = [("teacher", config.get("imitation.teacher")), ("eval-env", config.eval.env), ("algo", config.learner)]
    named += [("extension", name) for name in config.extensions]
    named.append(("baseline", config.eval.baseline))
    return [(flag, name) for flag, name in named if name and names_code(name)]


def came_from_python(config: Config) -> bool:
    """Whether the run was given objects, which no command line can name."""
    return any(name.startswith(FACTORY) for _, name in named_code(config) + training_code(config))


def absolute_id(env_id: str) -> str:
    """Make a file's id mean the same from any working directory."""
    source, _, name = env_id.rpartition(":")
    if is_fmu(env_id):
        return str(user_path(env_id).resolve())
    return f"{user_path(source).resolve()}:{name}" if source.endswith(".py") else env_id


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
    wrappers: list[Code] = field(default_factory=list)
    opponent: Code | None = None
    """The rule that plays the other seats of a turn-based game, if they are not to play at random."""
    baseline: Code | None = None
    """None is random play, if the run has a baseline at all."""
    rules: dict[str, Code] = field(default_factory=dict)
    """By their settings' keys, the rules that the run names."""
    extensions: list[Any] = field(default_factory=list)
    validation: "EnvSource | None" = None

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
        known = (self.spec and _is_gymnasiums(self.spec)) or catalog.suite_of(self.id)
        return bool(self.factory or self.wrappers) or not known

    def _locate(self) -> Callable[..., Any] | EnvSpec:
        for name in self._registrations.keys() - (gym.registry.keys() - {self.id}):
            with contextlib.suppress(Exception):
                _register(self._registrations.pop(name))
        if found := self.factory or self.spec:
            return found
        if is_fmu(self.id):
            return functools.partial(FmuEnv, self.id)
        source, _, name = catalog.full_id(self.id).rpartition(":")
        if source == FACTORY:
            raise UsageError(f"The environment was the Python factory {name}. Pass it again, or name it with --env.")
        if not source:
            if name.endswith(".py"):
                raise UsageError(f"Say which class or factory in the file to use: --env {name}:ClassName")
            hint = (
                suggestion(name, gym.registry) or " Use a Gymnasium id, package.module:Id, file.py:Class or file.fmu."
            )
            raise UsageError(f"Unknown environment {name!r}.{hint}")
        module = import_source(source)
        if callable(getattr(module, name, None)):
            return getattr(module, name)
        if name in gym.registry:
            return gym.registry[name]
        hint = suggestion(name, [*vars(module), *gym.registry])
        raise UsageError(f"{source} neither defines nor registers {name!r}.{hint}")

    @property
    def has_own_batch(self) -> bool:
        """Whether the id has a `vector_entry_point`. Only a process that may run the user's code can ask."""
        return isinstance(maker := self._maker or self._locate(), EnvSpec) and bool(maker.vector_entry_point)

    @property
    def whole_arguments(self) -> set[str]:
        """Those whose default is a whole number, and that are not declared to be floats."""
        if is_fmu(self.id):
            return {name for name, item in open_archive(self.id).settable.items() if not is_real(item)}
        maker = self._maker or self._locate()
        registered = {}
        if isinstance(maker, EnvSpec):
            entry = maker.entry_point or maker.vector_entry_point
            registered = maker.kwargs
            maker = entry if callable(entry) else load_env_creator(str(entry))
        parameters = inspect.signature(maker).parameters
        defaults = {name: item.default for name, item in parameters.items()} | registered
        floats = {name for name, item in parameters.items() if "float" in str(item.annotation)}
        return {name for name, default in defaults.items() if type(default) is int} - floats

    def make(
        self, render_mode: str | None = None, num_envs: int | None = None, drawn: dict[str, Any] | None = None
    ) -> Any:
        """A Gymnasium or PettingZoo environment, or a batch, without its wrappers. `num_envs` asks for a batch."""
        # A simulator may move to a folder of its own, and its next copy must start where the first did.
        self._folder = self._folder or Path.cwd()
        os.chdir(self._folder)
        # Located once, so that all copies run the same code even if its file is edited or moved meanwhile.
        self._maker = maker = self._maker or self._locate()
        rendering: dict[str, Any] = {"render_mode": render_mode} if render_mode else {}
        given = self.kwargs | (drawn or {})
        sized: dict[str, Any] = {"num_envs": num_envs or 1} | given
        if isinstance(maker, EnvSpec) and maker.vector_entry_point and (num_envs or not maker.entry_point):
            return gym.make_vec(maker, vectorization_mode="vector_entry_point", **sized | rendering)
        if isinstance(maker, EnvSpec):
            return gym.make(maker, disable_env_checker=True, **given | rendering)
        check_arguments(maker, given, self.id)
        parameters = inspect.signature(maker).parameters
        kwargs = sized if "num_envs" in parameters else given
        if not render_mode:
            return maker(**kwargs)
        if any(item.name == "render_mode" or item.kind is item.VAR_KEYWORD for item in parameters.values()):
            return maker(**kwargs | rendering)
        env = maker(**kwargs)
        getattr(env, "unwrapped", env).render_mode = render_mode
        return env
