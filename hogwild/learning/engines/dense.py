"""Runs SAC's and DQN's dense networks in NumPy. They are so small that torch's cost per call is most of the time."""

from collections.abc import Callable

import numpy as np
from torch import Tensor, nn

from hogwild.config.schema import Config
from hogwild.learning.engines.plain import Array, Engine
from hogwild.model import Policy
from hogwild.nets.distributions import IMPOSSIBLE
from hogwild.nets.encoders import LEAKY_SLOPE


def _leaky_slope(outputs: Array) -> Array:
    return np.maximum(outputs > 0, np.float32(LEAKY_SLOPE))


# Each activation in place, and its slope as a function of its output.
ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "leaky_relu": (lambda x: np.maximum(x, LEAKY_SLOPE * x, out=x), _leaky_slope),
    "relu": (lambda x: np.maximum(x, 0, out=x), lambda y: y > 0),
    "tanh": (lambda x: np.tanh(x, out=x), lambda y: 1 - y * y),
}


class _Stack:
    """Linear layers with an activation after each, or after all but the last."""

    def __init__(self, module: nn.Module, gradients: dict[Tensor, Array], activation: str, linear_end: bool) -> None:
        linears = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
        self.layers = [(layer.weight.detach().numpy().T, layer.bias.detach().numpy()) for layer in linears]
        self.gradients = [(gradients[layer.weight], gradients[layer.bias]) for layer in linears]
        self.activate, self.slope = ACTIVATIONS[activation]
        self.activated = len(linears) - linear_end

    def forward(self, inputs: Array) -> list[Array]:
        """The inputs, and each layer's outputs."""
        trace = [inputs]
        for depth, (weight, bias) in enumerate(self.layers):
            outputs = trace[-1] @ weight
            outputs += bias
            trace.append(self.activate(outputs) if depth < self.activated else outputs)
        return trace

    def backward(self, trace: list[Array], gradient: Array, to_inputs: bool) -> Array:
        for depth in reversed(range(len(self.layers))):
            if depth < self.activated:
                gradient = gradient * self.slope(trace[depth + 1])
            np.matmul(gradient.T, trace[depth], out=self.gradients[depth][0])
            gradient.sum(0, out=self.gradients[depth][1])
            if depth or to_inputs:
                gradient = np.dot(gradient, self.layers[depth][0].T)
        return gradient


class DenseEngine(Engine):
    """NumPy views of the flat weights and gradient, for a network without a memory."""

    is_shortcut = True

    def __init__(self, policy: Policy, config: Config, device: str) -> None:
        super().__init__(policy, config, device)
        pieces = self.gradient.split([parameter.numel() for parameter in self.parameters])
        self.gradients: dict[Tensor, Array] = {
            parameter: piece.view_as(parameter).numpy()
            for parameter, piece in zip(self.parameters, pieces, strict=True)
        }
        activation = config.network.activation
        self.encoder = _Stack(policy.encoder, self.gradients, activation, linear_end=False)
        self.actor = _Stack(policy.actor, self.gradients, activation, linear_end=True)
        self.critic = _Stack(policy.critic, self.gradients, activation, linear_end=True)

    def _head(self, inputs: Array, features: Array) -> Array:
        outputs = self.actor.forward(features)[-1]
        if (legal := self.policy.masks(inputs)) is not None:
            outputs[:, -legal.shape[1] :][~legal] = IMPOSSIBLE
        return outputs

    def _fast_step(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        return self._head(inputs, self.encoder.forward(inputs)[-1]), state

    def evaluate(self, inputs: Array) -> tuple[Tensor, Tensor]:
        """Keeps the activations for `fill_gradient`."""
        if not self.fast:
            return super().evaluate(inputs)
        self.encoded = self.encoder.forward(inputs)
        self.criticised = self.critic.forward(self.encoded[-1])
        return self.tensor(self._head(inputs, self.encoded[-1])), self.tensor(self.criticised[-1][:, 0])

    def fill_gradient(self, of_outputs: Array, of_values: Array) -> None:
        """Given a loss's slopes for what `evaluate` last gave."""
        of_features = self.actor.backward(self.encoded[-1:], of_outputs, to_inputs=True)
        of_features += self.critic.backward(self.criticised, of_values[:, None], to_inputs=True)
        self.encoder.backward(self.encoded, of_features, to_inputs=False)
