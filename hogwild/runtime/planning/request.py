"""What the user asked for."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hogwild.config import loading
from hogwild.config.schema import Config, Layer
from hogwild.envs.sources import EnvSource, absolute_id, formula_code
from hogwild.envs.user_code import Code
from hogwild.errors import UsageError
from hogwild.reporting.callbacks import Callback
from hogwild.runtime.placement import Placement
from hogwild.runtime.planning.rules import find_rule


@dataclass
class Request:
    """What the user asked for. `layer` holds only the settings that they gave."""

    layer: Layer
    factory: Callable[..., Any] | None = None
    policy_mapping: Callable[[str], str] | None = None
    placement: Placement = field(default_factory=Placement)
    objects: dict[str, Sequence[Any]] = field(default_factory=dict)
    """By key, the wrappers, encoder, rules and validation task as Python gave them: objects, or their names."""
    callbacks: Sequence[Callback] = ()
    copies: dict[str, Path] = field(default_factory=dict)
    """By key, where a resumed run keeps the models that are its rules."""

    def __post_init__(self) -> None:
        self.layer, self.objects = loading.combine(self.layer), loading.combine(self.objects)

    def _code(self, key: str, names: list[str]) -> list[Code]:
        role, given = key.partition(".")[2].removesuffix("s"), self.objects.get(key) or names
        return [Code.of(name, role, item if callable(item) else None) for name, item in zip(names, given, strict=True)]

    def bind(self, config: Config) -> EnvSource:
        """Give the settings the code that they name, by names that hold in any folder. Returns the environment."""
        env, network = config.env, config.network
        wrappers = self._code("env.wrappers", env.wrappers)
        opponent = None if env.opponent.lower() == "random" else self._code("env.opponent", [env.opponent])[0]
        env.wrappers, env.opponent = list(map(str, wrappers)), str(opponent or "random")
        if network.encoder:
            (network.encoder_code,) = self._code("network.encoder", [network.encoder])
            network.encoder = str(network.encoder_code)
        env.kwargs = env.kwargs | {role: str(code) for role, code in formula_code(env.id, env.kwargs).items()}
        source = EnvSource(
            absolute_id(config.env_id), env.kwargs, self.factory, None, config.scenario, wrappers, opponent
        )
        source.teacher = self._rule("imitation.teacher", config)
        if config.imitation.teacher and not source.teacher:
            raise UsageError("Random play has nothing to teach. Name a rule or a model as the teacher.")
        source.baseline = self._rule("eval.baseline", config) if config.eval.baseline else source.teacher
        config.imitation.teacher = source.teacher and str(source.teacher)  # type: ignore[assignment]
        config.eval.baseline = config.eval.baseline and str(source.baseline or "random")
        if config.validates:
            config.eval.env = config.eval.env and absolute_id(config.eval.env)
            (factory,), scored = self.objects.get("eval.env", [None]), config.for_scoring().env
            source.validation = dataclasses.replace(
                source, id=config.eval.env or source.id, kwargs=scored.kwargs, spec=None
            )
            if config.eval.env:
                source.validation.factory = factory if callable(factory) else None
        return source

    def _rule(self, key: str, config: Config) -> Code | None:
        return find_rule(self.objects.get(key, [config.get(key)])[0], key.partition(".")[2], self.copies.get(key))
