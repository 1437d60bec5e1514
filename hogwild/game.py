"""One interface for one or many agents: an ordinary environment is a game with a single agent."""

import contextlib
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from hogwild.errors import UsageError
from hogwild.spaces import LARGEST_VALUE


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


def _unpack(result: Any, length: int, complaint: str) -> Any:
    if not isinstance(result, tuple | list) or len(result) != length or not isinstance(result[-1], dict | None):
        raise UsageError(complaint)
    return result


def _unpack_reset(result: Any) -> Any:
    return _unpack(result, 2, "The environment's reset uses the old Gym API. It must return (observation, info).")[0]


def _unpack_step(result: Any) -> Any:
    complaint = (
        "The environment's step does not return five values; four is the old Gym API. "
        "Return (observation, reward, terminated, truncated, info), or wrap it with shimmy."
    )
    return _unpack(result, 5, complaint)[:4]


class Copies:
    """Independent Gymnasium environments, one for each agent."""

    def __init__(self, envs: list[Any]) -> None:
        self.envs = {f"agent_{index}": env for index, env in enumerate(envs)}
        self.spaces = {agent: (env.observation_space, env.action_space) for agent, env in self.envs.items()}
        self.first = envs[0]

    def reset(self, seed: int | None) -> dict[str, Any]:
        # The first copy takes the seed as it is, so that one agent sees exactly what Gymnasium users do.
        seeds = [None if seed is None else seed + (index << 64) for index in range(len(self.envs))]
        return {agent: _unpack_reset(env.reset(seed=seeds[i])) for i, (agent, env) in enumerate(self.envs.items())}

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], int]:
        return {agent: _unpack_step(self.envs[agent].step(action)) for agent, action in actions.items()}, len(actions)

    def render(self) -> Any:
        frames = [env.render() for env in self.envs.values()]
        return frames[0] if len(frames) == 1 or frames[0] is None else np.concatenate(frames, axis=1)

    def close(self) -> None:
        for env in self.envs.values():
            getattr(env, "close", lambda: None)()


class Parallel:
    """A PettingZoo parallel environment. Its agents may leave, or first appear, in mid-episode."""

    def __init__(self, env: Any) -> None:
        self.first = env
        self.keys = {str(agent): agent for agent in env.possible_agents}
        self.spaces = {name: (env.observation_space(key), env.action_space(key)) for name, key in self.keys.items()}
        self.render, self.close = env.render, env.close

    def reset(self, seed: int | None) -> dict[str, Any]:
        observations = _unpack_reset(self.first.reset(seed=seed))
        return {str(agent): observations[agent] for agent in self.first.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], int]:
        result = self.first.step({self.keys[agent]: action for agent, action in actions.items()})
        observations, rewards, terminations, truncations = _unpack_step(result)
        playing, outcomes = set(self.first.agents), {}
        for name, key in self.keys.items():
            if name in actions or key in playing:
                # Without a last observation there is nothing to bootstrap from, so leaving is terminal.
                truncated = truncations.get(key, False) and key in observations
                terminated = terminations.get(key, False) or not (truncated or key in playing)
                outcomes[name] = (observations.get(key), rewards.get(key, 0.0), terminated, truncated)
        return outcomes, 1


class Game:
    """Adds frame skip and a time limit to either kind of environment. Every unusable reward becomes -inf."""

    def __init__(self, env: Copies | Parallel, frame_skip: int, limit: int | None, watch: Watch = UNWATCHED) -> None:
        self.env, self.frame_skip, self.limit, self.watch = env, frame_skip, limit, watch
        self.observations: dict[str, Any] = {}
        """What each agent that is still playing sees. Empty once the episode is over."""
        self.length = self.frames = self.bad_rewards = 0
        self.hit_limit = False
        self.on_frame: Callable[[], None] | None = None

    def reset(self, seed: int | None = None) -> None:
        with self.watch:
            self.observations = self.env.reset(seed)
        self.length, self.hit_limit = 0, False
        if self.on_frame:
            self.on_frame()

    def step(self, actions: dict[str, Any]) -> dict[str, Outcome]:
        """Hold the actions for `frame_skip` frames. Returns an outcome for each agent that acted."""
        outcomes: dict[str, Outcome] = {}
        for _ in range(self.frame_skip):
            with self.watch:
                results, frames = self.env.step(actions)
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
            if self.on_frame:
                self.on_frame()
            if self.frame_skip > 1:
                actions = {agent: action for agent, action in actions.items() if agent in self.observations}
                if not actions or actions.keys() != self.observations.keys():
                    break
        return outcomes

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
        self.env.close()
