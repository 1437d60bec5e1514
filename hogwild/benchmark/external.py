"""Trainers that are not ours: a command to run, and the TensorBoard tags to read afterwards."""

import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hogwild.benchmark.logs import OUR_TAGS
from hogwild.config.algorithms import FOR_ANY_TASK
from hogwild.config.yaml_text import lower_keys, read_mapping
from hogwild.errors import UsageError, refusing, suggestion


@dataclass
class ExternalTrainer:
    """`command` may use {env}, {timesteps}, {seed}, {run_dir}, {eval_episodes}, {eval_interval} and {python}.

    It must write event files under {run_dir}, with environment frames as their steps. `tags` maps our names for
    series to its own; a leading minus negates one. It is run without a shell.
    """

    name: str
    command: str | Sequence[str]
    tags: dict[str, str]

    def __post_init__(self) -> None:
        with refusing(f"The trainer {self.name!r} needs a command and a mapping of tags"):
            words = shlex.split(self.command) if isinstance(self.command, str) else self.command
            self.command = [str(word) for word in words]
            self.tags = {key: str(tag) for key, tag in self.tags.items()}
        if self.name in FOR_ANY_TASK or not self.name or not self.command:
            raise UsageError(f"The external trainer {self.name!r} needs a command, and a name that is not one of ours.")
        for key in self.tags.keys() - OUR_TAGS:
            raise UsageError(f"The trainer {self.name!r} has the unknown series {key!r}.{suggestion(key, OUR_TAGS)}")
        if not {"eval_reward", "train_reward"} & self.tags.keys():
            raise UsageError(f"The trainer {self.name!r} needs a tag for eval_reward or train_reward.")

    def arguments(self, values: dict[str, object]) -> list[str]:
        """Values go into words that are already split, so none can become two arguments or be expanded again."""
        values = values | {"python": sys.executable}
        return [re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), word) for word in self.command]


def read_trainers(path: Path) -> list[ExternalTrainer]:
    """Entries by name. In their commands, {here} is the file's folder."""
    trainers = []
    for name, entry in read_mapping(path, "trainers file").items():
        if not isinstance(entry, dict) or (entry := lower_keys(entry)).keys() != {"command", "tags"}:
            raise UsageError(f"In {path}, {name!r} must have exactly `command` and `tags`.")
        trainer = ExternalTrainer(str(name), entry["command"], entry["tags"])
        trainer.command = [word.replace("{here}", str(path.absolute().parent)) for word in trainer.command]
        trainers.append(trainer)
    return trainers
