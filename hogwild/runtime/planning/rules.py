"""Finds the rule that the user names as a baseline or a teacher: code, or a trained model."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.envs.user_code import Code, code_name
from hogwild.errors import UsageError
from hogwild.paths import user_path
from hogwild.player import Player
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.model_store import model_file, open_model

Given = str | os.PathLike[str] | Callable[..., Any] | Player


class ModelRule:
    takes_action_mask = True

    def __init__(self, model: Checkpoint) -> None:
        self.model = model

    @functools.cached_property
    def player(self) -> Player:
        return Player(self.model)

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelRule, (self.model,)

    def __deepcopy__(self, _: object) -> "ModelRule":
        return ModelRule(self.model)

    def reset(self) -> None:
        self.player.reset()

    def __call__(self, observation: Any, mask: Any) -> Any:
        return self.player.act(observation, mask)


@dataclass
class ModelCode(Code):
    """Its source is the model's file."""

    def __str__(self) -> str:
        return self.source


def find_rule(given: Given | None, role: str, copy: Path | None = None) -> Code | None:
    """None stands for random play. A model is read from its `copy`, if there is one."""
    if not given or (name := code_name(given)).lower() == "random":
        return None
    if isinstance(given, Player):
        model = given.model
    elif copy and copy.exists() and name.lower().endswith(".dat"):
        model = open_model(copy)
    elif name.lower().endswith(".dat") or user_path(name).is_dir():
        model = open_model(path := model_file(name))
        name = str(path.resolve())
    else:
        return Code.of(given if callable(given) else name, role)
    if len(model.policies) > 1 or model.config.network.own_code.keys() - model.config.network.code.keys():
        raise UsageError(
            f"As the {role}, a model must have one policy. With its own encoder, pass the Agent from Python."
        )
    return ModelCode(name, "model", target=ModelRule(model))


def model_of(rule: Code | None) -> Checkpoint | None:
    return rule.target.model if rule and isinstance(rule.target, ModelRule) else None
