"""Runs a policy as the torch module that it is, under autograd: any network, on any device."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.model import Policy
from hogwild.shared_optim import flatten_parameters

Array = np.ndarray


class Engine:
    def __init__(self, policy: Policy, config: Config, device: str) -> None:
        self.policy, self.device = policy.to(device), device
        self.parameters = list(policy.parameters())
        self.weights = flatten_parameters(policy)
        self.gradient = torch.zeros_like(self.weights)
        self.module: Callable[..., Any] = torch.compile(policy) if config.training.compile else policy

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def span(self, parameter: Tensor) -> slice:
        """Where a parameter lies in the flat weights and gradient."""
        start = parameter.storage_offset() - self.weights.storage_offset()
        return slice(start, start + parameter.numel())

    def start_tape(self) -> None:
        """Promise that the next `forward` is over exactly the coming steps, with the same weights."""

    @torch.inference_mode()
    def step(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        """The action head's outputs and the next LSTM state."""
        features, next_state = self.policy.step(tensor := self.tensor(inputs), self.tensor(state))
        return self.policy.head(tensor, features).cpu().numpy(), next_state.cpu().numpy()

    def step_aside(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        """A step that is no part of the rollout."""
        return self.step(inputs, state)

    @torch.inference_mode()
    def values(self, inputs: Array, state: Array) -> Array:
        tensor = self.tensor(inputs)
        return self.policy.value(tensor, self.policy.step(tensor, self.tensor(state))[0]).cpu().numpy()

    def forward(self, inputs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        """The head's outputs [T, B, P] and the values [T, B], to build a loss from."""
        with self.learning():
            return self.module(inputs, state, starts)[:2]

    @torch.no_grad()
    def evaluate(self, inputs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        """As `forward`, for a target."""
        return self.policy(inputs, state, starts)[:2]

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        for encoder in self.policy.own_encoders:
            encoder.set_learning(True)
        yield
        for encoder in self.policy.own_encoders:
            encoder.set_learning(False)

    def actor_gradient(
        self, inputs: Array, state: Array, starts: Array, loss_of: Callable[[Tensor], Tensor]
    ) -> tuple[float, Array]:
        """Fills `gradient` with that of a loss of the head's outputs. Returns the loss and the last LSTM state."""
        with self.learning():
            outputs, _, after = self.policy(*map(self.tensor, (inputs, state, starts)))
        Engine.backward(self, loss := loss_of(outputs))  # it ran on the module, whatever the engine
        if (gain := self.policy.actor.gain) is not None:  # any other loss than the reward's moves it far too fast
            self.gradient[self.span(gain)] = 0
        return loss.item(), after.detach().cpu().numpy()

    def backward(self, loss: Tensor) -> Tensor:
        """The flat gradient, on the engine's device."""
        trained = [parameter for parameter in self.parameters if parameter.requires_grad]
        found = iter(torch.autograd.grad(loss, trained, materialize_grads=True))
        gradients = [next(found) if item.requires_grad else torch.zeros_like(item) for item in self.parameters]
        return torch.cat([gradient.reshape(-1) for gradient in gradients], out=self.gradient)
