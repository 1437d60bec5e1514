"""Inspects an environment before a run, and refuses what cannot be trained. A `CheckProcess` calls these."""

import contextlib
import copy
import inspect
import math
import os
import signal
import sys
import threading
import time
import timeit
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.batches.envpool import make_pool
from hogwild.envs.batches.first_copy import FirstCopy
from hogwild.envs.checks import probes
from hogwild.envs.checks.conventions import check_undeclared_resets, refuse_running_statistics
from hogwild.envs.checks.dynamics import is_smooth
from hogwild.envs.checks.probes import ONE_COPY_REMEDY, seconds_per_step
from hogwild.envs.creation import create_env, create_simulator
from hogwild.envs.goals import info_shapes
from hogwild.envs.limits import check_keys, limits_of
from hogwild.envs.masks import Masked, mask_source
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.policy_assignment import assign_policies
from hogwild.envs.rules import Rule
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import (
    ActionCodec,
    ObservationCodec,
    PolicySpec,
    check_size,
    code_peaks,
    has_images,
    shape_of,
    stored,
)
from hogwild.envs.spaces.signals import declared_signals
from hogwild.errors import UsageError, one_line

# Starting a simulator may take far longer than stepping it.
CREATION_PATIENCE = 10
WAITING_STEP_SECONDS, TRIAL_COPIES = 0.004, 14
LONG_EPISODE_FRAMES, LONGEST_PROBED_FRAMES = 1000, 120_000
PACKAGE = Path(__file__).parents[1]


@dataclass
class Task:
    specs: dict[str, PolicySpec]
    reward_threshold: float | None
    image_peaks: dict[str, float] = field(default_factory=dict)
    mask_source: str | None = None
    left_out: list[str] = field(default_factory=list)
    """The parts of the observation that cannot be encoded."""
    step_seconds: float = 0.0
    reset_seconds: float = 0.0
    waits: bool = False
    """Whether a step is slow, and uses little of this process's time."""
    info_shapes: dict[str, list[int]] = field(default_factory=dict)
    """For a task with goals, the numbers in a step's `info`."""
    episode_frames: int | None = None
    """How long an episode of random play was, if it was long and its end was seen."""
    deterministic: bool = False
    batched: bool = False
    batch_size: int | None = None
    """The copies of a batch that has a size of its own."""
    validation: "Task | None" = None
    teacher_actions: np.ndarray | None = None
    signals: dict[str, Any] = field(default_factory=dict)
    one_per_process: bool = False

    @property
    def has_one_agent(self) -> bool:
        return sum(len(spec.agents) for spec in self.specs.values()) == 1

    @property
    def action_kinds(self) -> set[str]:
        return {ActionCodec(spec.action_space).kind for spec in self.specs.values()}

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
        ours = "importlib" in place.filename or place.filename.endswith("registration.py")
        ours |= Path(place.filename).is_relative_to(PACKAGE)
        where = "" if ours else f" ({place.filename}, line {place.lineno})"
        raise UsageError(f"Cannot create {source.id}: {type(error).__name__}: {one_line(error)}{where}") from None


@contextlib.contextmanager
def opened_env(source: EnvSource, config: Config, render_mode: str | None = None) -> Iterator[MultiAgentEnv]:
    """`open_env`, after which the process gets back the working folder and torch settings that it had."""
    with contextlib.ExitStack() as restore:
        restore.callback(os.chdir, Path.cwd())
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_default_dtype, torch.get_default_dtype())
            restore.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        with contextlib.closing(open_env(source, config, render_mode)) as env:
            yield env


@contextlib.contextmanager
def _trial(config: Config) -> Iterator[None]:
    try:
        with _time_limit(config.collector.step_timeout):
            yield
    except UsageError:
        raise
    except (Exception, SystemExit):
        pass  # the environment's own fault: the workers will meet it, and report it with its traceback


