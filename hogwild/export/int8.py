"""Dense weights as bytes: each row is whole numbers from -127 to 127, times a scale of its own."""

import dataclasses

import numpy as np
import torch

from hogwild.export.graph import Step, Vector
from hogwild.export.program import Program
from hogwild.storage.checkpoint import Checkpoint


def _quantise(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scales = np.maximum(np.abs(matrix).max(1, keepdims=True), 1e-30) / 127
    return np.round(matrix / scales).astype(np.int8), scales


def rounded(model: Checkpoint) -> Checkpoint:
    """The model with weights that bytes hold exactly, so that Python plays what the header will."""

    def round_rows(weight: torch.Tensor) -> torch.Tensor:
        is_matrix = weight.dim() == 2 and weight.numel()
        return torch.from_numpy(np.multiply(*_quantise(weight.numpy()))) if is_matrix else weight

    policies = {
        name: dataclasses.replace(policy, weights={key: round_rows(item) for key, item in policy.weights.items()})
        for name, policy in model.policies.items()
    }
    return dataclasses.replace(model, policies=policies, evaluation=None)


def store_as_bytes(program: Program) -> None:
    """Every matrix that loses nothing by it, which leaves out such as those that resize an image."""
    for index, (operation, result, arguments) in enumerate(program.steps):
        if operation == "linear":
            x, weight, *rest, inputs = arguments
            whole, scales = _quantise(matrix := program.constants[weight.name].reshape(-1, inputs))
            if inputs > 1 and np.abs(matrix / scales - whole).max() < 1e-3:
                scale = Vector(f"{weight.name}_scale", len(scales))
                program.constants |= {weight.name: whole.ravel(), scale.name: scales.ravel()}
                program.steps[index] = Step("linear_bytes", result, (x, weight, scale, *rest, inputs))
