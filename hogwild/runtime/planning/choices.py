"""The settings that a run chooses for itself, each with its reason."""

from dataclasses import dataclass, field
from typing import Any

from hogwild.config.schema import Config, Layer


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