def _check_reset(inner: Any) -> None:
    for reset in (inner.reset, getattr(inner, "unwrapped", inner).reset):
        parameters = inspect.signature(reset).parameters.values()
        if not any(item.name == "seed" or item.kind is item.VAR_KEYWORD for item in parameters):
            raise UsageError(
                "The environment's reset takes no seed, as in the old Gym API. Declare reset(self, *, seed=None, "
                "options=None), and have step return (observation, reward, terminated, truncated, info)."
            )


def _find_mask(env: MultiAgentEnv, config: Config) -> str | None:
    """Where the environment shows its legal actions. From here on, `env` heeds them."""
    with _trial(config):
        env.reset(0)
        if not isinstance(env.adapter, Masked) and (found := mask_source(env.adapter, env.observations)):
            env.adapter = Masked(env.adapter)
            return found
    return config.facts.mask_source


def _try_one_step(env: MultiAgentEnv, specs: dict[str, PolicySpec], config: Config) -> dict[str, float]:
    """Returns the peaks of any images of codes."""
    peaks: dict[str, float] = {}
    codecs = {
        agent: (ObservationCodec(spec.observation_space, False, config.env.resize), ActionCodec(spec.action_space))
        for spec in specs.values()
        for agent in spec.agents
    }
    with _trial(config):
        env.reset(0)
        actions = {}
        for agent, observation in env.observations.items():
            observations, codec = codecs[agent]
            _check_observation(observations, observation)
            actions[agent] = codec.decode(np.zeros((1, codec.size)))[0]
        first = copy.deepcopy(env.observations)
        outcomes = env.step(
            env.random_actions(np.random.default_rng(0)) if isinstance(env.adapter, Masked) else actions
        )
        for spec in specs.values():
            seen = [first[agent] for agent in spec.agents if agent in first]
            seen += [
                outcomes[agent].observation for agent in spec.agents if agent in env.observations.keys() & outcomes
            ]
            peaks |= code_peaks(spec.observation_space, seen)
    return peaks


def _check_observation(codec: ObservationCodec, observation: Any) -> None:
    try:
        codec.encode([observation])
    except UsageError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise UsageError(f"An observation does not match the observation space: {error!r:.200}.") from None


def inspect_task(
    source: EnvSource, config: Config, mapping: Callable[[str], str] | None = None, find_mask: bool = True
) -> Task:
    with opened_env(source, config) as env:
        for observation_space, action_space in env.adapter.spaces.values():
            check_size(observation_space, "observation space")
            check_size(action_space, "action space")
            ObservationCodec(observation_space, False, config.env.resize)
            ActionCodec(action_space)
        _check_reset(env.adapter.first)
        refuse_running_statistics(env.adapter.first)
        choosing = any(ActionCodec(spaces[1]).choices for spaces in env.adapter.spaces.values())
        looking = find_mask and choosing and config.env.action_mask == "auto"
        masks = _find_mask(env, config) if looking else config.facts.mask_source
        specs = assign_policies(env, mapping or config.multi_agent.policies)
        peaks = _try_one_step(env, specs, config)
        if env.length:  # or else the step failed, which the workers will report
            check_keys(limits_of(config), list(env.adapter.infos.values()))
        for rule in filter(None, (source.teacher, source.baseline)):
            Rule(rule, next(iter(specs.values())).action_space)
        task = Task(specs, None, peaks, masks, env.adapter.left_out, info_shapes=info_shapes(env))
        with _trial(config):
            began, task.step_seconds = time.process_time(), seconds_per_step(env)
            task.waits = max(WAITING_STEP_SECONDS, time.process_time() - began) < task.step_seconds
            task.reset_seconds = timeit.timeit(env.reset, number=1)
        task.batched = _wants_batch(env, source, config)
        with _trial(config):
            task.deterministic = probes.is_deterministic(env)
        with _trial(config):
            task.episode_frames = None if task.batched else _long_episode(env, source, config)
        task.signals = declared_signals(env.adapter.first)
        task.one_per_process = bool((getattr(env.adapter.first, "metadata", None) or {}).get("one_per_process"))
        alone = task.batched or task.one_per_process or config.collector.max_instances == 1
        if config.num_envs > 1 and source.is_users and not alone:
            _check_second_copy(env, source, config)
        threshold = getattr(getattr(env.adapter.first, "spec", None), "reward_threshold", None)
    if task.batched:
        config.facts.mask_source = masks
        task.batch_size = _check_batch(source, config)
    task.reward_threshold = None if threshold is None else float(threshold)
    for spec in specs.values():
        spec.observation_space, spec.action_space = map(stored.plain, (spec.observation_space, spec.action_space))
    return task


