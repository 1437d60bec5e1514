"""Inspects an environment before a run, and refuses what cannot be trained."""

import contextlib
import copy
import fnmatch
import inspect
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hogwild.config import Config
from hogwild.env_source import EnvSource
from hogwild.environment import create_env, make_pool
from hogwild.errors import UsageError, one_line
from hogwild.game import Game
from hogwild.probes import ONE_COPY_REMEDY
from hogwild.space_format import interchangeable, summarise
from hogwild.spaces import ActionCodec, ObservationCodec, PolicySpec, check_size, code_peaks, has_images, shape_of

DEFAULT_POLICY = "default"
# Starting a simulator may take far longer than stepping it.
CREATION_PATIENCE = 10


@dataclass
class Task:
    specs: dict[str, PolicySpec]
    reward_threshold: float | None
    image_peaks: dict[str, float] = field(default_factory=dict)

    @property
    def pixels(self) -> bool:
        return any(has_images(spec.observation_space) for spec in self.specs.values())


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def expire(*_: Any) -> None:
        raise TimeoutError(f"it took over {seconds:g} s; raise --step-timeout if it needs longer")

    handler = signal.signal(signal.SIGALRM, expire)
    timer = signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e6))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


def open_game(source: EnvSource, config: Config, render_mode: str | None = None) -> Game:
    """`create_env` for the user's own process, where a failure is bad input rather than a fault."""
    try:
        with _time_limit(CREATION_PATIENCE * config.collector.step_timeout):
            return create_env(source, config, render_mode=render_mode, greedy=True)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        ours = "importlib" in place.filename or place.filename.endswith(("env_source.py", "registration.py"))
        where = "" if ours else f" ({place.filename}, line {place.lineno})"
        raise UsageError(f"Cannot create {source.id}: {type(error).__name__}: {one_line(error)}{where}") from None


@contextlib.contextmanager
def opened_game(source: EnvSource, config: Config, render_mode: str | None = None) -> Iterator[Game]:
    """`open_game`, after which the process gets back the working folder and torch settings that it had."""
    folder, dtype, gradients = Path.cwd(), torch.get_default_dtype(), torch.is_grad_enabled()
    try:
        with contextlib.closing(open_game(source, config, render_mode)) as game:
            yield game
    finally:
        os.chdir(folder)
        torch.set_default_dtype(dtype)
        torch.set_grad_enabled(gradients)


def _same_spaces(spec: PolicySpec, observation_space: Any, action_space: Any) -> bool:
    same_observations = interchangeable(spec.observation_space, observation_space, bounds_matter=False)
    return same_observations and interchangeable(spec.action_space, action_space, bounds_matter=True)


def _assign_policies(game: Game, mapping: dict[str, str] | Callable[[str], str]) -> dict[str, PolicySpec]:
    specs: dict[str, PolicySpec] = {}
    agents = list(game.env.spaces)
    for pattern in mapping if isinstance(mapping, dict) else ():
        if pattern not in agents and not fnmatch.filter(agents, pattern):
            raise UsageError(f"multi_agent.policies names {pattern!r}, but the agents are {', '.join(agents)}.")
    for agent, spaces in game.env.spaces.items():
        if callable(mapping):
            name = str(mapping(agent))
        elif mapping:
            matches = [pattern for pattern in (agent, *mapping) if pattern in mapping and _matches(agent, pattern)]
            if not matches:
                raise UsageError(f"multi_agent.policies gives {agent} no policy. Add it, or a '*' entry.")
            name = mapping[matches[0]]
        else:
            alike = [name for name, spec in specs.items() if _same_spaces(spec, *spaces)]
            name = alike[0] if alike else agent
        spec = specs.setdefault(name, PolicySpec([], *spaces))
        if spec.agents and not _same_spaces(spec, *spaces):
            raise UsageError(f"{agent} and {spec.agents[0]} have different spaces, so they cannot share policy {name}.")
        spec.agents.append(agent)
    return {DEFAULT_POLICY: spec} if len(specs) == 1 and not mapping else specs


def _matches(agent: str, pattern: str) -> bool:
    return agent == pattern or fnmatch.fnmatchcase(agent, pattern)


