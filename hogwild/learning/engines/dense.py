"""Runs dense networks in NumPy on the CPU, where they are so small that torch's cost per call is most of the time."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.config.schema import Config
from hogwild.learning.engines.plain import Array, Engine
from hogwild.model import Policy
from hogwild.nets import lstm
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
    """NumPy views of the flat weights and gradient. Only the loss goes through autograd."""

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
        self.critic_encoder = policy.critic_encoder and _Stack(policy.critic_encoder, self.gradients, activation, False)
        self.log_std = None if policy.actor.log_std is None else policy.actor.log_std.detach().numpy()
        self.cell = policy.lstm
        if self.cell:
            self.cell_weights = [parameter.detach().numpy().T for parameter in self.cell.parameters()]
            self.gate_scale = np.repeat(np.array([1, 1, 2, 1], np.float32), policy.state_size)
            self.gate_shift = self.gate_scale - 1
        self.tape: list[list[Array]] | None = None

    def start_tape(self) -> None:
        self.tape = []

    def _project(self, features: Array) -> Array:
        input_weight, _, input_bias, hidden_bias = self.cell_weights
        gates = features @ input_weight
        gates += input_bias + hidden_bias
        return gates

    def _advance(self, inputs: Array, state: Array) -> tuple[list[Array], Array, Array]:
        """One step: everything worth taping, the heads' features, and the next state."""
        trace = self.encoder.forward(inputs)
        if not self.cell:
            return trace, trace[-1], state
        gates = self._project(trace[-1])
        gates += state[0] @ self.cell_weights[1]
        gates *= self.gate_scale
        torch.from_numpy(gates).sigmoid_()
        gates *= self.gate_scale
        gates -= self.gate_shift
        input_gate, forget_gate, candidate, output_gate = gates.reshape(len(gates), 4, -1).swapaxes(0, 1)
        hidden, cell = next_state = np.empty_like(state)
        np.add(forget_gate * state[1], input_gate * candidate, out=cell)
        np.multiply(np.tanh(cell), output_gate, out=hidden)
        return [*trace, gates, next_state], hidden, next_state

    def _head(self, inputs: Array, features: Array) -> Array:
        outputs = self.actor.forward(features)[-1]
        if (legal := self.policy.masks(inputs)) is not None:
            outputs[:, -legal.shape[1] :][~legal] = IMPOSSIBLE
        if self.log_std is None:
            return outputs
        count = len(self.log_std)
        if self.policy.actor.gain is not None:
            origin, log_gain = self.policy.actor.origin.numpy(), self.policy.actor.log_gain().detach().numpy()
            mean = origin + np.exp(log_gain) * (outputs[:, :count] - origin)
            return np.concatenate(
                [mean, (self.log_std + log_gain)[None].repeat(len(outputs), 0), outputs[:, count:]], 1
            )
        return np.concatenate([outputs[:, :count], self.log_std[None].repeat(len(outputs), 0), outputs[:, count:]], 1)

    def _criticise(self, inputs: Array, features: Array) -> tuple[list[Array], list[Array]]:
        own = self.critic_encoder.forward(inputs) if self.critic_encoder else []
        if own:
            features = np.concatenate([own[-1], features], 1) if self.cell else own[-1]
        return own, self.critic.forward(features)

    def step(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        record, features, state = self._advance(inputs, state)
        if self.tape is not None:
            self.tape.append(record)
        return self._head(inputs, features), state

    def step_aside(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        _, features, state = self._advance(inputs, state)
        return self._head(inputs, features), state

    def values(self, inputs: Array, state: Array) -> Array:
        if self.policy.twins:
            return super().values(inputs, state)
        return self._criticise(inputs, self._advance(inputs, state)[1])[1][-1][:, 0]

    def forward(self, inputs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        rows, taped = inputs.numpy().reshape(starts.numel(), -1), list(zip(*self.tape or [], strict=True))
        self.tape = None
        depth = len(self.encoder.layers) + 1
        self.encoded = [rows, *map(np.concatenate, taped[1:depth])] if taped else self.encoder.forward(rows)
        self.features = self.encoded[-1]
        if self.cell:
            keep = (~starts).unsqueeze(-1).float()
            if taped:
                gates, states = np.array(taped[-2]), np.array([state.numpy(), *taped[-1]])
                self.trace = lstm.Trace(torch.from_numpy(gates), torch.from_numpy(states), keep)
            else:
                projected = torch.from_numpy(self._project(self.features)).unflatten(0, starts.shape)
                self.trace = lstm.run_forward(projected, self.cell.weight_hh.detach(), state, keep)
            self.features = self.trace.states[1:, 0].numpy().reshape(len(rows), -1)
        self.critic_traces = self._criticise(rows, self.features)
        self.ends = (
            torch.from_numpy(self._head(rows, self.features).reshape(*starts.shape, -1)).requires_grad_(),
            torch.from_numpy(self.critic_traces[1][-1].reshape(starts.shape)).requires_grad_(),
        )
        return self.ends

    def evaluate(self, inputs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        outputs, values = self.forward(inputs, state, starts)
        return outputs.detach(), values.detach()

    def backward(self, loss: Tensor) -> Tensor:
        count = len(self.features)
        of_outputs, of_values = (end.numpy().reshape(count, -1) for end in torch.autograd.grad(loss, self.ends))
        if (log_std := self.policy.actor.log_std) is not None:
            means, spreads, logits = np.split(of_outputs, [len(log_std), 2 * len(log_std)], axis=1)
            spreads.sum(0, out=self.gradients[log_std])
            if (head := self.policy.actor).gain is not None:
                log_gain, offsets = (
                    head.log_gain(),
                    self.ends[0].detach().flatten(0, 1)[:, : len(log_std)] - head.origin,
                )
                of_log_gain = torch.from_numpy((means * offsets.numpy() + spreads).sum(0))
                self.gradients[head.gain][:] = torch.autograd.grad(log_gain, head.gain, of_log_gain)[0].numpy()
                means = means * log_gain.detach().exp().numpy()
            of_outputs = np.concatenate([means, logits], 1)
        of_features = self.actor.backward([self.features], of_outputs, to_inputs=True)
        own, critic = self.critic_traces
        from_critic = self.critic.backward(critic, of_values, to_inputs=True)
        if self.critic_encoder:
            self.critic_encoder.backward(own, from_critic[:, : own[-1].shape[1]], to_inputs=False)
        if self.cell or not self.critic_encoder:
            of_features += from_critic[:, -of_features.shape[1] :]
        if self.cell:
            of_hiddens = torch.from_numpy(of_features).unflatten(0, self.trace.keep.shape[:2])
            slopes, of_weight = lstm.run_backward(self.trace, self.cell.weight_hh.detach(), of_hiddens)
            of_gates = slopes.numpy().reshape(count, -1)
            np.matmul(of_gates.T, self.encoded[-1], out=self.gradients[self.cell.weight_ih])
            self.gradients[self.cell.weight_hh][:] = of_weight.numpy()
            self.gradients[self.cell.bias_ih][:] = self.gradients[self.cell.bias_hh][:] = of_gates.sum(0)
            of_features = of_gates @ self.cell_weights[0].T
        self.encoder.backward(self.encoded, of_features, to_inputs=False)
        return self.gradient
