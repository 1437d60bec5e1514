"""Runs a policy: forward for acting, and forward and backward for learning."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.model import Policy
from hogwild.shared_optim import flatten_parameters


class Engine:
    """This one calls the torch module, so it runs any network on any device. The kernel's is faster."""

    def __init__(self, policy: Policy, config: Config, device: str) -> None:
        self.policy = policy.to(device)
        self.device = device
        self.parameters = list(policy.parameters())
        self.weights = flatten_parameters(policy)
        self.gradient = torch.zeros_like(self.weights)
        self.rollout_steps = config.collector.num_steps

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array) if self.device == "cpu" else torch.from_numpy(array).to(self.device)

    def span(self, parameter: Tensor) -> slice:
        """Where a parameter lies in the flat weights and gradient."""
        start = parameter.storage_offset() - self.weights.storage_offset()
        return slice(start, start + parameter.numel())

    @torch.no_grad()
    def act(self, inputs: np.ndarray, state: np.ndarray, starts: np.ndarray, step: int | None = None) -> Any:
        """From inputs [B, D], the action head's outputs and the next state. `step` is its place in a rollout."""
        outputs, _, after = self.policy(*map(self.tensor, (inputs, state, starts[None])), with_values=False)
        return outputs.cpu().numpy(), after.cpu().numpy()

    @torch.no_grad()
    def values(self, inputs: np.ndarray, state: np.ndarray) -> np.ndarray:
        starts = np.zeros((1, len(inputs)), bool)
        return self.forward(*map(self.tensor, (inputs[None], state, starts)))[1][0].cpu().numpy()

    def forward(self, inputs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From inputs [T, B, D], the action head's outputs [T, B, P], the values [T, B] and the last state."""
        with self.learning():
            outputs, values, after = self.policy(inputs.flatten(0, 1), state, starts)
        return outputs.unflatten(0, starts.shape), values.view(starts.shape), after

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        """A user's encoder is in training mode only while a gradient is being recorded."""
        encoders = self.policy.own_encoders if torch.is_grad_enabled() else []
        for encoder in encoders:
            encoder.set_learning(True)
        yield
        for encoder in encoders:
            encoder.set_learning(False)

    def backward(self, loss: Tensor) -> Tensor:
        """The flat gradient, on the engine's device."""
        trained = [parameter for parameter in self.parameters if parameter.requires_grad]
        found = iter(torch.autograd.grad(loss, trained, materialize_grads=True))
        gradients = [next(found) if item.requires_grad else torch.zeros_like(item) for item in self.parameters]
        return torch.cat([gradient.reshape(-1) for gradient in gradients], out=self.gradient)
