"""What the user asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hogwild.config import loading
from hogwild.config.schema import Config, Layer
from hogwild.envs.sources import EnvSource, absolute_id, formula_code
from hogwild.envs.user_code import Code
from hogwild.errors import UsageError
from hogwild.extension import built_in_extensions
from hogwild.reporting.callbacks import Callback
from hogwild.runtime.planning.rules import find_rule
from hogwild.runtime.pool import ProcessPool


@dataclass
class Request:
    """What the user asked for. `layer` holds only the settings that they gave."""

    layer: Layer
    policy_mapping: Callable[[str], str] | None = None
    pool: type[ProcessPool] = ProcessPool
    objects: dict[str, Sequence[Any]] = field(default_factory=dict)
    """By key, the environment, wrappers, encoder and rules as Python gave them: objects, or their names."""
    callbacks: Sequence[Callback] = ()
    copies: dict[str, Path] = field(default_factory=dict)
    """By key, where a resumed run keeps the models that are its rules."""

    def __post_init__(self) -> None:
        self.layer = loading.combine(self.layer)

    def _factory(self, key: str) -> Any:
        return next(filter(callable, self.objects.get(key, ())), None)

    def _code(self, key: str, names: list[str]) -> list[Code]:
        role = key.rpartition(".")[2].removesuffix("s")
        given = self.objects.get(key) or names
        return [Code.of(item, role) for item in given]

    def bind(self, config: Config) -> EnvSource:
        """Give the settings the code that they name, by names that hold in any folder. Returns the environment."""
        env = config.env
        network = config.network
        wrappers = self._code("env.wrappers", env.wrappers)
        opponent = None if env.opponent.lower() == "random" else self._code("env.opponent", [env.opponent])[0]
        env.wrappers = list(map(str, wrappers))
        env.opponent = str(opponent or "random")
        for role, name in network.own_code.items():
            (network.code[role],) = self._code(f"network.{role}", [name])
            setattr(network, role, str(network.code[role]))
        if not network.own_code.get("cell") and network.cell.lower() not in ("lstm", "gru"):
            raise UsageError(f"network.cell must be lstm, gru, or your own as file.py:Name, not {network.cell!r}.")
        self.own_extensions = self._code("extensions", config.extensions)
        self.learner = self._code("learner", [config.learner])[0] if config.learner else None
        config.extensions = list(map(str, self.own_extensions))
        config.learner = self.learner and str(self.learner)  # type: ignore[assignment]
        env.kwargs = env.kwargs | {role: str(code) for role, code in formula_code(env.id, env.kwargs).items()}
        source = EnvSource(absolute_id(config.env_id), env.kwargs, self._factory("env.id"), None, wrappers, opponent)
        if config.eval.baseline:
            source.baseline = self.rule("eval.baseline", config, source)
        config.facts.baseline = config.eval.baseline
        source.extensions = built_in_extensions(config)
        for extension in source.extensions:
            extension.bind(self, source)
        if config.validates:
            config.eval.env = config.eval.env and absolute_id(config.eval.env)
            source.validation = replace(
                source, id=config.eval.env or source.id, kwargs=config.for_scoring().env.kwargs, spec=None
            )
            source.validation.factory = self._factory("eval.env" if config.eval.env else "env.id")
        return source

    def rule(self, key: str, config: Config, source: EnvSource) -> Code | None:
        """The one that a setting names. None stands for random play."""
        found = find_rule(self.objects.get(key, [config.get(key)])[0], key.partition(".")[2], self.copies.get(key))
        config.set(key, str(found or "random"))
        if found:
            source.rules[key] = found
        return found
