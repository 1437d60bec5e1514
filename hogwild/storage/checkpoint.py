"""The .dat file: one atomic, versioned format that holds only tensors and plain data."""

import dataclasses
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild.config import loading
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


def _moments_to_data(moments: Moments) -> dict[str, Any]:
    arrays = {name: torch.tensor(getattr(moments, name)) for name in ("mean", "var", "ranges")}
    return {"count": float(moments.count), "ranged": float(moments.ranged)} | arrays


def _policy_to_data(policy: PolicyState) -> dict[str, Any]:
    return {
        "agents": policy.spec.agents,
        "observation_space": stored.describe(policy.spec.observation_space),
        "action_space": stored.describe(policy.spec.action_space),
        "weights": policy.weights,
        "observations": _moments_to_data(policy.observations),
        "returns": _moments_to_data(policy.returns),
        "optimizer": policy.optimizer,
        "learner": policy.learner,
    }


def require_finite(checkpoint: Checkpoint) -> None:
    for policy in checkpoint.policies.values():
        statistics = [np.frombuffer(moments.pack()) for moments in (policy.observations, policy.returns)]
        arrays = *policy.weights.values(), *policy.optimizer.values(), *policy.learner.values(), *statistics
        if not all(np.isfinite(np.asarray(array)).all() for array in arrays):
            raise FloatingPointError("the model holds NaN or infinity")


def to_bytes(checkpoint: Checkpoint) -> bytes:
    require_finite(checkpoint)
    settings = loading.as_tree(checkpoint.config)
    score = checkpoint.evaluation and dataclasses.asdict(dataclasses.replace(checkpoint.evaluation, rewards={}))
    if score:
        score["limits"] = score.pop("requirements")
        del score["rewards"]
    data = {
        "format": FORMAT,
        "version": VERSION,
        "facts": settings.pop("facts"),
        "settings": settings,
        "counters": dataclasses.asdict(checkpoint.counters),
        "progress": checkpoint.progress,
        "spent": checkpoint.spent,
        "extensions": checkpoint.extensions,
        "reward_sizes": checkpoint.reward_sizes,
        "outliers": {name: list(both) for name, both in checkpoint.outliers.items()},
        "evaluation": score,
        "policies": {name: _policy_to_data(policy) for name, policy in checkpoint.policies.items()},
    }
    buffer = io.BytesIO()
    torch.save(data, buffer)
    return buffer.getvalue()


def save(checkpoint: Checkpoint, path: Path) -> None:
    write_atomically(path, to_bytes(checkpoint))
