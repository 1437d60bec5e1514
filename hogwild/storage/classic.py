"""Reads the classic two-file format: a bare state_dict, and a pickle of observation statistics."""

import dataclasses
import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from hogwild.config import loading
from hogwild.envs.policy_assignment import DEFAULT_POLICY
from hogwild.envs.spaces import PolicySpec
from hogwild.errors import UsageError, one_line
from hogwild.nets.normalizer import Moments
from hogwild.storage.checkpoint import Checkpoint, PolicyState
from hogwild.storage.reading import check_consistent
from hogwild.utils import MIB

MAX_STATISTICS_BYTES = 16 * MIB
LAYERS = {
    "fc1": "encoder.dense.0",
    "fc2": "encoder.dense.2",
    "lstm": "lstm",
    "critic_linear1": "critic.0",
    "critic_linear2": "critic.2",
}


class _Record:
    """Stands in for the script's RunningMeanStd class, which is never imported."""

    count: Any
    mean: Any
    var: Any


def _array_stub(*_: Any) -> np.ndarray:
    return np.empty(0)


def _plain_dtype(name: str, *_: Any) -> np.dtype:
    if name not in ("f4", "f8", "i4", "i8"):
        raise pickle.UnpicklingError(f"it holds an array of {name}")
    return np.dtype(name).newbyteorder("=")


class _StatisticsUnpickler(pickle.Unpickler):
    """Admits one class name and NumPy's array builders, and hands out harmless stand-ins even for those."""

    def find_class(self, module: str, name: str) -> Any:
        match module.replace("numpy.core", "numpy._core"), name:
            case "environment", "RunningMeanStd":
                return _Record
            case ("numpy._core.multiarray", "_reconstruct") | ("numpy", "ndarray"):
                return _array_stub
            case "numpy", "dtype":
                return _plain_dtype
            case "numpy._core.multiarray", "scalar":
                return lambda dtype, content: np.frombuffer(content, dtype)[0]
            case "numpy._core.numeric", "_frombuffer":
                return lambda content, dtype, shape, *_: np.frombuffer(content, dtype).reshape(shape)
            case "_codecs", "encode":  # how protocol 2 spells bytes
                return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it names {module}.{name}, which is not allowed")


def read_statistics(path: Path) -> Moments:
    try:
        with path.open("rb") as file:
            record = _StatisticsUnpickler(io.BytesIO(file.read(MAX_STATISTICS_BYTES))).load()
        return Moments(float(record.count), np.array(record.mean, float).ravel(), np.array(record.var, float).ravel())
    except Exception as error:
        raise UsageError(f"{path} is not a classic statistics file: {one_line(error)}.") from None


def is_classic(data: dict[str, Any]) -> bool:
    return "actor_linear.weight" in data and ("fc1.weight" in data or is_convolutional(data))


def is_convolutional(data: dict[str, Any]) -> bool:
    return any(str(key).startswith("conv") for key in data)


def convert(data: dict[str, Any], path: Path, statistics: Path) -> Checkpoint:
    """The classic network is one of ours, so this is only a renaming."""
    observations = read_statistics(statistics)
    try:
        weights = {}
        for key, tensor in data.items():
            layer, _, kind = key.partition(".")
            if layer == "actor_linear":
                weights[f"actor.linear.{kind}"] = torch.cat([tensor, data[f"actor_linear2.{kind}"]]).detach()
            elif layer != "actor_linear2":
                weights[f"{LAYERS[layer]}.{kind}"] = tensor.detach().contiguous()
        config = loading.build(
            {
                "env.id": statistics.stem.removeprefix("obs_rms_"),
                "env.variance_floor": 1e-4,
                "env.clip_obs": True,
                "env.normalize_reward": False,
                "network.model": "MLP",
                "network.hidden_sizes": [len(data["fc1.weight"]), len(data["fc2.weight"])],
                "network.hidden_size": data["lstm.weight_hh"].shape[1],
                "network.value_sizes": [len(data["critic_linear1.weight"])],
            }
        )
        observation_space = spaces.Box(-np.inf, np.inf, (data["fc1.weight"].shape[1],))
        spec = PolicySpec(["agent_0"], observation_space, spaces.Box(-1, 1, (len(data["actor_linear.weight"]),)))
        observations = dataclasses.replace(observations, ranges=Moments.empty(0, len(observations.mean)).ranges)
        checkpoint = Checkpoint(config, {DEFAULT_POLICY: PolicyState(spec, weights, observations, Moments.empty(1))})
        check_consistent(checkpoint)
    except Exception as error:
        raise UsageError(f"{path} and {statistics} are not a classic MLP model: {one_line(error)}.") from None
    return checkpoint
