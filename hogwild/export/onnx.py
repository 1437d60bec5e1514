"""Writes a policy as one ONNX graph, from raw observations to actions in the environment's own units."""

import contextlib
import io
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.envs.spaces import size_of
from hogwild.envs.spaces.parts import MASK, pick, route_name, shape_of
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError, one_line, require
from hogwild.export.checking import Written, check
from hogwild.export.numpy_runtime import operations, read, run
from hogwild.export.program import Program
from hogwild.export.signals import signal_table
from hogwild.model import own_torch_settings
from hogwild.storage.checkpoint import Checkpoint


def _convolve(x: Tensor, weight: Tensor, bias: Tensor, *sizes: int) -> Tensor:
    channels, height, width, rows, columns, *padding, stride = sizes
    images = x.reshape(-1, channels, height, width)
    filters = weight.reshape(-1, channels, rows, columns)
    return torch.conv2d(images, filters, bias[0], stride, padding).flatten(1)


def _zeros(leaf: Any) -> Tensor:
    """Two rows, since the exporter would fix a batch of one."""
    return torch.from_numpy(np.zeros((2, *leaf.shape), leaf.dtype))


class Deployed(nn.Module):
    """The program in torch operations, with all memory passed in and out."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program
        self.policy = program.policy

    def forward(self, arguments: list[Tensor]) -> tuple[Tensor, ...]:
        program = self.program
        parts = self.policy.observations.parts
        given = {
            part.route: item.reshape(item.shape[0], -1).double() for part, item in zip(parts, arguments, strict=False)
        }
        values = {name: torch.tensor(array)[None] for name, array in program.constants.items()}
        values |= {"observation": torch.cat([given[route] for route in program.inputs], 1)}
        values |= {"mask": given[MASK,].float()} if program.mask else {}
        values |= zip(program.state, arguments[len(parts) :], strict=True)
        run(program.steps, values, operations(torch) | {"convolve": _convolve, "own_encoder": self.policy.encoder})
        spaces = [part.leaf for part in self.policy.actions.parts]
        pieces = zip(read(values, program.action).split(list(map(size_of, spaces)), 1), spaces, strict=True)
        actions = (piece.to(_zeros(leaf).dtype).reshape(-1, *shape_of(leaf)) for piece, leaf in pieces)
        state = (read(values, program.updates[name]) for name in program.state)
        return *actions, *state, read(values, program.status)[:, 0].long()


def _check(program: Program, graph: Any) -> None:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(graph)
    codec = program.policy.observations
    count = len(program.policy.actions.parts)
    state = {name: np.zeros((1, size), np.float32) for name, size, _ in program.state.values()}

    def act(seen: Any) -> tuple[Any, int]:
        inputs = {codec.name(part): np.asarray(pick(seen, part.route), part.leaf.dtype)[None] for part in codec.parts}
        outputs: Any = evaluator.run(None, inputs | state)
        state.update(zip(state, outputs[count:], strict=False))
        return np.concatenate(outputs[:count], None), outputs[-1][0]

    check(program, act)


@own_torch_settings()
def onnx_file(model: Checkpoint, program: Program, path: Path) -> Written:
    require("onnxscript", "export", "ONNX export")
    seen = program.policy.observations
    examples = {seen.name(part): _zeros(part.leaf) for part in seen.parts}
    examples |= {name: torch.zeros(2, size) for name, size, _ in program.state.values()}
    outputs = [route_name("action", part.route) for part in program.policy.actions.parts]
    outputs += [*(f"next_{name}" for name in program.state), "status"]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        try:
            exported: Any = torch.onnx.export(
                Deployed(program).eval(),
                (list(examples.values()),),
                input_names=list(examples),
                output_names=outputs,
                dynamic_shapes=([{0: torch.export.Dim("batch")}] * len(examples),),
            )
        except torch.onnx.OnnxExporterError as error:
            cause = one_line(error.__cause__ or error)
            raise UsageError(f"ONNX cannot hold {model.config.network.encoder or 'this model'}: {cause}") from None
        task = str(TaskId.of(model.config))
        table = json.dumps(signal_table(program))
        exported.model.metadata_props.update(env=model.config.env_id, task=task, signals=table)
        for node in exported.model.graph:
            node.metadata_props.clear()  # stack traces, with the paths of this machine
        _check(program, graph := exported.model_proto)
    return Written(graph.SerializeToString(), f"Inputs: {', '.join(examples)}. Outputs: {', '.join(outputs)}.")
