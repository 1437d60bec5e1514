"""The .dat file: one atomic, versioned format that holds only tensors and plain data."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from hogwild.config.migrations import VERSION
from hogwild.config.schema import Config
from hogwild.envs.spaces import PolicySpec, stored
from hogwild.nets.normalizer import Moments
from hogwild.storage.score import NO_OUTLIERS, RETURN, Evaluation, Outliers
from hogwild.utils import write_atomically

FORMAT = "hogwild"


@dataclass
class PolicyState:
    spec: PolicySpec
    weights: dict[str, Tensor]
    observations: Moments
    returns: Moments
    optimizer: dict[str, Tensor] = field(default_factory=dict)
    learner: dict[str, Any] = field(default_factory=dict)
    """The learner's own state: numbers, or tensors such as a target network."""


@dataclass
class Counters:
    steps: int = 0
    seconds: float = 0.0
    restarts: int = 0
    resumes: int = 0
    nonfinite: dict[str, int] = field(default_factory=dict)
    eval_steps: int = 0
    attempts: int = 0
    """How many snapshots have been tested for a solve."""


@dataclass
class Checkpoint:
    config: Config
    policies: dict[str, PolicyState]
    counters: Counters = field(default_factory=Counters)
    evaluation: Evaluation | None = None
    progress: float = 0.0
    spent: float = 0.0
    """The share of the budget."""
    extensions: dict[str, dict[str, Any]] = field(default_factory=dict)
    reward_sizes: list[int] = field(default_factory=list)
    outliers: dict[str, Outliers] = field(default_factory=dict)
    """What the run has seen of the return, under RETURN, and of each limit's value."""

    @property
    def return_outliers(self) -> Outliers:
        return self.outliers.get(RETURN, NO_OUTLIERS)

    @property
    def specs(self) -> dict[str, PolicySpec]:
        return {name: policy.spec for name, policy in self.policies.items()}


def _fields(record: object, without: str) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name != without}


def storable(value: Any) -> Any:
    """A model file holds only plain data and tensors."""
    if isinstance(value, Moments | Counters):
        value = _fields(value, without="memory")
    if isinstance(value, dict):
        return {storable(key): storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(storable, value))
    if isinstance(value, np.ndarray | np.generic):
        return torch.tensor(value) if value.ndim else value.item()
    if isinstance(value, Tensor):
        return value.detach().cpu()
    if isinstance(value, Space):
        return stored.describe(value)
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    raise TypeError(f"it holds a {type(value).__name__}, which is neither plain data nor a tensor")


def require_finite(checkpoint: Checkpoint) -> None:
    for policy in checkpoint.policies.values():
        statistics = *vars(policy.observations).values(), *vars(policy.returns).values()
        arrays = *policy.weights.values(), *policy.optimizer.values(), *policy.learner.values(), *statistics
        if not all(np.isfinite(np.asarray(array)).all() for array in arrays):
            raise FloatingPointError("the model holds NaN or infinity")


def save(checkpoint: Checkpoint, path: Path) -> None:
    require_finite(checkpoint)
    data: dict[str, Any] = _fields(checkpoint, without="config") | {"format": FORMAT, "version": VERSION}
    data["settings"] = checkpoint.config.as_tree()
    data["facts"] = data["settings"].pop("facts")
    if checkpoint.evaluation:
        data["evaluation"] = _fields(checkpoint.evaluation, without="rewards")
        data["evaluation"]["limits"] = data["evaluation"].pop("requirements")
    data["policies"] = {
        name: vars(policy.spec) | _fields(policy, without="spec") for name, policy in checkpoint.policies.items()
    }
    torch.save(storable(data), content := io.BytesIO())
    write_atomically(path, content.getvalue())
