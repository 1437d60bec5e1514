"""The policy network: encoder (MLP or CONV), optional LSTM, and the action and value heads."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from hogwild.config import AgentConfig, Config
from hogwild.distributions import ActionHead
from hogwild.lstm import unroll
from hogwild.spaces import ActionCodec, ObservationCodec, PolicySpec
from hogwild.utils import own_torch_settings

LEAKY_SLOPE = 0.25
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "leaky_relu": lambda: nn.LeakyReLU(LEAKY_SLOPE),
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "silu": nn.SiLU,
}


def _dense(inputs: int, widths: list[int], config: AgentConfig) -> tuple[nn.Sequential, int]:
    layers = nn.Sequential()
    for width in widths:
        layers.append(nn.Linear(inputs, width))
        if config.use_layer_norm:
            layers.append(nn.LayerNorm(width))
        layers.append(ACTIVATIONS[config.activation]())
        inputs = width
    return layers, inputs


def _vector_convolutions(channels: int, length: int, config: AgentConfig) -> tuple[nn.Sequential, int]:
    layers = nn.Sequential()
    for width, stride in ((16, 1), (16, 2)):
        layers.extend([nn.Conv1d(channels, width, 3, stride, padding=1), ACTIVATIONS[config.activation]()])
        channels, length = width, math.ceil(length / stride)
    return layers.append(nn.Flatten()), channels * length


def _image_convolutions(channels: int, height: int, width: int, config: AgentConfig) -> tuple[nn.Sequential, int]:
    """Halve the image until it is small. A large one is first quartered, which is most of the saving."""
    layers = nn.Sequential()
    while not layers or max(height, width) > 6:
        kernel, stride, padding = (8, 4, 2) if not layers and min(height, width) >= 40 else (3, 2, 1)
        filters = 32 if layers else 16
        layers.extend([nn.Conv2d(channels, filters, kernel, stride, padding), ACTIVATIONS[config.activation]()])
        channels = filters
        height, width = ((side + 2 * padding - kernel) // stride + 1 for side in (height, width))
    return layers.append(nn.Flatten()), channels * height * width


class Encoder(nn.Module):
    """[N, stack * size] to [N, features]. CONV convolves the images if there are any, and else the vector."""

    def __init__(self, observations: ObservationCodec, stack: int, config: AgentConfig) -> None:
        super().__init__()
        self.stack = stack
        self.branches = nn.ModuleList()
        self.views: list[tuple[slice, tuple[int, ...]]] = []
        inputs = stack * observations.size
        if config.model == "CONV":
            inputs, vector = 0, observations.vector_size
            if vector == observations.size:
                inputs += self._add(slice(vector), (stack, vector), *_vector_convolutions(stack, vector, config))
            elif vector:
                # Widened, so that a few values are not drowned out by hundreds of image features.
                inputs += self._add(slice(vector), (stack * vector,), *_dense(stack * vector, [128], config))
            for part in observations.parts:
                if part.image:
                    shape = (stack * part.image.shape[0], *part.image.shape[1:])
                    inputs += self._add(part.columns, shape, *_image_convolutions(*shape, config))
        self.dense, self.features = _dense(inputs, config.hidden_sizes, config)

    def _add(self, columns: slice, shape: tuple[int, ...], branch: nn.Module, features: int) -> int:
        self.views.append((columns, shape))
        self.branches.append(branch)
        return features

    def forward(self, inputs: Tensor) -> Tensor:
        if self.views:
            frames = inputs.unflatten(1, (self.stack, -1))
            pairs = zip(self.branches, self.views, strict=True)
            inputs = torch.cat([branch(frames[..., part].reshape(-1, *shape)) for branch, (part, shape) in pairs], 1)
        return self.dense(inputs)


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
        self.critic, features = _dense(features, agent.value_sizes, agent)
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
