"""The .dat file: one atomic, versioned format that holds only tensors and plain data."""

import dataclasses
import io
import pickle
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild.config import loading
from hogwild.config.migrations import VERSION, NewerVersion, migrate_model, migrate_settings
from hogwild.config.schema import Config
from hogwild.envs.outliers import NO_OUTLIERS, RETURN, Outliers
from hogwild.envs.spaces import ObservationCodec, PolicySpec, stored
from hogwild.errors import UsageError, one_line
from hogwild.model import outline_policy
from hogwild.nets.normalizer import Moments, return_columns
from hogwild.storage.score import Evaluation
from hogwild.utils import format_bytes, usable_memory, write_atomically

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
    limit_attempts: int = 0
    """How many models have had their limits tested for a solve."""


@dataclass
class Checkpoint:
    config: Config
    policies: dict[str, PolicyState]
    counters: Counters = field(default_factory=Counters)
    evaluation: Evaluation | None = None
    progress: float = 0.0
    spent: float = 0.0
    """The share of the budget."""
    trials: dict[str, dict[str, Any]] = field(default_factory=dict)
    reward_sizes: list[int] = field(default_factory=list)
    outliers: dict[str, Outliers] = field(default_factory=dict)
    """What the run has seen of the return, under RETURN, and of each limit's value."""

    @property
    def return_outliers(self) -> Outliers:
        return self.outliers.get(RETURN, NO_OUTLIERS)

    @property
    def has_range(self) -> bool:
        return all(policy.observations.has_extremes for policy in self.policies.values())

    @property
    def specs(self) -> dict[str, PolicySpec]:
        return {name: policy.spec for name, policy in self.policies.items()}


def _moments_to_data(moments: Moments) -> dict[str, Any]:
    arrays = {name: torch.tensor(getattr(moments, name)) for name in ("mean", "var", "extremes")}
    return {"count": float(moments.count)} | arrays


def _moments_from_data(data: dict[str, Any]) -> Moments:
    return Moments(
        float(data["count"]), *(data[name].double().numpy() for name in ("mean", "var", "extremes") if name in data)
    )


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


def _policy_from_data(data: dict[str, Any]) -> PolicyState:
    spaces = stored.rebuild(data["observation_space"]), stored.rebuild(data["action_space"])
    statistics = _moments_from_data(data["observations"]), _moments_from_data(data["returns"])
    spec = PolicySpec([str(agent) for agent in data["agents"]], *spaces)
    return PolicyState(spec, dict(data["weights"]), *statistics, dict(data["optimizer"]), dict(data["learner"]))


def _arrays(policy: PolicyState) -> Iterator[np.ndarray]:
    yield from (tensor.numpy() for tensor in (*policy.weights.values(), *policy.optimizer.values()))
    yield from (policy.observations.pack(), policy.returns.pack(), *map(np.asarray, policy.learner.values()))


def _require_finite(checkpoint: Checkpoint) -> None:
    if not all(np.isfinite(array).all() for policy in checkpoint.policies.values() for array in _arrays(policy)):
        raise FloatingPointError("the model holds NaN or infinity")


def _check_weights(policy: PolicyState, config: Config) -> None:
    expected = {
        name: (item.shape, item.dtype) for name, item in outline_policy(policy.spec, config).state_dict().items()
    }
    if {name: (tensor.shape, tensor.dtype) for name, tensor in policy.weights.items()} != expected:
        raise ValueError("its weights do not match its settings")
    size = sum(tensor.numel() for tensor in policy.weights.values())
    if any(tensor.shape != (1 if name == "step" else size,) for name, tensor in policy.optimizer.items()):
        raise ValueError("its optimizer state does not match its weights")


def check_consistent(checkpoint: Checkpoint) -> None:
    """The numbers must be finite and fit the network that the settings describe."""
    if not checkpoint.policies:
        raise ValueError("it holds no policy")
    for policy in checkpoint.policies.values():
        if not all(tensor.is_contiguous() for tensor in (*policy.weights.values(), *policy.optimizer.values())):
            raise ValueError("its tensors claim more values than they hold")
        if not checkpoint.config.network.encoder:  # the user's own is checked once they have passed its code
            _check_weights(policy, checkpoint.config)
        measured = ObservationCodec.configured(
            policy.spec.observation_space, checkpoint.config.env, checkpoint.config.facts
        ).measured
        for moments, width in ((policy.observations, measured), (policy.returns, return_columns(checkpoint.config))):
            shapes = moments.mean.shape, moments.var.shape, moments.extremes.shape
            if shapes != ((width,), (width,), (2, width)) or (moments.var < 0).any():
                raise ValueError("its statistics do not match its observations")
    _require_finite(checkpoint)


