"""A policy's first weights."""

import math
from typing import Any

import torch
from torch import nn

from hogwild.nets.cells import LSTM
from hogwild.nets.encoders import LEAKY_SLOPE, Encoder

# Features that skip the LSTM start as small as its own, or each update would move the actions too far.
SKIPPED_SCALE = 0.25
LONGEST_MEMORY = 200  # steps, at the start of training


def initialise(policy: Any, activation: str) -> None:
    own = [*policy.own_encoders, *([policy.lstm] if policy.lstm else [])]
    users = {module for part in own for module in part.modules()}
    for module in policy.modules():
        if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d) and module not in users:
            if activation == "leaky_relu":
                nn.init.kaiming_normal_(module.weight, LEAKY_SLOPE)
            else:  # on a few inputs, Kaiming's weights would start tanh off saturated
                nn.init.orthogonal_(module.weight, math.sqrt(2))
            if module.bias is not None:
                nn.init.zeros_(module.bias)
    if policy.critic:
        nn.init.orthogonal_(policy.critic[-1].get_parameter("weight"))
    if critics := policy.twins or policy.action_critics:
        critics.initialise()
    policy.actor.initialise()
    if policy.skips_lstm and isinstance(policy.encoder, Encoder):
        for layer in [layer for layer in policy.encoder.dense if isinstance(layer, nn.Linear)][-1:]:
            layer.weight.data *= SKIPPED_SCALE
    if policy.rows:
        nn.init.orthogonal_(policy.rows.score.weight, 0.1)
    if isinstance(policy.lstm, LSTM):
        nn.init.zeros_(policy.lstm.bias_ih)
        nn.init.zeros_(policy.lstm.bias_hh)
    if isinstance(policy.lstm, LSTM) and policy.skips_lstm:
        # The LSTM is then only for memory, so half of its cells start as slow averages (Tallec and Ollivier, 2018).
        slowness = math.log(LONGEST_MEMORY) * torch.linspace(-1, 1, policy.state_size).clamp(min=0)
        policy.lstm.bias_ih.data[: 2 * policy.state_size] = torch.cat([-slowness, slowness])
