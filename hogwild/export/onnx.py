"""Writes a policy as one ONNX graph, from raw observations to actions in the environment's own units."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hogwild.config.schema import Config
from hogwild.envs.spaces import (
    LARGEST_VALUE,
    pick,
    route_name,
    shape_of,
)
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError, one_line, require
from hogwild.export.checking import Exported, check, write
from hogwild.export.program import Block, Program, Vector, choose_policy
from hogwild.model import own_torch_settings
from hogwild.storage.checkpoint import Checkpoint, PolicyState


def _torch_dtype(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, dtype)).dtype


def _convolve(x: Tensor, weight: Tensor, bias: Tensor, *sizes: int) -> Tensor:
    channels, height, width, kernel_rows, row_padding, kernel, padding, stride = sizes
    images, filters = x.reshape(-1, channels, height, width), weight.reshape(-1, channels, kernel_rows, kernel)
    return functional.conv2d(images, filters, bias[0], stride, (row_padding, padding)).flatten(1)


def _linear(x: Tensor, weight: Tensor, bias: Tensor, inputs: int) -> Tensor:
    rows = x.float().unflatten(1, (-1, inputs))
    return functional.linear(rows, weight.reshape(-1, inputs).float(), bias[0].float()).flatten(1)


def _standardise(x: Tensor, mean: Tensor, scale: Tensor, limit: Tensor) -> Tensor:
    scaled = ((x.double() - mean) * scale).float()
    return torch.where(x.abs() <= LARGEST_VALUE, scaled.maximum(-limit.float()).minimum(limit.float()), 0)


def _squash(x: Tensor, limit: Tensor) -> Tensor:
    near = x.maximum(-limit).minimum(limit)
    return near + x.sign() * (1 + (x - near).abs()).log()


def _join(*parts: Tensor) -> Tensor:
    return torch.cat([part.float().expand(parts[-1].shape[0], -1) for part in parts], 1)


# The program's operations, on [batch, size]. Constants are [1, size].
OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "add": lambda x, y: x + y.to(x.dtype),
    "multiply": lambda x, y: x * y.to(x.dtype),
    "equal": lambda x, y: (x == y).float(),
    "scale": lambda x, factor, shift: x.double() * factor + shift,
    "clip": lambda x, low, high: x.maximum(low).minimum(high),
    "select": lambda x, other, chosen: torch.where(chosen > 0, x, other.to(x.dtype)),
    "standardise": _standardise,
    "squash": lambda x, limit: _squash(x, limit.float()),
    "status": lambda x, low, high: torch.where(x.abs() <= LARGEST_VALUE, ((x < low) | (x > high)).float(), 2.0),
    "largest": lambda x: x.amax(1, keepdim=True),
    "round": torch.round,
    "relu": torch.relu,
    "leaky_relu": lambda x, slope: x.maximum(x * slope.float()),
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "elu": functional.elu,
    "silu": functional.silu,
    "layer_norm": lambda x: functional.layer_norm(x, x.shape[1:]),
    "linear": _linear,
    "convolve": _convolve,
    "transpose": lambda x, columns: x.unflatten(1, (-1, columns)).transpose(1, 2).flatten(1),
    "take": lambda x, places: x.gather(1, places.long().expand(x.shape[0], -1)),
    "argmax": lambda x: x.argmax(1, keepdim=True).float(),
    "join": _join,
}


class Deployed(nn.Module):
    """Agent.act in torch operations, with all memory passed in and out."""

    def __init__(self, saved: PolicyState, config: Config) -> None:
        super().__init__()
        self.program = program = Program(saved, config)
        self.policy, self.memory = program.policy, program.state
        self.normalizer, self.frame_skip = program.normalizer, config.env.frame_skip

    def examples(self) -> dict[str, Tensor]:
        """Two rows, since the exporter would fix a batch of one."""
        inputs = {
            self.policy.observations.name(part): torch.zeros(
                2, *(part.leaf.shape or ()), dtype=_torch_dtype(part.leaf.dtype)
            )
            for part in self.policy.observations.parts
        }
        return inputs | {name: torch.zeros(2, width) for name, width in self.memory.items()}

    def output_names(self) -> list[str]:
        return [
            *(route_name("action", part.route) for part in self.policy.actions.parts),
            *(f"next_{k}" for k in self.memory),
            "status",
        ]

    def forward(self, arguments: list[Tensor]) -> tuple[Tensor, ...]:
        program, operations = self.program, OPERATIONS | {"own_encoder": self.policy.encoder}
        values = {name: torch.tensor(array)[None] for name, array in program.constants.items()}
        for vector, given in zip(program.inputs.values(), arguments, strict=False):
            values[vector.name] = given.reshape(-1, vector.size).double()
        values |= zip(self.memory, arguments[len(program.inputs) :], strict=True)

        def read(item: Any) -> Any:
            return values[item.name][:, item.start : item.start + item.size] if isinstance(item, Vector) else item

        def run(block: Block) -> dict[str, Tensor]:
            for operation, result, inputs in block.steps:
                values[result.name] = operations[operation](*map(read, inputs))
            return {name: read(block.updates[name]) if name in block.updates else values[name] for name in self.memory}

        _, held, state = map(run, program.blocks[:3])
        if program.holding:
            state = {name: torch.where(read(program.holding) > 0, held[name], state[name]) for name in state}
        values |= state
        run(program.finish)
        actions = (
            read(vector).to(_torch_dtype(part.leaf.dtype)).reshape(-1, *shape_of(part.leaf))
            for vector, part in zip(program.actions, self.policy.actions.parts, strict=True)
        )
        return *actions, *state.values(), read(program.status)[:, 0].long()


def _player(graph: Any, module: Deployed) -> Exported:
    from onnx.reference import ReferenceEvaluator

    evaluator, parts = ReferenceEvaluator(graph), module.policy.observations.parts
    state = {name: np.zeros((1, size), np.float32) for name, size in module.memory.items()}

    def act(observation: Any) -> tuple[list[Any], int]:
        inputs = {
            module.policy.observations.name(part): np.asarray(pick(observation, part.route), part.leaf.dtype)[None]
            for part in parts
        }
        *outputs, status = cast(list[Any], evaluator.run(None, inputs | state))
        state.update(zip(state, outputs[len(outputs) - len(state) :], strict=True))
        return outputs[: len(outputs) - len(state)], int(status[0])

    return act


@own_torch_settings()
def export_onnx(model: Checkpoint, path: Path, policy: str | None = None) -> tuple[list[str], list[str]]:
    """Returns the names of the graph's inputs and outputs."""
    require("onnxscript", "export", "ONNX export")
    module = Deployed(choose_policy(model, policy), model.config).eval()
    examples, outputs = module.examples(), module.output_names()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        batch = {0: torch.export.Dim("batch")}
        try:
            program = torch.onnx.export(
                module,
                (list(examples.values()),),
                input_names=list(examples),
                output_names=outputs,
                dynamic_shapes=([batch] * len(examples),),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise UsageError(
                f"ONNX cannot hold {model.config.network.encoder or 'this model'}: {one_line(error.__cause__ or error)}"
            ) from None
        assert program
        program.model.metadata_props.update(env=model.config.env_id, task=str(TaskId.of(model.config)))
        program.model.metadata_props.update(signals=json.dumps(module.program.signal_table))
        for node in program.model.graph:
            node.metadata_props.clear()  # stack traces, with the paths of this machine
        check(model, policy, _player(program.model_proto, module))
    write(path, program.model_proto.SerializeToString())
    return list(examples), outputs