def _wants_batch(env: MultiAgentEnv, source: EnvSource, config: Config) -> bool:
    """An id may have both forms. Gymnasium's own are stepped singly unless asked, as their presets were tuned so."""
    if config.env.vary and isinstance(env.adapter.first.current, FirstCopy):
        raise UsageError(
            "A batch takes its arguments once for all copies, so it cannot --vary. Draw them in its reset."
        )
    if isinstance(env.adapter.first, FirstCopy):
        return True
    plain = not (source.wrappers or source.scenario.parameters or config.env.vary) and config.multi_agent.copies == 1
    if config.env.backend == "vector" and not (plain and source.has_own_batch):
        raise UsageError("--env-backend vector needs a batch, or an id with a vector_entry_point and no wrappers.")
    return config.env.backend == "vector" or (
        config.env.backend == "auto" and plain and source.is_users and source.has_own_batch
    )


def _check_batch(source: EnvSource, config: Config) -> int | None:
    """Returns the batch's size, if that is its own."""
    with _trial(config), contextlib.closing(create_simulator(source, config, TRIAL_COPIES)) as simulator:
        if not simulator.declares_mode:
            check_undeclared_resets(simulator)
        if probes.replay_one_stream(simulator):
            raise UsageError(
                f"The {simulator.size} copies of {source.id} all replay one random stream, so they are worth only one. "
                "Draw a value for each copy, or give each a seed of its own."
            )
        return None if simulator.size == TRIAL_COPIES and "num_envs" not in source.kwargs else simulator.size
    return None


def _long_episode(env: MultiAgentEnv, source: EnvSource, config: Config) -> int | None:
    declared = getattr(getattr(env.adapter.first, "spec", None), "max_episode_steps", None)
    limit = min(filter(None, (declared, config.collector.max_frames_per_traj)), default=math.inf)
    if limit <= LONG_EPISODE_FRAMES or not source.is_users:
        return None
    most = min(limit, config.collector.total_frames or math.inf, LONGEST_PROBED_FRAMES)
    frames = probes.episode_frames(env, LONG_EPISODE_FRAMES, most)
    if frames is None and env.length >= limit:
        frames = env.length
    return frames if frames and frames > LONG_EPISODE_FRAMES else None


def probe_smoothness(source: EnvSource, config: Config, task: Task) -> bool:
    observations = ObservationCodec.configured(
        next(iter(task.specs.values())).observation_space, config.env, config.facts
    )
    with opened_env(source, config) as env, _trial(config), np.errstate(all="ignore"):
        env.frame_skip = 1
        return is_smooth(env, observations)
    return False


def probe_teacher(source: EnvSource, config: Config, task: Task, probe: Callable[..., Any]) -> Any:
    """What `probe` makes of an environment and its teacher. If that fails, a worker will too, and save the run."""
    (spec,) = task.specs.values()
    with opened_env(source, config) as env, contextlib.suppress(UsageError), _trial(config), np.errstate(all="ignore"):
        assert source.teacher
        env.frame_skip = 1
        return probe(env, Rule(source.teacher, spec.action_space))
    return None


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
