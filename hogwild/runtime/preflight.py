"""Inspects an environment before a run, and refuses what cannot be trained. A `CheckProcess` calls these."""

import contextlib
import inspect
import math
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hogwild.algorithms.collector import LONG_EPISODE_FRAMES
from hogwild.algorithms.replay.goals import info_shapes
from hogwild.config.groups import TaskFacts
from hogwild.config.schema import Config
from hogwild.environment import declared_limit, scoring_envs
from hogwild.envs.adapters import left_out
from hogwild.envs.backends.vector import VectorBatch
from hogwild.envs.batch import BatchEnv
from hogwild.envs.checks import probes
from hogwild.envs.checks.conventions import check_undeclared_resets, refuse_running_statistics
from hogwild.envs.checks.probes import ONE_COPY_REMEDY, seconds_per_step
from hogwild.envs.masks import find_mask
from hogwild.envs.policy_assignment import assign_policies
from hogwild.envs.rules import Rule
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import ActionCodec, PolicySpec, check_size, has_images
from hogwild.envs.spaces.signals import declared_signals
from hogwild.envs.spaces.stored import describe, rebuild
from hogwild.envs.turns import Turns
from hogwild.errors import UsageError, one_line

# Starting a simulator may take far longer than stepping it.
CREATION_PATIENCE = 10
# No batch is likely to have this size of its own.
TRIAL_COPIES = 14
LONGEST_PROBED_FRAMES = 120_000
# Presets suit steps that take less than this. Beyond it, the time is better spent on learning more from each.
CHEAP_STEP_SECONDS = 0.002


@dataclass
class Task:
    specs: dict[str, PolicySpec]
    facts: TaskFacts
    """Those that the checks find."""
    left_out: list[str] = field(default_factory=list)
    """The parts of the observation that cannot be encoded."""
    step_seconds: float = 0.0
    validation: "Task | None" = None
    takes_turns: bool = False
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


@contextlib.contextmanager
def tried(config: Config) -> Iterator[None]:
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


@contextlib.contextmanager
def _creating(source: EnvSource, config: Config) -> Iterator[None]:
    """Here a failure is bad input, and no fault."""
    try:
        with _time_limit(CREATION_PATIENCE * config.collector.step_timeout):
            yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        ours = "importlib" in place.filename or place.filename.endswith("registration.py")
        ours |= Path(place.filename).is_relative_to(Path(__file__).parents[1])
        where = "" if ours else f" ({place.filename}, line {place.lineno})"
        raise UsageError(f"Cannot create {source.id}: {type(error).__name__}: {one_line(error)}{where}") from None


@contextlib.contextmanager
def opened_envs(
    source: EnvSource, config: Config, copies: int = 1, render_mode: str | None = None
) -> Iterator[BatchEnv]:
    """Afterwards the process gets back the working folder and the torch settings that it had."""
    with contextlib.ExitStack() as restore:
        restore.callback(os.chdir, Path.cwd())
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_default_dtype, torch.get_default_dtype())
            restore.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        with _creating(source, config):
            envs = scoring_envs(source, config, copies, source.extensions, render_mode=render_mode)
        restore.callback(envs.close)
        yield envs


def _find_mask(envs: BatchEnv, config: Config) -> Any:
    """Where the environment shows its legal actions at a reset."""
    with tried(config):
        envs.reset([0], [0])
        if isinstance(envs.backend, VectorBatch):
            return None if envs.backend.shown_mask() is None else "info"
        holders = getattr(envs.first, "agent_copies", [envs.first] * len(envs.agents))
        for slot, holder in enumerate(holders):
            if envs.codecs[slot][1].choices and (
                found := find_mask(envs.shown(slot)[0], envs.infos()[slot], holder)[0]
            ):
                return found
    return None


def _check_spaces(envs: BatchEnv) -> None:
    for observation_space, action_space in envs.spaces.values():
        check_size(observation_space, "observation space")
        check_size(action_space, "action space")
    first = getattr(envs.first, "agent_copies", [envs.first])[0]
    if envs.can_pause:
        _check_reset(first)
    refuse_running_statistics(first)


def inspect_task(
    source: EnvSource, config: Config, mapping: Callable[[str], str] | None = None, looks_for_mask: bool = True
) -> Task:
    config.facts.batched = config.facts.zero_sum = False
    with opened_envs(source, config) as envs:
        _check_spaces(envs)
        seeks = looks_for_mask and config.env.action_mask == "auto" and not config.facts.mask_source
        found = seeks and any(actions.choices for _, actions in envs.codecs) and _find_mask(envs, config)
        task = None if found else _inspect(envs, source, config, mapping)
    if not task:
        config.facts.mask_source = found or None
        return inspect_task(source, config, mapping)  # whose environments now heed their masks
    if task.facts.batched:
        config.facts.batched = True
        task.facts.batch_size = _check_batch(source, config)
    for spec in task.specs.values():  # in Gymnasium's own classes, which need none of the user's code
        spec.observation_space, spec.action_space = map(
            rebuild, map(describe, (spec.observation_space, spec.action_space))
        )
    return task


