"""What `eval`, `play`, `report` and `export` are asked for, and the model that this names."""

import copy
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hogwild.config import loading
from hogwild.config.schema import Config, Layer
from hogwild.envs.sources import absolute_id, came_from_python, code_flags, formula_code, named_code, names_code
from hogwild.envs.task_id import TaskId
from hogwild.envs.user_code import Code, Named, env_name
from hogwild.envs.varying import as_variations, read_variations
from hogwild.errors import UsageError
from hogwild.paths import env_file_name
from hogwild.player import Player, pass_code
from hogwild.runtime.planning.rules import Given
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.model_store import find_model, model_file, open_model

MAX_EPISODES = 1_000_000
NOUNS = {"env": "environment", "env-kwargs": "formula"}


@dataclass
class PlayRequest:
    """Their flags, under the names that `hogwild.evaluate` takes."""

    model: str | os.PathLike[str] | Player | None = None
    env: Named | None = None
    baseline: Given | None = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: Sequence[Named] = ()
    encoder: Named | None = None
    cell: Named | None = None
    opponent: Named | None = None
    scenario: str | None = None
    notify: str | None = None
    load_model_dir: str = "trained_models"
    num_episodes: int = 100
    seed: int = 42
    max_episode_length: int | None = None
    gpu_id: int = -1
    limit: str | Sequence[str] = ()
    smooth: float | None = None
    vary: str | Sequence[str] | Mapping[str, Any] = ()
    sample: bool = False
    fallback: Given | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.num_episodes <= MAX_EPISODES:
            raise UsageError(f"--num-episodes must be between 1 and {MAX_EPISODES:,}, not {self.num_episodes}.")
        if self.seed < 0:
            raise UsageError(f"--seed must be 0 or more, not {self.seed}.")

    @property
    def wrapper_code(self) -> list[Code]:
        return [Code.of(item, "wrapper") for item in self.wrappers if str(item).lower() != "none"]

    @property
    def layer(self) -> Layer:
        """The settings that it gives."""
        given: Layer = {"env.id": env_name(self.env), "scenario.name": self.scenario, "scenario.notify": self.notify}
        given |= {"limits.rules": self.limit, "limits.smooth": self.smooth, "env.vary": as_variations(self.vary)}
        given |= {"collector.max_frames_per_traj": self.max_episode_length, "training.gpu_ids": [self.gpu_id]}
        return loading.expanded({key: value for key, value in given.items() if value or value == 0})

    def open_model(self, *command: str) -> tuple[Checkpoint, Path]:
        """`command`, with any flags to repeat, is given by those that will need the code that the model names."""
        env_id = self.layer.get("env.id", "")
        if isinstance(self.model, Player):
            model = replace(self.model.model, config=copy.deepcopy(self.model.model.config))
            path = Path("the agent")
        elif self.model or env_id:
            task = TaskId(absolute_id(env_id), self.env_kwargs, wrappers=[*map(str, self.wrapper_code)])
            path = model_file(self.model) if self.model else find_model(self.load_model_dir, task)
            model = open_model(path, env_id)
        else:
            raise UsageError("Name a model file or a run folder, or use --env ID for trained_models/ID.dat.")
        pass_code(model, encoder=self.encoder, cell=self.cell)
        missing = [
            flag
            for flag in self.unnamed_code(model.config)
            if command[:1] != ("export",) or flag in ("encoder", "cell")
        ]
        if command and missing:
            from_python = ", or pass the objects from Python" * came_from_python(model.config)
            raise UsageError(
                f"This model's {NOUNS.get(missing[0], missing[0])} is code, which is only run when you "
                f"name it{from_python}. If you trust it, run:\n"
                + shlex.join(["hogwild", command[0], str(path), *code_flags(model.config), *command[1:]])
            )
        return model, path

    def unnamed_code(self, saved: Config) -> list[str]:
        """The flags of the code that a model names, and that only the user can have imported."""
        given: Layer = saved.network.code | {"wrapper": self.wrappers, "opponent": self.opponent}
        given["env"] = self.env or not names_code(self.layer.get("env.id", ":"))
        given["env-kwargs"] = formula_code(saved.env.id, saved.env.kwargs).keys() <= self.env_kwargs.keys()
        return [flag for flag, _ in named_code(saved) if not given.get(flag)]

    def task_settings(self, saved: Config) -> Config:
        """A model's settings for the task to play. In its own environment it brings its limits and variations."""
        given = self.layer
        layer = saved.as_layer()
        own = env_file_name(given.get("env.id", saved.env_id)) == env_file_name(saved.env_id)
        if not self.env and names_code(given.get("env.id", "")):  # a scenario's file may not name code
            del given["env.id"]
        forgotten = ("limits.rules",) * (not own) + ("scenario.",) * bool(
            self.scenario and "scenario.name" not in given
        )
        layer = {key: value for key, value in layer.items() if not key.startswith(forgotten)}
        layer["env.vary"] = [
            text for text in saved.env.vary * own if text.partition("=")[0].strip() not in self.env_kwargs
        ]
        config = loading.build(layer | given | {"facts.batched": False})
        # Only a model that is named brings its own arguments. --env alone asks for the plain task.
        config.env.kwargs = (saved.env.kwargs if self.model and own else {}) | self.env_kwargs
        config.env.id = absolute_id(config.env_id)
        config.env.wrappers = [*map(str, self.wrapper_code)]
        read_variations(config.env.vary)
        return config
