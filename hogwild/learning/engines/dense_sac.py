"""SAC's gradient for dense networks on the CPU, worked out by hand: autograd costs more than the arithmetic."""

import math

import numpy as np
import torch
from torch import Tensor

from hogwild.learning.engines.dense import DenseEngine
from hogwild.learning.engines.plain import Array
from hogwild.learning.learner import Metrics
from hogwild.learning.losses import explained_variance
from hogwild.learning.off_policy.transitions import Transitions
from hogwild.nets.critics import EPSILON, TwinCritics
from hogwild.nets.squashed import Draw

view = torch.from_numpy


class DenseTwins:
    """`TwinCritics` on views of its weights. NumPy has the faster products, and torch the faster broadcasts."""

    def __init__(self, twins: TwinCritics) -> None:
        self.parameters = list(zip(twins.weights.parameters(), twins.biases.parameters(), strict=True))
        self.layers = [(weight.detach().numpy(), bias.detach()) for weight, bias in self.parameters]

    def forward(self, inputs: Array, actions: Array) -> Array:
        outputs = np.concatenate([inputs, actions], 1)
        self.inputs: list[Array] = []
        self.norms: list[tuple[Tensor, Tensor]] = []
        for weight, bias in self.layers:
            if self.inputs:
                width = outputs.shape[2]
                centred = view(outputs).sub_(view(outputs @ np.full((width, 1), 1 / width, np.float32)))
                scale = view((np.einsum("tnw,tnw->tn", outputs, outputs)[..., None] / width + EPSILON) ** -0.5)
                self.norms.append((centred, scale))
                outputs = centred.mul(scale).relu_().numpy()
            self.inputs.append(outputs)
            outputs = view(outputs @ weight).add_(bias).numpy()
        return outputs[..., 0]

    def _down(self, depth: int, errors: Array) -> Array:
        """From the gradient of one layer's outputs to that of the layer before."""
        weight, (centred, scale) = self.layers[depth][0].swapaxes(1, 2), self.norms[depth - 1]
        gradient = view(errors) * view(weight) if errors.shape[2] == 1 else view(errors @ weight)
        gradient = torch.ops.aten.threshold_backward.default(gradient, centred, 0)
        return torch.ops.aten.native_layer_norm_backward.default(
            gradient, centred, centred.shape[2:], torch.zeros_like(scale), scale, None, None, [True, False, False]
        )[0].numpy()

    def to_weights(self, of_values: Array, gradients: dict[Tensor, Array]) -> None:
        errors = of_values[..., None]
        for depth, (weight, bias) in reversed(list(enumerate(self.parameters))):
            np.matmul(self.inputs[depth].swapaxes(-1, -2), errors, out=gradients[weight])
            torch.sum(view(errors), 1, keepdim=True, out=view(gradients[bias]))
            errors = self._down(depth, errors) if depth else errors

    def to_actions(self, of_values: Array, count: int) -> Array:
        errors = of_values[..., None]
        for depth in range(len(self.layers) - 1, 0, -1):
            errors = self._down(depth, errors)
        return (errors @ self.layers[0][0][:, -count:].swapaxes(1, 2)).sum(0)


class DenseSAC:
    """Fills the engine's gradient with that of `SAC.loss`."""

    def __init__(self, engine: DenseEngine, twins: TwinCritics, targets: TwinCritics, wanted_entropy: float) -> None:
        self.engine, self.critics, self.targets = engine, DenseTwins(twins), DenseTwins(targets)
        self.log_temperature, self.wanted_entropy = twins.log_temperature, wanted_entropy
        self.bounded = engine.policy.actor.has_bounds.numpy()

    def _sample(self, inputs: Array) -> tuple[Array, Array]:
        self.trace = self.engine.encoder.forward(inputs)
        outputs = self.engine.actor.forward(self.trace[-1])[-1]
        self.draw = Draw(outputs, torch.randn(len(inputs), len(self.bounded)).numpy(), self.bounded)
        return self.draw.actions, self.draw.log_probs()

    def __call__(self, batch: Transitions, with_actor: bool) -> Metrics:
        engine, count, temperature = self.engine, len(batch.rewards), math.exp(self.log_temperature.item())
        engine.gradient.zero_()
        actions, log_probs = self._sample(batch.next_inputs)
        soft_values = self.targets.forward(batch.next_inputs, actions).min(0) - temperature * log_probs
        returns = batch.rewards + batch.discounts * soft_values
        errors = (values := self.critics.forward(batch.inputs, batch.actions)) - returns
        self.critics.to_weights(errors / errors.size, engine.gradients)
        loss = 0.5 * float(np.vdot(errors, errors)) / errors.size
        if not with_actor:
            return {"value_loss": loss, "explained_variance": explained_variance(values, returns)}
        actions, log_probs = self._sample(batch.inputs)
        values, entropy = self.critics.forward(batch.inputs, actions), -float(log_probs.mean())
        lower = np.arange(2)[:, None] == values.argmin(0)
        of_actions = self.critics.to_actions(lower / np.float32(-count), len(self.bounded))
        squashed = actions * self.bounded
        of_means = of_actions * (1 - squashed * squashed) + 2 * temperature / count * squashed
        of_outputs = np.concatenate(
            [of_means, (of_means * self.draw.offsets - temperature / count) * self.draw.unclipped], 1
        )
        of_features = engine.actor.backward(self.trace[-1:], of_outputs, to_inputs=True)
        engine.encoder.backward(self.trace, of_features, to_inputs=False)
        engine.gradients[self.log_temperature][:] = entropy - self.wanted_entropy
        return {
            "value_loss": loss,
            "policy_loss": -float(values.min(0).mean()) - temperature * entropy,
            "policy_entropy": entropy,
            "temperature": temperature,
        }