def _inspect(envs: BatchEnv, source: EnvSource, config: Config, mapping: Callable[[str], str] | None) -> Task:
    first = envs.first
    specs = assign_policies(envs.spaces, mapping or config.multi_agent.policies)
    threshold = getattr(getattr(first, "spec", None), "reward_threshold", None)
    facts = TaskFacts(mask_source=config.facts.mask_source, **declared_signals(first))
    facts.reward_threshold = None if threshold is None else float(threshold)
    facts.batched = _wants_batch(envs, source, config)
    task = Task(specs, facts)
    task.one_per_process = bool((getattr(first, "metadata", None) or {}).get("one_per_process"))
    task.takes_turns = isinstance(getattr(first, "agent_copies", [first])[0], Turns)
    declared = getattr(first, "single_observation_space", None) or first.observation_space
    spaces = [declared(agent) for agent in first.possible_agents] if callable(declared) else [declared]
    task.left_out = sorted({name for space in spaces for name in left_out(space)})
    for rule in source.rules.values():
        Rule(rule, next(iter(specs.values())).action_space)
    with tried(config):
        task.step_seconds = seconds_per_step(envs)
        facts.info_shapes = info_shapes(envs)
        facts.deterministic = probes.is_deterministic(envs)
    if facts.batched:
        return task
    with tried(config):
        facts.zero_sum = len(envs.agents) > 1 and config.multi_agent.copies == 1 and probes.is_zero_sum(envs)
    if source.opponent and hasattr(first, "possible_agents") and not facts.zero_sum:
        raise UsageError(f"--opponent is for turn-based and zero-sum games, and {source.id} is not one.")
    with tried(config):
        facts.ignores_seed = source.is_users and probes.ignores_seed(envs)
    with tried(config):
        facts.episode_frames = _long_episode(envs, source, config)
    if (
        config.num_envs > 1
        and source.is_users
        and not (task.one_per_process or config.get("collector.max_instances") == 1)
    ):
        _check_second_copy(envs, source, config)
    return task


def _wants_batch(envs: BatchEnv, source: EnvSource, config: Config) -> bool:
    """An id may have both forms. Gymnasium's own are stepped singly unless asked, as their presets were tuned so."""
    if not envs.can_pause:
        return True
    plain = not (source.wrappers or config.get("scenario.parameters") or config.env.vary) and envs.slots == 1
    if config.env.backend == "vector" and not (plain and source.has_own_batch):
        raise UsageError("--env-backend vector needs a batch, or an id with a vector_entry_point and no wrappers.")
    return config.env.backend == "vector" or (
        config.env.backend == "auto" and plain and source.is_users and source.has_own_batch
    )


def _check_batch(source: EnvSource, config: Config) -> int | None:
    """Returns the batch's size, if that is its own."""
    with opened_envs(source, config, TRIAL_COPIES) as envs:
        backend: Any = envs.backend
        with tried(config):
            if not backend.declares_mode:
                check_undeclared_resets(backend)
            if probes.replay_one_stream(backend):
                raise UsageError(
                    f"The {envs.copies} copies of {source.id} all replay one random stream, so they are worth one. "
                    "Draw a value for each copy, or give each a seed of its own."
                )
        return None if envs.copies == TRIAL_COPIES and "num_envs" not in source.kwargs else envs.copies


def _long_episode(envs: BatchEnv, source: EnvSource, config: Config) -> int | None:
    limit = min(filter(None, (declared_limit(envs.first), config.collector.max_frames_per_traj)), default=math.inf)
    if limit <= LONG_EPISODE_FRAMES or not source.is_users:
        return None
    most = min(limit, config.most_frames, LONGEST_PROBED_FRAMES)
    frames = probes.episode_frames(envs.backend, LONG_EPISODE_FRAMES, most)
    if frames is None and envs.lengths[0] >= limit:
        frames = int(envs.lengths[0])
    return frames if frames and frames > LONG_EPISODE_FRAMES else None


def _check_second_copy(first: BatchEnv, source: EnvSource, config: Config) -> None:
    try:
        with _creating(source, config):
            second = scoring_envs(source, config, 1, source.extensions)
    except UsageError as error:
        raise UsageError(f"A second copy in one process failed. {error}\n{ONE_COPY_REMEDY}") from None
    innermost = [getattr(envs.first, "unwrapped", envs.first) for envs in (first, second)]
    if innermost[0] is innermost[1]:
        raise UsageError(f"{source.id} returns the same object each time. Have it make a new one.\n{ONE_COPY_REMEDY}")
    second.close()
