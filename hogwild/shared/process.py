"""What a worker and the evaluator both have: their job, the shared state, and their extensions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from hogwild.errors import UnusableEnvironment, refusing
from hogwild.extension import Extension
from hogwild.shared.job import Job
from hogwild.shared.state import SharedState


class Process:
    role: str
    """"worker" or "evaluator"."""

    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        self.job, self.config, self.shared, self.send = job, job.config, shared, send
        self.extensions: list[Extension] = [*job.source.extensions, *(code() for code in job.own_extensions)]
        for extension in self.extensions:
            if not isinstance(extension, Extension):
                raise UnusableEnvironment(
                    f"An extension must be a subclass of hogwild.Extension, and {extension} is not."
                )
            extension.config, extension.process = self.config, self
        owns = self.role == "evaluator" or job.index == self.config.dedicated_learner
        self.owned: dict[str, dict[str, Any]] = {
            self.role: {item.name: item for item in self.extensions if owns and item.state_owner == self.role}
        }
        """By board and name, what this process keeps the run's state for."""
        self.versions: list[int] = []
        self.pull_states()

    def pull_states(self) -> None:
        """Gives each extension its state, if another process has posted a new one."""
        versions = [int(board.versions.max()) for board in self.shared.boards.values()]
        if versions != self.versions:
            states, is_first = self.shared.states(), not self.versions
            for extension in self.extensions:
                if states.get(extension.name) and (is_first or extension.name not in self.owned[self.role]):
                    extension.load_state_dict(states[extension.name])
        self.versions = versions

    def post_states(self) -> None:
        for board, owners in self.owned.items():
            if states := {name: state for name, owner in owners.items() if (state := owner.state_dict())}:
                with refusing(f"The state_dict of {', '.join(states)} cannot be saved", refusal=UnusableEnvironment):
                    self.shared.post_states(board, _storable(states))


def _storable(value: Any) -> Any:
    """A model file holds only plain data and tensors, so NumPy's arrays become tensors."""
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_storable, value))
    if isinstance(value, np.ndarray | np.generic):
        return torch.tensor(value) if value.ndim else value.item()
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    raise TypeError(f"it holds a {type(value).__name__}, which is neither plain data nor a tensor")