def _try_one_step(game: Game, specs: dict[str, PolicySpec], config: Config) -> dict[str, float]:
    """Returns the peaks of any images of codes."""
    env = game.env.first
    peaks: dict[str, float] = {}
    for reset in (env.reset, getattr(env, "unwrapped", env).reset):
        parameters = inspect.signature(reset).parameters.values()
        if not any(item.name == "seed" or item.kind is item.VAR_KEYWORD for item in parameters):
            raise UsageError(
                "The environment's reset takes no seed, as in the old Gym API. Declare reset(self, *, seed=None, "
                "options=None), and have step return (observation, reward, terminated, truncated, info)."
            )
    codecs = {
        agent: (ObservationCodec(spec.observation_space, False, config.env.resize), ActionCodec(spec.action_space))
        for spec in specs.values()
        for agent in spec.agents
    }
    try:
        with _time_limit(config.collector.step_timeout):
            game.reset(0)
            actions = {}
            for agent, observation in game.observations.items():
                observations, codec = codecs[agent]
                _check_observation(observations, observation)
                actions[agent] = codec.decode(np.zeros((1, codec.size)))[0]
            first = copy.deepcopy(game.observations)
            outcomes = game.step(actions)
            for spec in specs.values():
                seen = [first[agent] for agent in spec.agents if agent in first]
                seen += [
                    outcomes[agent].observation for agent in spec.agents if agent in game.observations.keys() & outcomes
                ]
                peaks |= code_peaks(spec.observation_space, seen)
    except UsageError:
        raise
    except (Exception, SystemExit):
        # Any other failure is the environment's own. The workers will meet it, and report it with its traceback.
        pass
    return peaks


def _check_observation(codec: ObservationCodec, observation: Any) -> None:
    try:
        codec.encode([observation])
    except UsageError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise UsageError(f"An observation does not match the observation space: {error!r:.200}.") from None


def inspect_task(source: EnvSource, config: Config, mapping: Callable[[str], str] | None = None) -> Task:
    with opened_game(source, config) as game:
        for observation_space, action_space in game.env.spaces.values():
            check_size(observation_space, "observation space")
            check_size(action_space, "action space")
            ObservationCodec(observation_space, False, config.env.resize)
            ActionCodec(action_space)
        specs = _assign_policies(game, mapping or config.multi_agent.policies)
        peaks = _try_one_step(game, specs, config)
        if config.num_envs > 1 and source.is_users:
            _check_second_copy(game, source, config)
        threshold = getattr(getattr(game.env.first, "spec", None), "reward_threshold", None)
    return Task(specs, None if threshold is None else float(threshold), peaks)


def _check_second_copy(first: Game, source: EnvSource, config: Config) -> None:
    try:
        second = open_game(source, config)
    except UsageError as error:
        raise UsageError(f"A second copy in one process failed. {error}\n{ONE_COPY_REMEDY}") from None
    inner = [getattr(game.env.first, "unwrapped", game.env.first) for game in (first, second)]
    if inner[0] is inner[1]:
        raise UsageError(f"{source.id} returns the same object each time. Have it make a new one.\n{ONE_COPY_REMEDY}")
    second.close()


def check_pool(source: EnvSource, config: Config, task: Task) -> None:
    """EnvPool must offer the same spaces as Gymnasium, where the policy is judged."""
    pool, (spec,) = make_pool(source, config, [0]), task.specs.values()
    pooled = (shape_of(pool.observation_space), shape_of(pool.action_space))
    pool.close()
    if pooled != (spec.observation_space.shape, spec.action_space.shape):
        raise UsageError(f"EnvPool's {source.id} has other spaces than Gymnasium's. Use --env-backend gymnasium.")


def check_fit(specs: dict[str, PolicySpec], game_spaces: dict[str, Any], model: object, env_id: str) -> None:
    """Refuse a model that was built for other agents or spaces."""
    owners = {agent: spec for spec in specs.values() for agent in spec.agents}
    if owners.keys() != game_spaces.keys():
        raise UsageError(f"{model} does not fit {env_id}: it plays {', '.join(owners)}, not {', '.join(game_spaces)}.")
    for agent, (observation_space, action_space) in game_spaces.items():
        spec = owners[agent]
        if not _same_spaces(spec, observation_space, action_space):
            raise UsageError(
                f"{model} does not fit {env_id}: it maps {summarise(spec.observation_space)} to "
                f"{summarise(spec.action_space)}, not {summarise(observation_space)} to {summarise(action_space)}."
            )


def spaces_by_agent(specs: dict[str, PolicySpec]) -> dict[str, Any]:
    return {agent: (spec.observation_space, spec.action_space) for spec in specs.values() for agent in spec.agents}


def fits(specs: dict[str, PolicySpec], task_specs: dict[str, PolicySpec]) -> bool:
    try:
        check_fit(specs, spaces_by_agent(task_specs), "", "")
    except UsageError:
        return False
    return True
