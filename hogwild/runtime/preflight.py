"""Inspects an environment before a run, and refuses what cannot be trained."""

import contextlib
import copy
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

from hogwild.config.schema import Config
from hogwild.environment import create_env
from hogwild.envs.envpool_batch import make_pool
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.policy_assignment import assign_policies
from hogwild.envs.probes import ONE_COPY_REMEDY
from hogwild.envs.smoothness import changes_slowly
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import ActionCodec, ObservationCodec, PolicySpec, check_size, code_peaks, has_images, shape_of
from hogwild.errors import UsageError, one_line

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

    @property
    def continuous_actions(self) -> int:
        return min(ActionCodec(spec.action_space).continuous for spec in self.specs.values())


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


def open_env(source: EnvSource, config: Config, render_mode: str | None = None) -> MultiAgentEnv:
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
def opened_env(source: EnvSource, config: Config, render_mode: str | None = None) -> Iterator[MultiAgentEnv]:
    """`open_game`, after which the process gets back the working folder and torch settings that it had."""
    folder, dtype, gradients = Path.cwd(), torch.get_default_dtype(), torch.is_grad_enabled()
    try:
        with contextlib.closing(open_env(source, config, render_mode)) as env:
            yield env
    finally:
        os.chdir(folder)
        torch.set_default_dtype(dtype)
        torch.set_grad_enabled(gradients)


def _try_one_step(env: MultiAgentEnv, specs: dict[str, PolicySpec], config: Config) -> dict[str, float]:
    """Returns the peaks of any images of codes."""
    inner = env.adapter.first
    peaks: dict[str, float] = {}
    for reset in (inner.reset, getattr(inner, "unwrapped", inner).reset):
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
            env.reset(0)
            actions = {}
            for agent, observation in env.observations.items():
                observations, codec = codecs[agent]
                _check_observation(observations, observation)
                actions[agent] = codec.decode(np.zeros((1, codec.size)))[0]
            first = copy.deepcopy(env.observations)
            outcomes = env.step(actions)
            for spec in specs.values():
                seen = [first[agent] for agent in spec.agents if agent in first]
                seen += [
                    outcomes[agent].observation for agent in spec.agents if agent in env.observations.keys() & outcomes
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
    with opened_env(source, config) as env:
        for observation_space, action_space in env.adapter.spaces.values():
            check_size(observation_space, "observation space")
            check_size(action_space, "action space")
            ObservationCodec(observation_space, False, config.env.resize)
            ActionCodec(action_space)
        specs = assign_policies(env, mapping or config.multi_agent.policies)
        peaks = _try_one_step(env, specs, config)
        if config.num_envs > 1 and source.is_users:
            _check_second_copy(env, source, config)
        threshold = getattr(getattr(env.adapter.first, "spec", None), "reward_threshold", None)
    return Task(specs, None if threshold is None else float(threshold), peaks)


def can_hold_actions(source: EnvSource, config: Config, task: Task) -> bool:
    """Whether the environment changes so little in a step that each action may as well last for two."""
    observations = ObservationCodec.configured(next(iter(task.specs.values())).observation_space, config.env)
    with opened_env(source, config) as env:
        try:
            with _time_limit(config.collector.step_timeout), np.errstate(all="ignore"):
                return changes_slowly(env, observations)
        except (Exception, SystemExit):
            return False  # the workers will meet the fault, and report it with its traceback


def _check_second_copy(first: MultiAgentEnv, source: EnvSource, config: Config) -> None:
    try:
        second = open_env(source, config)
    except UsageError as error:
        raise UsageError(f"A second copy in one process failed. {error}\n{ONE_COPY_REMEDY}") from None
    innermost = [getattr(env.adapter.first, "unwrapped", env.adapter.first) for env in (first, second)]
    if innermost[0] is innermost[1]:
        raise UsageError(f"{source.id} returns the same object each time. Have it make a new one.\n{ONE_COPY_REMEDY}")
    second.close()


def check_pool(source: EnvSource, config: Config, task: Task) -> None:
    """EnvPool must offer the same spaces as Gymnasium, where the policy is judged."""
    pool, (spec,) = make_pool(source, config, [0]), task.specs.values()
    pooled = (shape_of(pool.observation_space), shape_of(pool.action_space))
    pool.close()
    if pooled != (spec.observation_space.shape, spec.action_space.shape):
        raise UsageError(f"EnvPool's {source.id} has other spaces than Gymnasium's. Use --env-backend gymnasium.")
