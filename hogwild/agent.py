"""A trained model, as a program deploys it."""

import os
from pathlib import Path

from hogwild.paths import user_path
from hogwild.player import Player


class Agent(Player):
    """A trained model, ready to deploy. It needs no environment.

    A model of several agents takes and returns dictionaries keyed by agent.
    """

    def export(self, path: str | os.PathLike[str], policy: str | None = None, int8: bool = False) -> Path:
        """Write it as C (.h), NumPy (.py), ONNX (.onnx) or an FMU (.fmu), checked against `act`."""
        from hogwild.export import formats

        formats.export(self.model, formats.format_of(target := user_path(path)), target, policy, int8)
        return target
