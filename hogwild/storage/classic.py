"""Reads the classic two-file format: a bare state_dict, and a pickle of observation statistics."""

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
from hogwild.errors import refusing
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


def given_moments(count: Any, mean: Any, var: Any, **_: Any) -> Moments:
    """From a file of statistics, which has no ranges."""
    mean, var = np.array([mean, var], float).reshape(2, -1)
    if not np.isfinite([count, *mean, *var]).all() or any(var < 0):
        raise ValueError("it needs a finite mean and a variance of 0 or more for each value")
    return Moments(float(count), mean, var, Moments.empty(0, len(mean)).ranges)


def read_statistics(path: Path) -> Moments:
    with refusing(f"{path} is not a classic statistics file"), path.open("rb") as file:
        record = _StatisticsUnpickler(io.BytesIO(file.read(MAX_STATISTICS_BYTES))).load()
        return given_moments(**vars(record))


def is_classic(data: dict[str, Any]) -> bool:
    return "actor_linear.weight" in data and ("fc1.weight" in data or is_convolutional(data))


def is_convolutional(data: dict[str, Any]) -> bool:
    return any(str(key).startswith("conv") for key in data)


def convert(data: dict[str, Any], path: Path, statistics: Path) -> Checkpoint:
    """The classic network is one of ours, so this is only a renaming."""
    observations = read_statistics(statistics)
    with refusing(f"{path} and {statistics} are not a classic MLP model"):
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
        checkpoint = Checkpoint(config, {DEFAULT_POLICY: PolicyState(spec, weights, observations, Moments.empty(1))})
        check_consistent(checkpoint)
    return checkpoint
