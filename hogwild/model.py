"""The policy network: encoder (MLP or CONV), optional LSTM, and the action and value heads."""

import math

import torch
from torch import Tensor, nn

from hogwild.config.schema import Config
from hogwild.envs.spaces import ActionCodec, ObservationCodec, PolicySpec
from hogwild.nets.distributions import ActionHead
from hogwild.nets.encoders import LEAKY_SLOPE, Encoder, dense_layers
from hogwild.nets.lstm import unroll
from hogwild.utils import own_torch_settings


class Policy(nn.Module):
    """An actor and a critic. The state is [2, B, H], hidden then cell, and H is 0 without an LSTM."""

    @own_torch_settings()
    def __init__(self, spec: PolicySpec, config: Config) -> None:
        super().__init__()
        agent, self.stack = config.agent, config.env.frame_stack
        self.observations = ObservationCodec.configured(spec.observation_space, config.env)
        self.actions = ActionCodec(spec.action_space)
        self.input_size = self.stack * self.observations.size
        self.state_size = agent.hidden_size if agent.recurrent else 0
        self.encoder = Encoder(self.observations, self.stack, agent)
        self.lstm = nn.LSTMCell(self.encoder.features, self.state_size) if agent.recurrent else None
        features = self.state_size or self.encoder.features
        self.actor = ActionHead(features, self.actions, agent)
        self.critic_encoder = Encoder(self.observations, self.stack, agent) if agent.separate_critic else None
        if self.critic_encoder:
            features = self.critic_encoder.features + self.state_size
        self.critic, features = dense_layers(features, agent.value_sizes, agent)
        self.critic.append(nn.Linear(features, 1))

    def initialise(self, activation: str) -> None:
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d):
                if activation == "leaky_relu":
                    nn.init.kaiming_normal_(module.weight, LEAKY_SLOPE)
                else:  # on a few inputs, Kaiming's weights would start tanh off saturated
                    nn.init.orthogonal_(module.weight, math.sqrt(2))
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        nn.init.orthogonal_(self.critic[-1].get_parameter("weight"))
        self.actor.initialise()
        if self.lstm:
            nn.init.zeros_(self.lstm.bias_ih)
            nn.init.zeros_(self.lstm.bias_hh)

    def initial_state(self, batch: int) -> Tensor:
        return self.actor.linear.weight.new_zeros(2, batch, self.state_size)

    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step for acting: inputs [B, D] give the heads' features and the next state."""
        features = self.encoder(inputs)
        if self.lstm is None:
            return features, state
        hidden, cell = self.lstm(features, (state[0], state[1]))
        return hidden, torch.stack([hidden, cell])

    def value(self, inputs: Tensor, features: Tensor) -> Tensor:
        if self.critic_encoder:
            own = self.critic_encoder(inputs)
            features = torch.cat([own, features], 1) if self.lstm else own
        return self.critic(features).squeeze(-1)

    def forward(self, inputs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Inputs [T, B, D] give the action head's outputs [T, B, P], values [T, B] and the last state."""
        rows = inputs.flatten(0, 1)
        features = self.encoder(rows)
        if self.lstm:
            hiddens, state = unroll(self.lstm, features.unflatten(0, starts.shape), state, starts)
            features = hiddens.flatten(0, 1)
        return self.actor(features).unflatten(0, starts.shape), self.value(rows, features).view(starts.shape), state


def new_policy(spec: PolicySpec, config: Config, seed: int) -> Policy:
    """A freshly initialised policy. The caller's random stream is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        policy = Policy(spec, config)
        policy.initialise(config.agent.activation)
    return policy


def outline_policy(spec: PolicySpec, config: Config) -> Policy:
    """A policy with shapes but no storage, to learn its size before spending the memory."""
    with torch.device("meta"):
        return Policy(spec, config)


def restore_policy(spec: PolicySpec, config: Config, weights: dict[str, Tensor]) -> Policy:
    with torch.random.fork_rng(devices=[]):
        policy = Policy(spec, config)
    policy.load_state_dict(weights)
    return policy.requires_grad_(False)
