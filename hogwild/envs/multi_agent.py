"""One interface for one or many agents: an ordinary environment has a single agent."""

import contextlib
import functools
import hashlib
import itertools
import math
import numbers
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from hogwild.envs.adapters import Copies, Parallel
from hogwild.envs.masks import Masked
from hogwild.envs.spaces import LARGEST_VALUE, MASK, ActionCodec, leaves, pick
from hogwild.errors import UsageError

MAX_INFO_KEYS = 100


class Watch:
    """Entered around every call into an environment, so that a hang can be noticed. This one notices nothing."""

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None: ...

    def creating(self) -> AbstractContextManager[None]:
        """Marks the creation of an environment, which is allowed longer than a step."""
        return contextlib.nullcontext()


UNWATCHED = Watch()


class Outcome(NamedTuple):
    observation: Any
    reward: float
    terminated: bool
    truncated: bool


class Observer:
    """Is shown every frame of an environment, also those in which an action is held."""

    def began(self, env: "MultiAgentEnv") -> None: ...

    def stepped(self, env: "MultiAgentEnv", actions: dict[str, Any], results: dict[str, Any]) -> None:
        """`results` hold each agent's observation, reward and endings."""


class MultiAgentEnv:
    """Adds frame skip and a time limit to either kind of environment. Every unusable reward becomes -inf."""

    def __init__(
        self, env: Copies | Parallel | Masked, frame_skip: int, limit: int | None, watch: Watch = UNWATCHED
    ) -> None:
        self.adapter, self.frame_skip, self.limit, self.watch = env, frame_skip, limit, watch
        self.observations: dict[str, Any] = {}
        """What each agent that is still playing sees. Empty once the episode is over."""
        self.length = self.frames = self.bad_rewards = 0
        self.hit_limit = False
        self.on_frame: Callable[[], None] | None = None
        self.observers: list[Observer] = []

    def reset(self, seed: int | None = None) -> None:
        with self.watch:
            self.observations = self.adapter.reset(seed)
        self.length, self.hit_limit = 0, False
        for observer in self.observers:
            observer.began(self)
        if self.on_frame:
            self.on_frame()

    def step(self, actions: dict[str, Any]) -> dict[str, Outcome]:
        """Hold the actions for `frame_skip` frames. Returns an outcome for each agent that acted."""
        outcomes: dict[str, Outcome] = {}
        for _ in range(self.frame_skip):
            with self.watch:
                results, frames = self.adapter.step(actions)
            self.length += 1
            self.frames += frames
            out_of_time = self.length == self.limit
            for agent, (observation, reward, terminated, truncated) in results.items():
                if terminated or truncated or out_of_time:
                    self.observations.pop(agent, None)
                    self.hit_limit |= not (terminated or truncated)
                else:
                    self.observations[agent] = observation
                if agent in actions:
                    total = self._checked(reward) + (outcomes[agent].reward if agent in outcomes else 0)
                    cut_short = bool(truncated or out_of_time) and not terminated
                    outcomes[agent] = Outcome(observation, total, bool(terminated), cut_short)
            for observer in self.observers:
                observer.stepped(self, actions, results)
            if self.on_frame:
                self.on_frame()
            if self.frame_skip > 1:
                actions = {agent: action for agent, action in actions.items() if agent in self.observations}
                if not actions or actions.keys() != self.observations.keys() or not self._allows(actions):
                    break
        return outcomes

    def _allows(self, actions: dict[str, Any]) -> bool:
        adapter = self.adapter
        return not isinstance(adapter, Masked) or all(
            adapter.allows(agent, action, self.observations[agent]) for agent, action in actions.items()
        )

    def random_actions(self, random: np.random.Generator) -> dict[str, Any]:
        """A legal action for each agent that is playing."""
        actions = {}
        for agent, observation in self.observations.items():
            masked = isinstance(self.adapter, Masked) and agent in self.adapter.codecs
            codec = self._codecs[agent]
            actions[agent] = codec.decode(codec.sample(random, 1, observation[MASK][None] if masked else None))[0]
        return actions

    @functools.cached_property
    def _codecs(self) -> dict[str, ActionCodec]:
        return {agent: ActionCodec(spaces[1]) for agent, spaces in self.adapter.spaces.items()}

    def digest(self) -> bytes:
        """Of what the agents see now."""
        values = [
            np.asarray(pick(observation, route)).tobytes()
            for agent, observation in self.observations.items()
            for route, _ in leaves(self.adapter.spaces[agent][0])
        ]
        return hashlib.sha256(b"".join(values)).digest()

    def last_numbers(self) -> dict[str, float]:
        """The finite numbers in the latest `info`. With several agents, their means."""
        found: dict[str, list[float]] = {}
        for info in self.adapter.infos.values():
            for key, value in info.items() if isinstance(info, dict) else ():
                if isinstance(value, np.ndarray) and value.size == 1 and key != MASK:
                    value = value.item()
                if isinstance(value, numbers.Real | np.bool_) and abs(value) <= LARGEST_VALUE:  # type: ignore[operator]
                    found.setdefault(str(key), []).append(float(value))
        return {key: sum(values) / len(values) for key, values in itertools.islice(found.items(), MAX_INFO_KEYS)}

    def _checked(self, reward: Any) -> float:
        if isinstance(reward, np.ndarray) and reward.size == 1:
            reward = reward.item()
        try:
            value = float(reward)
        except (TypeError, ValueError):
            raise UsageError(f"The environment's reward must be one number, not {reward!r:.100}.") from None
        if abs(value) <= LARGEST_VALUE:
            return value
        self.bad_rewards += 1
        return -math.inf

    def close(self) -> None:
        self.adapter.close()
