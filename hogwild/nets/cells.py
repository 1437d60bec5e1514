"""The recurrent cells. Each runs over a whole rollout, and clears its state wherever an episode starts.

A cell takes inputs [T * B, I], a state [2, B, H] and starts [T, B]. It gives outputs [T * B, H] and the last state.
No gradient flows through that state, so a rollout is the longest stretch that is learnt from as one.
"""

import torch
from torch import Tensor, nn

from hogwild.config.groups import NetworkConfig
from hogwild.errors import UsageError


@torch.overrides.wrap_torch_function(lambda *arguments: arguments)
def lstm_steps(gates: Tensor, weight: Tensor, bias: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
    """The recurrent part of an LSTM, which a trace sees as one layer. `gates` hold the inputs' share of the gates."""
    hidden, cell = state
    outputs = []
    for given, keep in zip((gates + bias).unflatten(0, starts.shape), ~starts[..., None], strict=True):
        admit, forget, candidate, show = torch.addmm(given, hidden * keep, weight.T).chunk(4, 1)
        cell = forget.sigmoid() * cell * keep + admit.sigmoid() * candidate.tanh()
        outputs.append(hidden := show.sigmoid() * cell.tanh())
    return torch.cat(outputs), torch.stack([hidden, cell]).detach()


class LSTM(nn.LSTMCell):
    """Torch's fused LSTM would have to be cut at every step where any episode starts. This one masks its state."""

    def forward(self, inputs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        gates = nn.functional.linear(inputs, self.weight_ih, self.bias_ih)
        return lstm_steps(gates, self.weight_hh, self.bias_hh, state, starts)


class Stepped(nn.Module):
    """Runs a cell that takes one step, as `nn.GRUCell` does. One with `has_two_states` is called like `nn.LSTMCell`."""

    def __init__(self, cell: nn.Module) -> None:
        super().__init__()
        self.cell = cell
        self.has_two_states = getattr(cell, "has_two_states", isinstance(cell, nn.LSTMCell))

    def forward(self, inputs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        return _each_step(inputs, state, starts, self)


@torch.overrides.wrap_torch_function(lambda *arguments: arguments[:3])
def _each_step(inputs: Tensor, state: Tensor, starts: Tensor, stepped: Stepped) -> tuple[Tensor, Tensor]:
    """A trace cannot follow a loop over time, so it sees this as one operation."""
    hidden, other = state
    outputs = []
    for features, keep in zip(inputs.unflatten(0, starts.shape), ~starts[..., None], strict=True):
        if stepped.has_two_states:
            hidden, other = stepped.cell(features, (hidden * keep, other * keep))
        else:
            hidden = stepped.cell(features, hidden * keep)
        outputs.append(hidden)
    return torch.cat(outputs), torch.stack([hidden, other]).detach()


def create_cell(inputs: int, config: NetworkConfig) -> nn.Module:
    if config.cell.lower() == "lstm":
        return LSTM(inputs, config.hidden_size)
    make = nn.GRUCell if config.cell.lower() == "gru" else config.code.get("cell")
    if make is None:
        raise UsageError(f"This model has the cell {config.cell}, which is only imported when you pass it as `cell`.")
    return Stepped(make(inputs, config.hidden_size))
