"""The one interface to environments. Training, the evaluator, `eval`, `play` and `report` all step a `BatchEnv`."""

import contextlib
import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.spaces import ActionCodec, ObservationCodec, PolicySpec
from hogwild.envs.spaces.fit import spaces_by_agent
from hogwild.errors import UnusableEnvironment

FAILURE = "is_failure"
"""The key in `info` by which an environment says that an episode has ended in failure."""


def close_env(env: Any) -> None:
    """A home-made one may have nothing to close."""
    if hasattr(env, "close"):
        env.close()


class Watch:
    """Is entered around every call into an environment, so that a hang can be noticed. This one notices nothing."""

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None: ...

    def creating(self) -> AbstractContextManager[None]:
        """Marks the creation of an environment, which is allowed longer than a step."""
        return contextlib.nullcontext()


UNWATCHED = Watch()


@dataclass(slots=True)
class Step:
    """Arrays over slots, where a slot is one agent in one copy. A wrapper may replace them, but not change them."""

    observations: np.ndarray
    """Encoded. Where an episode has ended, these are its last ones."""
    rewards: np.ndarray
    """Minus infinity stands for any that is not a usable number."""
    terminated: np.ndarray
    truncated: np.ndarray
    acted: np.ndarray
    """False for a slot that took no part in this step."""
    over: np.ndarray
    """For each copy, whether its episode has ended, so that it must be reset."""
    failed: Any = False
    cut: Any = False
    """For each copy, whether a limit of ours ended its episode. For both, False stands for none."""
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    """What wrappers have measured."""


class BatchEnv:
    """Copies of an environment. A backend only steps and resets them, and everything else is a `Wrapper`.

    Actions are rows of numbers in the environment's own units. Rows are padded to those of the widest agent.
    """

    can_pause = True
    """Whether one copy can be reset, or left waiting, while the others play on."""
    first: Any = None
    """The first copy, or the simulator that holds all."""

    def __init__(self, spaces: dict[str, tuple[Any, Any]], copies: int, config: Config, watch: Watch) -> None:
        """`spaces` holds each agent's observation space and action space."""
        self.spaces = spaces
        self.agents = list(spaces)
        self.copies = copies
        self.watch = watch
        self.config = config
        self.specs = dict[str, PolicySpec]()
        self.backend = self
        """Through any wrappers, this is what steps the copies."""
        self.slots = copies * len(spaces)
        self.frames = self.bad_rewards = 0
        self.lengths = np.zeros(copies, int)
        """The frames of each copy's episode so far."""
        self.playing = np.ones(self.slots, bool)
        """False for an agent that is out of its episode while others play on."""
        self.scored = np.ones(self.slots, bool)
        """The slots whose returns make an episode's score."""
        self.observations = np.zeros((self.slots, 0))

    def encode_for(self, specs: dict[str, PolicySpec], config: Config) -> None:
        """From the next reset on, observations are encoded as this model reads them."""
        self.specs = specs
        self.config = config
        vars(self).pop("codecs", None)

    @functools.cached_property
    def codecs(self) -> list[tuple[ObservationCodec, ActionCodec]]:
        """For each agent."""
        pairs = (self.spaces | spaces_by_agent(self.specs)).values()
        codecs = [(ObservationCodec(seen, self.config), ActionCodec(actions)) for seen, actions in pairs]
        self.observations = np.zeros((self.slots, max(codec.size for codec, _ in codecs)))
        return codecs

    def slots_of(self, agents: Sequence[str]) -> slice | np.ndarray:
        chosen = np.tile([agent in agents for agent in self.agents], self.copies)
        return slice(None) if chosen.all() else np.flatnonzero(chosen)

    def slots_in(self, copies: Sequence[int]) -> np.ndarray:
        """Marks the slots of these copies."""
        return np.isin(np.arange(self.slots) // len(self.agents), copies)

    def stepping(self, active: np.ndarray | None) -> np.ndarray:
        """Marks the slots that a step of the `active` copies asks for an action."""
        return self.playing if active is None else self.playing & active.repeat(len(self.agents))

    def blank_actions(self) -> np.ndarray:
        return np.zeros((self.slots, max(actions.size for _, actions in self.codecs)))

    def random_actions(self, random: np.random.Generator) -> np.ndarray:
        """A legal one for each slot."""
        actions = self.blank_actions()
        for agent, (seen, codec) in enumerate(self.codecs):
            rows = slice(agent, None, len(self.agents))
            masks = self.observations[rows, seen.mask] > 0 if seen.mask else None
            actions[rows, : codec.size] = codec.to_units(codec.sample(random, self.copies, masks))
        return actions

    def reset(self, copies: Sequence[int], seeds: Sequence[int] | None = None) -> np.ndarray:
        """Starts new episodes in these copies. Returns the observations of all slots."""
        raise NotImplementedError

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        """`active` marks the copies to step, if that is not all of them."""
        raise NotImplementedError

    def shown(self, slot: int) -> tuple[Any, np.ndarray | None]:
        """What the slot sees, as the environment gave it, and its action mask."""
        raise NotImplementedError

    def read(self, key: str) -> np.ndarray:
        """For each slot, this number in its latest `info`, or NaN."""
        return np.full(self.slots, np.nan)

    def infos(self) -> list[Any]:
        """Each slot's latest `info`."""
        return [{}] * self.slots

    def numbers(self, copies: np.ndarray) -> dict[str, np.ndarray]:
        """All the numbers in these copies' latest `info`, with NaN where one has none."""
        return {}

    def measures(self, copy: int) -> dict[str, Any]:
        """What wrappers have measured over this copy's episode."""
        return {}

    def call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """Calls a method of every copy."""
        raise UnusableEnvironment(f"A callback called {name!r}, which needs --env-backend gymnasium.")

    def render(self) -> Any:
        return self.first.render()

    def close(self) -> None:
        close_env(self.first)
