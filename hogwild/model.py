"""The policy network: encoder (MLP or CONV), optional LSTM, and the action and value heads."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.config.schema import Config
from hogwild.envs.spaces import ActionCodec, ObservationCodec, PolicySpec
from hogwild.envs.spaces.critic_only import actor_columns, actor_space
from hogwild.envs.spaces.parts import one_if_alike
from hogwild.errors import UsageError
from hogwild.nets.action_critics import ActionCritics
from hogwild.nets.cells import create_cell
from hogwild.nets.critics import TwinCritics
from hogwild.nets.distributions import IMPOSSIBLE, ActionHead
from hogwild.nets.encoders import Encoder, dense_layers
from hogwild.nets.initialising import initialise
from hogwild.nets.normalizer import Moments, Statistics
from hogwild.nets.own_encoder import OwnEncoder
from hogwild.nets.rows import Rows, find_table

MOST_RECALLED_CHOICES = 32
# An action with no bounds may be of any size, and would then drown the other inputs.
RECALLED_UNBOUNDED = 2
# A row's place in the table counts for this much beside its contents, so that it is learnt only where it matters.
SLOT_WEIGHT = 0.1


@contextlib.contextmanager
def own_torch_settings() -> Iterator[None]:
    """Our networks are float32 and need gradients, whatever an environment or the calling program has set."""
    theirs = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_default_dtype(theirs)


class Policy(nn.Module):
    """An actor and a critic. The state is [2, B, H], hidden then cell, and H is 0 without an LSTM."""

    @own_torch_settings()
    def __init__(self, spec: PolicySpec, config: Config) -> None:
        super().__init__()
        network = config.network
        self.stack = config.env.frame_stack
        self.observations = ObservationCodec(spec.observation_space, config)
        self.actions = ActionCodec(spec.action_space)
        plain = network.model != "CONV" and not (network.encoder or config.algorithm.replay)
        self._plan_recall(network.last_action and plain)
        self.input_size = self.recalled + self.stack * self.observations.size
        self.shown_spans: list[tuple[int, int]] = []
        """The start and the length of each stretch of inputs that the actor reads, unless it reads all."""
        shown = self._plan_hiding(config) if config.env.critic_only else self.observations
        has_rows = network.row_size and plain and network.hidden_sizes
        table = find_table(shown, self.actions) if has_rows else None
        self.rows = table and Rows(table, shown.size, network)
        self.table = table and next(part for part in self.observations.parts if part.route == table.route)
        self.pools_inputs = bool(self.table or self.observations.scales_images)
        self.state_size = network.hidden_size if network.recurrent else 0

        def encoder(seen: ObservationCodec) -> Encoder | OwnEncoder:
            if network.encoder:
                return OwnEncoder(seen.space, seen, config)
            return Encoder(seen, self.stack, network, self.recalled + (self.rows.size if self.rows else 0))

        self.encoder = encoder(shown)
        self.lstm = create_cell(self.encoder.features, network) if network.recurrent else None
        self.skips_lstm = network.recurrent and network.skip_connection
        self.features = features = self.state_size + self.encoder.features * (self.skips_lstm or not self.lstm)
        judges_actions = config.algorithm.action_values
        self.actor = ActionHead(features, self.actions, network, by_state=judges_actions)
        separate = network.separate_critic or bool(self.shown_spans)
        separate = bool(network.encoder or network.model == "CONV") if judges_actions else separate
        self.critic_encoder = encoder(self.observations) if separate else None
        if self.critic_encoder:
            features = self.critic_encoder.features + features * network.recurrent
        self.critic = nn.Sequential()
        self.twins = None
        if judges_actions:
            self.twins = TwinCritics(features if separate else self.input_size, self.actions.size, network)
        else:
            self.critic, features = dense_layers(features, network.value_sizes, network)
            self.critic.append(nn.Linear(features, 1))
        self.action_critics = None
        if network.q_sizes:
            self.action_critics = ActionCritics(self.input_size + self.state_size, self.actions.size, network.q_sizes)

    def _plan_recall(self, recalls: bool) -> None:
        """How the last action is shown among the inputs. One of very many choices is not."""
        codec = self.actions
        choices = sum(codec.choices) if sum(codec.choices) <= MOST_RECALLED_CHOICES else 0
        self.recalled = codec.continuous + choices if recalls else 0
        self.recall_bounds = one_if_alike(np.where(codec.bounded, 1, RECALLED_UNBOUNDED).astype(np.float32))
        self.recall_choices = codec.options

    def _plan_hiding(self, config: Config) -> ObservationCodec:
        """Returns what the actor is shown."""
        whole = self.observations
        shown = ObservationCodec(actor_space(whole.space, config), config)
        frames = np.arange(self.recalled, self.input_size).reshape(self.stack, -1)
        columns = np.r_[: self.recalled, frames[:, actor_columns(whole, shown)].ravel()]
        self.shown_spans = [
            (int(run[0]), len(run)) for run in np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)
        ]
        return shown

    def actor_inputs(self, inputs: Tensor) -> Tensor:
        return (
            torch.cat([torch.narrow(inputs, 1, *span) for span in self.shown_spans], 1) if self.shown_spans else inputs
        )

    def _with_summary(self, inputs: Tensor, shown: Tensor) -> Tensor:
        return torch.cat([inputs, self.rows.summary(shown)], 1) if self.rows else inputs

    @property
    def own_encoders(self) -> list[OwnEncoder]:
        return [encoder for encoder in (self.encoder, self.critic_encoder) if isinstance(encoder, OwnEncoder)]

    def saved_buffers(self) -> dict[str, Tensor]:
        """What a model file holds beside the parameters, such as batch statistics."""
        saved = self.state_dict(keep_vars=True)
        return {name: buffer for name, buffer in self.named_buffers() if name in saved}

    def masks(self, inputs: Any) -> Any:
        """The legal choices [..., C] that inputs [..., D] show, in NumPy or torch. None without masks."""
        columns = self.observations.mask
        if columns is None:
            return None
        return inputs[..., -self.observations.size :][..., columns] > 0

    def head(self, inputs: Tensor, features: Tensor) -> Tensor:
        """The action head's outputs, in which an illegal choice is impossible."""
        outputs = self.actor(features)
        first = 2 * self.actor.continuous
        if self.rows:
            logits = SLOT_WEIGHT * outputs[..., first:] + self.rows.scores(self.actor_inputs(inputs), features)
            outputs = torch.cat([outputs[..., :first], logits], -1) if first else logits
        legal = self.masks(inputs)
        if legal is None:
            return outputs
        return torch.cat([outputs[..., :first], torch.where(legal, outputs[..., first:], IMPOSSIBLE)], -1)

    def first_statistics(self, config: Config) -> Statistics:
        """Those of returns are of the discounted return, and for centring also of r and of 1 - discount."""
        observations = Moments.empty(self.observations.measured, self.observations.vector_size)
        return {"observations": observations, "returns": Moments.empty(3 if config.centres_rewards else 1)}

    def random_actions(self, random: np.random.Generator, inputs: np.ndarray) -> np.ndarray:
        """Uniform over the legal choices, and over the part of each action's range that its gain covers."""
        actions = self.actions.sample(random, len(inputs), self.masks(inputs))
        count = self.actions.continuous
        actions[:, :count] += (self.actor.gains() - 1) * (actions[:, :count] - self.actions.origin)
        return actions

    def with_frame(self, inputs: np.ndarray, frame: np.ndarray) -> np.ndarray:
        """The inputs are [the last action | frames, oldest first]. This moves a normalised frame in."""
        if self.input_size == frame.shape[1]:
            return frame
        return np.concatenate([inputs[:, : self.recalled], inputs[:, self.recalled + frame.shape[1] :], frame], 1)

    def recall(self, inputs: np.ndarray, actions: np.ndarray) -> None:
        """Puts these into the inputs as the last actions: continuous values within bounds, and choices one-hot."""
        count = self.actions.continuous
        if self.recalled and count:
            inputs[:, :count] = np.minimum(np.maximum(actions[:, :count], -self.recall_bounds), self.recall_bounds)
        if self.recalled > count:
            inputs[:, count : self.recalled] = actions[:, self.recall_choices[0]] == self.recall_choices[1]

    def initial_state(self, batch: int) -> Tensor:
        return self.actor.linear.weight.new_zeros(2, batch, self.state_size)

    def critic_inputs(self, inputs: Tensor) -> Tensor:
        return self.critic_encoder(inputs) if self.critic_encoder else inputs

    def value(self, inputs: Tensor, features: Tensor) -> Tensor:
        if self.twins:
            return self.twins(
                self.critic_inputs(inputs), self.actor.squash(self.actor.mean(self.actor(features)))
            ).amin(0)
        if self.critic_encoder:
            own = self.critic_encoder(self._with_summary(inputs, self.actor_inputs(inputs)))
            features = torch.cat([own, features], 1) if self.lstm else own
        return self.critic(features).squeeze(-1)

    def forward(self, inputs: Tensor, state: Tensor, starts: Tensor, with_values: bool = True) -> tuple[Any, ...]:
        """From T steps in B slots, the action head's outputs [T * B, P], the values [T * B] and the last state.

        The inputs are [T * B, D], step by step. `starts` [T, B] marks where an episode begins.
        """
        shown = self.actor_inputs(inputs)
        features = self.encoder(self._with_summary(shown, shown))
        if self.lstm:
            remembered, state = self.lstm(features, state, starts)
            # What needs no memory is learnt far sooner if it need not pass through the LSTM's gates.
            features = torch.cat([remembered, features], 1) if self.skips_lstm else remembered
        values = self.value(inputs, features) if with_values else None
        return self.head(inputs, features), values, state


def new_policy(spec: PolicySpec, config: Config, seed: int) -> Policy:
    """A freshly initialised policy. The caller's random stream is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        policy = Policy(spec, config)
        initialise(policy, config.network.activation)
    return policy


def outline_policy(spec: PolicySpec, config: Config) -> Policy:
    """A policy with shapes but no storage, to learn its size before spending the memory."""
    with torch.device("meta"):
        return Policy(spec, config)


def restore_policy(spec: PolicySpec, config: Config, weights: dict[str, Tensor]) -> Policy:
    with torch.random.fork_rng(devices=[]):
        policy = Policy(spec, config)
    shapes = [{name: item.shape for name, item in tensors.items()} for tensors in (policy.state_dict(), weights)]
    if shapes[0] != shapes[1]:
        for role, name in config.network.own_code.items():
            raise UsageError(f"The model's weights do not fit the {role} {name}. Has its code changed?")
    policy.load_state_dict(weights)
    return policy.requires_grad_(False)
