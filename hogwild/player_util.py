"""A frozen policy that plays greedily, in as many slots as it is given."""

from collections.abc import Callable

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.batch import BatchEnv
from hogwild.kernel.choosing import create_engine
from hogwild.model import restore_policy
from hogwild.nets.normalizer import Normalizer
from hogwild.storage.checkpoint import Checkpoint, PolicyState

Memory = tuple[np.ndarray, ...]
"""With a row for each slot: the two parts of the recurrent state, the inputs, the held action, and its frames left."""


class GreedyPolicy:
    def __init__(self, saved: PolicyState, config: Config, device: str = "cpu") -> None:
        self.config = config
        self.policy = restore_policy(saved.spec, config, saved.weights)
        self.engine = create_engine(self.policy, config, device)
        policy = self.policy
        self.widths = policy.state_size, policy.state_size, policy.input_size, policy.actions.size, 1
        self.random: np.random.Generator | None = None
        """With one, actions are drawn as in training."""
        self.load(saved)

    def load(self, saved: PolicyState) -> None:
        """Other weights and statistics for the same network."""
        self.policy.load_state_dict(saved.weights)
        self.engine.weights.add_(0)  # which tells the engine that they have changed
        self.normalizer = Normalizer(saved.observations, self.policy, self.config.env)

    def blank_memory(self, slots: int) -> Memory:
        return tuple(np.zeros((slots, width), np.float32) for width in self.widths)

    def decide(self, encoded: np.ndarray, memory: Memory, playing: np.ndarray | bool = True) -> np.ndarray:
        """Call this on every frame, since it holds actions by itself. It changes the memory in place."""
        policy = self.policy
        hidden, cell, inputs, held, left = memory
        if self.config.env.frame_skip > 1 and (masks := policy.masks(encoded)) is not None:
            left[~policy.actions.allowed(policy.actions.to_units(held), masks)] = 0
        due = (left[:, 0] == 0) & playing
        if due.any():
            rows = slice(None) if due.all() else np.flatnonzero(due)
            seen = policy.with_frame(inputs[rows], self.normalizer(encoded[rows]))
            state = np.stack([hidden[rows], cell[rows]])
            outputs, (hidden[rows], cell[rows]) = self.engine.act(seen, state, np.zeros(len(seen), bool))
            held[rows] = actions = policy.actor.choose(outputs, self.random)
            policy.recall(seen, actions)
            inputs[rows] = seen
            left[rows] = self.config.env.frame_skip
        left[:, 0] -= playing
        return held


class ModelPlayer:
    """Plays every policy of a model in a batch of environments."""

    def __init__(self, model: Checkpoint, device: str = "cpu") -> None:
        self.model = model
        self.policies = {name: GreedyPolicy(saved, model.config, device) for name, saved in model.policies.items()}
        self.bad_observations = 0
        self.watch: Callable[[str, np.ndarray], None] = lambda name, encoded: None
        """Is given a policy's name, and the observations that it acts on."""

    def load(self, model: Checkpoint) -> None:
        for name, policy in self.policies.items():
            policy.load(model.policies[name])

    def begin(self, envs: BatchEnv) -> None:
        self.envs = envs
        self.actions = envs.blank_actions()
        self.slots = {name: envs.slots_of(saved.spec.agents) for name, saved in self.model.policies.items()}
        self.memories = {
            name: self.policies[name].blank_memory(len(self.actions[own])) for name, own in self.slots.items()
        }

    def reset(self, starting: np.ndarray) -> None:
        """`starting` marks the slots whose episodes begin."""
        for name, memory in self.memories.items():
            for part in memory:
                part[starting[self.slots[name]]] = 0

    def act(self, observations: np.ndarray, playing: np.ndarray) -> np.ndarray:
        for name, greedy in self.policies.items():
            own = self.slots[name]
            codec = greedy.policy.actions
            encoded = observations[own, : greedy.policy.observations.size]
            self.bad_observations += int(np.count_nonzero(np.isnan(encoded.sum(1)) & playing[own]))
            actions = greedy.decide(encoded, self.memories[name], playing[own])
            self.actions[own, : codec.size] = codec.to_units(actions)
            self.watch(name, encoded[playing[own]])
        return self.actions