def to_bytes(checkpoint: Checkpoint) -> bytes:
    _require_finite(checkpoint)
    settings = dataclasses.asdict(checkpoint.config)
    data = {
        "format": FORMAT,
        "version": VERSION,
        "facts": settings.pop("facts"),
        "settings": settings,
        "counters": dataclasses.asdict(checkpoint.counters),
        "progress": checkpoint.progress,
        "spent": checkpoint.spent,
        "trials": checkpoint.trials,
        "reward_sizes": checkpoint.reward_sizes,
        "outliers": {name: list(both) for name, both in checkpoint.outliers.items()},
        "evaluation": checkpoint.evaluation and checkpoint.evaluation.to_data(),
        "policies": {name: _policy_to_data(policy) for name, policy in checkpoint.policies.items()},
    }
    buffer = io.BytesIO()
    torch.save(data, buffer)
    return buffer.getvalue()


def save(checkpoint: Checkpoint, path: Path) -> None:
    write_atomically(path, to_bytes(checkpoint))


def _read(path: Path) -> Any:
    # One open file throughout, since a live run may replace the path at any moment.
    with path.open("rb") as file:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                size = sum(entry.file_size for entry in archive.infolist())
                if size > usable_memory() / 4:
                    raise UsageError(f"{path} unpacks to {format_bytes(size)}, over a quarter of the memory.")
                # torch.load ignores the checksums, and would accept flipped bits as weights.
                if archive.testzip():
                    raise ValueError("a checksum is wrong")
        file.seek(0)
        with warnings.catch_warnings(action="ignore"):
            return torch.load(file, map_location="cpu", weights_only=True)


def read_data(path: Path) -> dict[str, Any]:
    """The file's contents as plain data. Nothing in the file is imported or run."""
    if not path.is_file():
        raise UsageError(f"There is no model file at {path}.")
    try:
        data = _read(path)
    except UsageError:
        raise
    except PermissionError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except pickle.UnpicklingError:
        raise UsageError(f"{path} is not a hogwild model: it holds something other than tensors and data.") from None
    except Exception:
        raise UsageError(f"{path} is truncated, damaged or not a model file.") from None
    if not isinstance(data, dict):
        raise UsageError(f"{path} is not a hogwild model.")
    return data


def _record(kind: Any, data: dict[str, Any]) -> Any:
    for name in data.keys() - {item.name for item in dataclasses.fields(kind)}:
        raise loading.UnknownSetting(f"Unknown field {name!r}.")
    return kind(**data)


def from_data(data: dict[str, Any], path: Path) -> Checkpoint:
    if not isinstance(data.get("format"), str) or data["format"] != FORMAT:
        raise UsageError(f"{path} is not a hogwild model.")
    try:
        version, data = data.get("version"), migrate_model(data, path)
        facts = loading.flatten({"facts": data["facts"]})
        checkpoint = Checkpoint(
            loading.build(migrate_settings(loading.flatten(data["settings"]), version, path), facts),
            {name: _policy_from_data(policy) for name, policy in data["policies"].items()},
            _record(Counters, data["counters"]),
            data["evaluation"] and _record(Evaluation, data["evaluation"]),
            min(max(0.0, float(data["progress"])), 1.0),
            min(max(0.0, float(data["spent"])), 1.0),
            {str(name): dict(state) for name, state in data["trials"].items()},
            [int(count) for count in data["reward_sizes"]],
            {str(name): Outliers(*map(float, both)) for name, both in data["outliers"].items()},
        )
        check_consistent(checkpoint)
    except NewerVersion:
        raise
    except loading.UnknownSetting as error:
        unknown = str(error).partition(" Did you")[0]
        raise NewerVersion(f"{path} was written by a newer hogwild. {unknown} Upgrade hogwild.") from None
    except Exception as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else one_line(error).rstrip(".")
        raise UsageError(f"{path} is damaged: {reason}.") from None
    return checkpoint


def load(path: Path) -> Checkpoint:
    return from_data(read_data(path), path)
