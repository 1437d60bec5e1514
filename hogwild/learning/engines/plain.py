"""Runs a policy as the torch module that it is, under autograd: any network, on any device."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.model import Policy
from hogwild.nets.distributions import IMPOSSIBLE
from hogwild.shared_optim import flatten_parameters

Array = np.ndarray


# By how much a shortcut may differ from `Policy.forward`, as a share of the largest number that it gives.
TOLERANCE = 2e-3


class Engine:
    """`Policy.forward` is the policy. Whatever is faster is used only if `verify` has found that it gives the same."""

    is_shortcut = False
    """Whether it is so much faster that its loss is worth a warning."""

    def __init__(self, policy: Policy, config: Config, device: str) -> None:
        self.policy, self.device = policy.to(device), device
        self.parameters = list(policy.parameters())
        self.weights = flatten_parameters(policy)
        self.gradient = torch.zeros_like(self.weights)
        self.module: Callable[..., Any] = torch.compile(policy) if config.training.compile else policy
        self.fast = True

    @torch.no_grad()
    def verify(self) -> None:
        """Compares two steps on made-up inputs."""
        if self.weights.is_meta or not self.fast:
            return
        policy, random = self.policy, np.random.default_rng(0)
        inputs = random.standard_normal((2, 2, policy.input_size), np.float32)
        state = random.uniform(-0.5, 0.5, (2, 2, policy.state_size)).astype(np.float32)
        with torch.random.fork_rng(devices=[]):
            written = policy(*map(self.tensor, (inputs, state, np.zeros((2, 2), bool))))
            _, state = self.step_aside(inputs[0], state)
            (outputs, last_state), values = self.step_aside(inputs[1], state), self.values(inputs[1], state)
        for ours, tensor in zip((outputs, values, last_state), (written[0][1], written[1][1], written[2]), strict=True):
            theirs = tensor.cpu().numpy()
            largest = np.abs(theirs[theirs > IMPOSSIBLE / 2]).max(initial=1e-3)
            self.fast &= np.allclose(ours, theirs, rtol=0, atol=TOLERANCE * largest, equal_nan=True)

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def span(self, parameter: Tensor) -> slice:
        """Where a parameter lies in the flat weights and gradient."""
        start = parameter.storage_offset() - self.weights.storage_offset()
        return slice(start, start + parameter.numel())

    def start_tape(self) -> None:
        """Promise that the next gradient is over exactly the coming steps, with the same weights."""

    def step(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        """A step of the rollout: the action head's outputs and the next LSTM state."""
        return self.step_aside(inputs, state)

    def step_aside(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        """A step that is no part of the rollout."""
        return self._fast_step(inputs, state) if self.fast else self._as_written(inputs, state)[::2]

    def values(self, inputs: Array, state: Array) -> Array:
        return self._fast_values(inputs, state) if self.fast else self._as_written(inputs, state)[1]

    @torch.inference_mode()
    def _as_written(self, inputs: Array, state: Array) -> tuple[Array, Array, Array]:
        outputs, values, after = self.policy(*map(self.tensor, (inputs[None], state, np.zeros((1, len(inputs)), bool))))
        return outputs[0].cpu().numpy(), values[0].cpu().numpy(), after.cpu().numpy()

    @torch.inference_mode()
    def _fast_step(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        """This one leaves the critic out."""
        features, next_state = self.policy.step(tensor := self.tensor(inputs), self.tensor(state))
        return self.policy.head(tensor, features).cpu().numpy(), next_state.cpu().numpy()

    @torch.inference_mode()
    def _fast_values(self, inputs: Array, state: Array) -> Array:
        tensor = self.tensor(inputs)
        return self.policy.value(tensor, self.policy.step(tensor, self.tensor(state))[0]).cpu().numpy()

    def forward(self, inputs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        """The head's outputs [T, B, P] and the values [T, B], to build a loss from."""
        with self.learning():
            return self.module(inputs, state, starts)[:2]

    @torch.no_grad()
    def evaluate(self, inputs: Array) -> tuple[Tensor, Tensor]:
        """For a target, without a memory: the head's outputs [B, P] and the values [B]."""
        outputs, values, _ = self.policy(*self.without_memory(inputs))
        return outputs[0], values[0]

    def without_memory(self, inputs: Array) -> tuple[Tensor, Tensor, Tensor]:
        """The arguments of `forward` for single steps."""
        tensor = self.tensor(inputs)
        return tensor[None], tensor.new_zeros(2, len(inputs), 0), tensor.new_zeros(1, len(inputs), dtype=torch.bool)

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
        self.backward(loss := loss_of(outputs))
        if (gain := self.policy.actor.gain) is not None:  # any other loss than the reward's moves it far too fast
            self.gradient[self.span(gain)] = 0
        return loss.item(), after.detach().cpu().numpy()

    def backward(self, loss: Tensor) -> Tensor:
        """The flat gradient, on the engine's device."""
        trained = [parameter for parameter in self.parameters if parameter.requires_grad]
        found = iter(torch.autograd.grad(loss, trained, materialize_grads=True))
        gradients = [next(found) if item.requires_grad else torch.zeros_like(item) for item in self.parameters]
        return torch.cat([gradient.reshape(-1) for gradient in gradients], out=self.gradient)
