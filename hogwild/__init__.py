"""A fast reinforcement-learning trainer built on lock-free asynchronous A3C."""

import importlib
from typing import TYPE_CHECKING, Any

from hogwild.errors import RunFailed, UsageError

if TYPE_CHECKING:
    from hogwild.agent import Agent
    from hogwild.envs.loop import from_loop
    from hogwild.extension import Extension
    from hogwild.playback.scoring import evaluate
    from hogwild.playback.watching import play
    from hogwild.reporting.curves import plot
    from hogwild.storage.run_folder import Result
    from hogwild.trainer import Trainer

__all__ = [
    "Agent",
    "Extension",
    "Result",
    "RunFailed",
    "Trainer",
    "UsageError",
    "evaluate",
    "from_loop",
    "play",
    "plot",
]

# Loaded on first use, so that thread limits and signal handlers can be set before torch is imported.
_HOMES = {
    "Agent": "agent",
    "Extension": "extension",
    "evaluate": "playback.scoring",
    "from_loop": "envs.loop",
    "play": "playback.watching",
    "plot": "reporting.curves",
    "Result": "storage.run_folder",
    "Trainer": "trainer",
}


def __getattr__(name: str) -> Any:
    if name == "algorithms":
        return importlib.import_module("hogwild.algorithms")
    if name not in _HOMES:
        raise AttributeError(f"module 'hogwild' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hogwild.{_HOMES[name]}"), name)
