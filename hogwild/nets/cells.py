"""The recurrent cells. Each runs over a whole rollout, and clears its state wherever an episode starts.

A cell takes inputs [T * B, I], a state [2, B, H] and starts [T, B]. It gives outputs [T * B, H] and the last state.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Trace(NamedTuple):
    """What the backward pass needs from the forward one."""

    gates: Tensor  # [T, B, 4H], activated, in torch's order: input, forget, candidate, output
    states: Tensor  # [T + 1, 2, B, H], before any clearing
    keep: Tensor  # [T, B, 1], 0 where an episode starts


def run_forward(gates: Tensor, weight: Tensor, state: Tensor, keep: Tensor) -> Trace:
    """`gates` comes in as the projected inputs plus both biases, and is overwritten."""
    states, transposed = [state], weight.t()
    for step_gates, step_keep in zip(gates, keep, strict=True):
        hidden, cell = states[-1] * step_keep
        input_gate, forget_gate, candidate, output_gate = step_gates.addmm_(hidden, transposed).chunk(4, 1)
        # tanh(x) = 2 * sigmoid(2x) - 1, so one contiguous sigmoid serves all four gates.
        candidate.mul_(2)
        step_gates.sigmoid_()
        candidate.mul_(2).sub_(1)
        cell = (forget_gate * cell).addcmul_(input_gate, candidate)
        states.append(torch.stack([cell.tanh().mul_(output_gate), cell]))
    return Trace(gates, torch.stack(states), keep)


def run_backward(trace: Trace, weight: Tensor, output_gradients: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of the gates before activation, [T, B, 4H], and of the recurrent weight."""
    gates, keep, (hiddens, cells) = trace.gates, trace.keep, trace.states.unbind(1)
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4, 2)
    squashed = cells[1:].tanh()
    # Everything that does not depend on later steps is computed for all steps at once.
    slopes = torch.addcmul(gates, gates, gates, value=-1)
    input_slope, forget_slope, candidate_slope, output_slope = slopes.chunk(4, 2)
    input_slope.mul_(candidate)
    forget_slope.mul_(cells[:-1] * keep)
    torch.addcmul(input_gate, input_gate * candidate, candidate, value=-1, out=candidate_slope)
    output_slope.mul_(squashed)
    hidden_to_cell = torch.addcmul(output_gate, output_gate * squashed, squashed, value=-1).unbind()
    cell_to_cell, keeps, from_outputs = (forget_gate * keep).unbind(), keep.unbind(), output_gradients.unbind()
    by_gate = slopes.unflatten(2, (4, -1)).transpose(1, 2)
    rows, cell_slopes, output_slopes = slopes.unbind(), by_gate[:, :3].unbind(), by_gate[:, 3].unbind()
    hidden_gradient, cell_gradient = from_outputs[-1], torch.zeros_like(cells[0])
    for step in reversed(range(len(gates))):
        cell_gradient.addcmul_(hidden_gradient, hidden_to_cell[step])
        cell_slopes[step].mul_(cell_gradient)
        output_slopes[step].mul_(hidden_gradient)
        if step:
            cell_gradient.mul_(cell_to_cell[step])
            hidden_gradient = torch.addcmul(from_outputs[step - 1], rows[step] @ weight, keeps[step])
    return slopes, slopes.flatten(0, 1).t() @ (hiddens[:-1] * keep).flatten(0, 1)


class _Unroll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, weight: Tensor, state: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
        trace = run_forward(projected.clone(), weight, state, keep)
        last_state = trace.states[-1].clone()
        ctx.save_for_backward(*trace, weight)
        ctx.mark_non_differentiable(last_state)
        return trace.states[1:, 0].clone(), last_state

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        *trace, weight = ctx.saved_tensors
        return *run_backward(Trace(*trace), weight, gradients[0]), None, None


@torch.overrides.wrap_torch_function(lambda *arguments: arguments)
def lstm_steps(gates: Tensor, weight: Tensor, bias: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
    """The recurrent part of an LSTM. A trace sees it as one layer. No gradient flows into the first state."""
    keep = (~starts).unsqueeze(-1).to(gates.dtype)
    outputs, state = _Unroll.apply((gates + bias).unflatten(0, starts.shape), weight, state, keep)
    return outputs.flatten(0, 1), state


class LSTM(nn.LSTMCell):
    """Torch's fused LSTM would have to be cut at every step where any episode starts. This one masks its state."""

    def forward(self, inputs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        gates = nn.functional.linear(inputs, self.weight_ih, self.bias_ih)
        return lstm_steps(gates, self.weight_hh, self.bias_hh, state, starts)
