"""Opens a .dat file: migrates it, and checks that it is whole. Nothing in the file is imported or run."""

import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hogwild.config import loading
from hogwild.config.migrations import check_version, migrate_model, migrate_settings
from hogwild.config.schema import Config
from hogwild.envs.spaces import ObservationCodec, PolicySpec, stored
from hogwild.errors import UsageError, refusing, within
from hogwild.machine import usable_memory
from hogwild.model import outline_policy
from hogwild.nets.normalizer import Moments
from hogwild.storage.checkpoint import FORMAT, Checkpoint, Counters, PolicyState, require_finite
from hogwild.storage.score import Evaluation, Outliers
from hogwild.utils import format_bytes


def _moments_from_data(data: dict[str, Any], ranged_size: int = 0) -> Moments:
    """Format 4 has only the `extremes` of its measurements, and takes any other value to be in range."""
    count, (mean, var) = float(data["count"]), (data[name].double().numpy() for name in ("mean", "var"))
    if "ranges" in data:
        return Moments(count, mean, var, data["ranges"].double().numpy(), float(data["ranged"]))
    ranges, extremes = Moments.empty(0, ranged_size).ranges, np.asarray(data.get("extremes", [[1], [0]]))
    if known := bool((extremes[0] <= extremes[1]).all()):
        measured = extremes[:, None, :ranged_size]
        ranges[:, :2] = [[[0]], [[-1]]]
        ranges[0, :2, : measured.shape[2]], ranges[1, :2, : measured.shape[2]] = measured[0], -measured[1]
    return Moments(count, mean, var, ranges, count * known)


def _policy_from_data(data: dict[str, Any], config: Config) -> PolicyState:
    spaces = stored.rebuild(data["observation_space"]), stored.rebuild(data["action_space"])
    ranged_size = ObservationCodec(spaces[0], config).vector_size
    statistics = _moments_from_data(data["observations"], ranged_size), _moments_from_data(data["returns"])
    spec = PolicySpec([str(agent) for agent in data["agents"]], *spaces)
    return PolicyState(spec, dict(data["weights"]), *statistics, dict(data["optimizer"]), dict(data["learner"]))


def _check_weights(policy: PolicyState, config: Config) -> None:
    both = outline_policy(policy.spec, config).state_dict(), policy.weights
    expected, found = ({name: (item.shape, item.dtype) for name, item in own.items()} for own in both)
    if found != expected:
        raise ValueError("its weights do not match its settings")
    size = sum(tensor.numel() for tensor in policy.weights.values())
    if any(tensor.shape != (1 if name == "step" else size,) for name, tensor in policy.optimizer.items()):
        raise ValueError("its optimizer state does not match its weights")


def check_consistent(checkpoint: Checkpoint) -> None:
    """The numbers must be finite and fit the network that the settings describe."""
    config = checkpoint.config
    if not checkpoint.policies:
        raise ValueError("it holds no policy")
    for policy in checkpoint.policies.values():
        if not all(tensor.is_contiguous() for tensor in (*policy.weights.values(), *policy.optimizer.values())):
            raise ValueError("its tensors claim more values than they hold")
        if not config.network.own_code:  # the user's own is checked once they have passed its code
            _check_weights(policy, config)
        codec = ObservationCodec(policy.spec.observation_space, config)
        widths = (codec.measured, codec.vector_size), (3 if config.centres_rewards else 1, 0)
        for moments, (width, ranged) in zip((policy.observations, policy.returns), widths, strict=True):
            shapes = moments.mean.shape, moments.var.shape, moments.ranges.shape
            if shapes != ((width,), (width,), (2, 3, ranged)) or (moments.var < 0).any():
                raise ValueError("its statistics do not match its observations")
    require_finite(checkpoint)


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


def from_data(data: dict[str, Any], path: Path) -> Checkpoint:
    if not isinstance(data.get("format"), str) or data["format"] != FORMAT:
        raise UsageError(f"{path} is not a hogwild model.")
    check_version(version := data.get("version", 0), path)
    with refusing(f"{path} is damaged"), within(path):
        data = migrate_model(data)
        settings = migrate_settings(loading.flatten(data["settings"] | {"facts": data["facts"]}, strict=False), version)
        score = dict(data["evaluation"] or {})
        config = loading.build(settings)
        score.pop("finite_mean", None)  # which is no longer used
        requirements = score.pop("limits", {})
        checkpoint = Checkpoint(
            config,
            {name: _policy_from_data(policy, config) for name, policy in data["policies"].items()},
            Counters(**data["counters"]),
            Evaluation(**score, requirements=requirements) if score else None,
            min(max(0.0, float(data["progress"])), 1.0),
            min(max(0.0, float(data["spent"])), 1.0),
            {str(name): dict(state) for name, state in data["extensions"].items()},
            [int(count) for count in data["reward_sizes"]],
            {str(name): Outliers(*map(float, both)) for name, both in data["outliers"].items()},
        )
        check_consistent(checkpoint)
    return checkpoint


def load(path: Path) -> Checkpoint:
    return from_data(read_data(path), path)


def load_if_sound(path: Path, raised: Any = ()) -> Checkpoint | None:
    try:
        return load(path)
    except raised:
        raise
    except UsageError:
        return None
