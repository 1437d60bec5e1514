"""Writes a policy as one ONNX graph, from raw observations to actions in the environment's own units."""

import contextlib
import io
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.config.schema import Config
from hogwild.envs.arrays import Arrays
from hogwild.envs.spaces import (
    LARGEST_VALUE,
    route_name,
)
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError, require
from hogwild.model import restore_policy
from hogwild.nets.normalizer import Normalizer
from hogwild.storage.checkpoint import Checkpoint, PolicyState
from hogwild.utils import own_torch_settings, write_atomically


def _torch_dtype(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, dtype)).dtype


class Tensors(Arrays):
    minimum: Any = staticmethod(lambda first, second: torch.minimum(first, second.to(first.dtype)))
    maximum: Any = staticmethod(lambda first, second: torch.maximum(first, second.to(first.dtype)))

    def constant(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array)

    def cast(self, values: Tensor, dtype: Any) -> Tensor:
        return values.to(_torch_dtype(dtype))

    def permute(self, values: Tensor, axes: tuple[int, ...]) -> Tensor:
        return values.permute(axes)


TORCH = Tensors()


class Deployed(nn.Module):
    """Agent.act in torch operations, with all memory passed in and out."""

    def __init__(self, saved: PolicyState, config: Config) -> None:
        super().__init__()
        self.policy = policy = restore_policy(saved.spec, config, saved.weights)
        self.normalizer = Normalizer(saved.observations, policy.observations.size, config.env)
        self.memory = dict.fromkeys(("h", "c") if policy.lstm else (), policy.state_size)
        if policy.stack > 1:
            self.memory["frames"] = policy.input_size - policy.observations.size
        self.frame_skip = config.env.frame_skip
        if self.frame_skip > 1:
            self.memory["held"] = 1 + policy.actions.size  # the frames left, and the action

    def examples(self) -> dict[str, Tensor]:
        """Two rows, since the exporter would fix a batch of one."""
        inputs = {
            route_name("observation", part.route): torch.zeros(
                2, *(part.leaf.shape or ()), dtype=_torch_dtype(part.leaf.dtype)
            )
            for part in self.policy.observations.parts
        }
        return inputs | {name: torch.zeros(2, width) for name, width in self.memory.items()}

    def output_names(self) -> list[str]:
        return [
            *(route_name("action", part.route) for part in self.policy.actions.parts),
            *(f"next_{k}" for k in self.memory),
        ]

    def forward(self, arguments: list[Tensor]) -> tuple[Tensor, ...]:
        policy, normalizer, parts = self.policy, self.normalizer, self.policy.observations.parts
        memory = dict(zip(self.memory, arguments[len(parts) :], strict=True))
        before = dict(memory)
        encoded = torch.cat(
            [part.encode(batch, TORCH).double() for batch, part in zip(arguments, parts, strict=False)], 1
        )
        scaled = (encoded - torch.from_numpy(normalizer.mean)) * torch.from_numpy(normalizer.scale)
        inputs = torch.where(encoded.abs() <= LARGEST_VALUE, scaled.float().clamp(-normalizer.clip, normalizer.clip), 0)
        if "frames" in memory:
            inputs = torch.cat([memory["frames"], inputs], 1)
            memory["frames"] = inputs[:, policy.observations.size :]
        features = policy.encoder(inputs)
        if policy.lstm:
            features, memory["c"] = policy.lstm(features, (memory["h"], memory["c"]))
            memory["h"] = features
        actions = policy.actor.greedy(policy.actor(features))
        if "held" in memory:
            held = before["held"]
            memory["held"] = torch.cat([torch.full_like(held[:, :1], self.frame_skip - 1), actions], 1)
            before["held"] = torch.cat([held[:, :1] - 1, held[:, 1:]], 1)
            memory = {name: torch.where(held[:, :1] > 0, before[name], memory[name]) for name in memory}
            actions = memory["held"][:, 1:]
        return *(part.decode(actions, TORCH) for part in policy.actions.parts), *memory.values()


@own_torch_settings()
def export_onnx(model: Checkpoint, path: Path, policy: str | None = None) -> tuple[list[str], list[str]]:
    """Returns the names of the graph's inputs and outputs."""
    require("onnxscript", "export", "ONNX export")
    if policy is None and len(model.policies) == 1:
        (policy,) = model.policies
    if policy not in model.policies:
        raise UsageError(f"Choose a policy with --policy. This model has {', '.join(model.policies)}.")
    module = Deployed(model.policies[policy], model.config).eval()
    examples, outputs = module.examples(), module.output_names()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        batch = {0: torch.export.Dim("batch")}
        program = torch.onnx.export(
            module,
            (list(examples.values()),),
            input_names=list(examples),
            output_names=outputs,
            dynamic_shapes=([batch] * len(examples),),
            verbose=False,
        )
    assert program
    program.model.metadata_props.update(env=model.config.env_id, task=str(TaskId.of(model.config)))
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, program.model_proto.SerializeToString())
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return list(examples), outputs
