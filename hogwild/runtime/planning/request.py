"""What the user asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hogwild.config import loading
from hogwild.config.schema import Config, Layer
from hogwild.envs.sources import EnvSource, absolute_id
from hogwild.envs.user_code import Code
from hogwild.reporting.callbacks import Callback
from hogwild.runtime.placement import Placement


@dataclass
class Request:
    """What the user asked for. `layer` holds only the settings that they gave."""

    layer: Layer
    factory: Callable[..., Any] | None = None
    policy_mapping: Callable[[str], str] | None = None
    placement: Placement = field(default_factory=Placement)
    objects: dict[str, Sequence[Any]] = field(default_factory=dict)
    """By key, the wrappers, opponent and encoder as Python gave them: objects, or their names."""
    callbacks: Sequence[Callback] = ()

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
        return EnvSource(
            absolute_id(config.env_id), env.kwargs, self.factory, None, config.scenario, wrappers, opponent
        )
