"""The settings that a run chooses for itself, and what an extension is shown to choose its own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hogwild.config.schema import Config, Layer
from hogwild.envs.sources import EnvSource
from hogwild.runtime.preflight import Task


@dataclass
class Choices:
    given: Layer
    """What the user, or the model that the run starts from, has decided. It always wins."""
    has_weights: bool = False
    named: Layer = field(default_factory=dict)
    """The presets that fit by name. They win over a guess from what the task shows."""
    traits: tuple[str, ...] = ()
    """For more presets to match."""
    layer: Layer = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def add_trait(self, trait: str, reason: str) -> None:
        self.traits += (trait,)
        self.reasons[trait] = f"the {trait} preset, {reason}"

    def choose(self, key: str, value: Any, reason: str) -> None:
        if key not in self.named:
            self.require({key: value}, reason)

    def require(self, layer: Layer, reason: str, config: Config | None = None) -> None:
        """Wins over presets. A value that `config` has already needs no reason."""
        self.layer |= (free := {key: value for key, value in layer.items() if key not in self.given})
        changes = [
            f"{key}={str(value).lower()}" for key, value in free.items() if not config or config.get(key) != value
        ]
        if changes:
            self.reasons[reason] = f"{', '.join(changes)}, since {reason}"


OWN_CRITIC = {"network.separate_critic": True, "agent.value_lambda": 0.5}


@dataclass
class Planning:
    found: Choices
    settings: Callable[[], Config]
    """Gives those that have been chosen so far."""
    trial: Config
    """Those that the environment is tried out with."""
    source: EnvSource
    task: Task
    call: Callable[..., Any]
    """Calls a function in the process that tries the environment out."""
    earlier: Config | None
    """Those that a resumed run had."""

    def use_own_critic(self) -> bool:
        """Features that suit the actor hide much from a critic. Returns whether the network is the run's to choose."""
        found = self.found
        config = self.settings()
        is_free = not found.has_weights and config.algorithm.local_updates and bool(found.traits)
        if is_free and "network.separate_critic" not in found.layer:
            layer = OWN_CRITIC | {"network.value_sizes": 2 * config.network.value_sizes}
            found.require(layer, "the critic needs features of its own", config)
        return is_free

    def use_fewer_copies(self, workers: int, envs: int, reason: str) -> None:
        """A rollout is then longer, so that an update still has steps enough."""
        config = self.settings()
        if (workers, envs) != (config.workers, config.num_envs):
            fewer = config.num_envs / envs * (config.workers / workers if config.algorithm.shared_batch else 1)
            steps = round(config.collector.num_steps * (1 if config.algorithm.replay else fewer**0.5))
            layer = {"collector.workers": workers, "collector.num_envs": envs, "collector.num_steps": steps}
            self.found.require(layer, reason, config)
