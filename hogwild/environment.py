"""Makes a run's environments: chooses what steps them, and puts the wrappers around that."""

import importlib.util
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hogwild.config.schema import Config
from hogwild.envs.backends.atari import LARGEST_SIDE, AtariBatch
from hogwild.envs.backends.copies import Copies
from hogwild.envs.backends.envpool import Pool
from hogwild.envs.backends.parallel import AgentCopies, Parallel
from hogwild.envs.backends.vector import VectorBatch
from hogwild.envs.batch import UNWATCHED, BatchEnv, Watch
from hogwild.envs.batch_kinds import is_batched
from hogwild.envs.catalog import TRANSFERS_TO_GYMNASIUM, suite_of
from hogwild.envs.seats import OneSeat
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import PolicySpec
from hogwild.envs.spaces.fit import spaces_by_agent
from hogwild.envs.turns import Turns
from hogwild.envs.varying import Varied, read_variations
from hogwild.envs.wrappers import TimeLimit
from hogwild.errors import UnusableEnvironment, UsageError, require
from hogwild.extension import Extension, built_in_extensions


def choose_backend(source: EnvSource, config: Config) -> str:
    """What the workers step. Scores always come from the real environment."""
    if config.facts.batched:
        return "vector"
    plain = config.multi_agent.copies == 1 and not (source.wrappers or config.env.vary or config.facts.mask_source)
    plain &= not any(item.needs_real_envs for item in built_in_extensions(config))
    if config.env.backend == "envpool":
        require("envpool", "fast", "--env-backend envpool")
    if config.env.backend in ("envpool", "ale") and not plain:
        raise UsageError(
            "Wrappers, masks, scenarios, limits, a teacher, --vary, --max-instances "
            "and multi_agent.copies need --env-backend gymnasium."
        )
    atari = suite_of(source.id).get("backend") == "ale" and config.env.frame_skip == 1
    atari &= not (source.kwargs or config.collector.max_frames_per_traj)
    if config.env.backend == "ale" and not atari:
        raise UsageError("--env-backend ale is for Atari games by their id, with no arguments, limit or frame skip.")
    if config.env.backend != "auto":
        return config.env.backend
    # That backend rounds its small frames to bytes. Scaling would magnify the difference from the real game's.
    scaled = config.env.scale_images or config.env.normalize_images
    if plain and atari and not scaled and config.env.resize <= LARGEST_SIDE and not config.facts.image_peaks:
        return "ale"
    checked = plain and source.id in TRANSFERS_TO_GYMNASIUM and not source.kwargs
    return "envpool" if checked and importlib.util.find_spec("envpool") else "gymnasium"


def real_envs(
    source: EnvSource,
    config: Config,
    copies: int,
    extensions: Sequence[Extension] = (),
    watch: Watch = UNWATCHED,
    render_mode: str | None = None,
) -> BatchEnv:
    """The user's own environment, with its opponent and wrappers. A batch may have another size of its own."""

    def make_with(drawn: dict[str, Any]) -> Any:
        env = source.make(render_mode, copies if config.facts.batched else None, drawn)
        for extension in extensions:
            env = extension.wrap_copy(env)
        if hasattr(env, "agent_iter"):
            env = Turns(env, source.opponent)
        elif source.opponent and not hasattr(env, "possible_agents"):
            raise UsageError(f"--opponent is for games, and {source.id} is not one.")
        for wrapper in source.wrappers:
            env = wrapper(env)
            if env is None:
                raise UsageError(f"The wrapper {wrapper} returned nothing. It must return the environment.")
        return env

    def make() -> Any:
        with watch.creating():
            if config.env.vary:
                return Varied(make_with, read_variations(config.env.vary, source.whole_arguments))
            return make_with({})

    def as_agents(env: Any) -> AgentCopies:
        return AgentCopies([env, *(make() for _ in range(config.multi_agent.copies - 1))])

    first = make()
    several = config.multi_agent.copies > 1
    if several and (is_batched(first) or hasattr(first, "possible_agents")):
        raise UsageError(f"multi_agent.copies is for single Gymnasium environments, and {source.id} is not one.")
    if is_batched(first):
        if config.env.vary:
            raise UsageError(
                "A batch takes its arguments once for all copies, so it cannot --vary. Draw them in its reset."
            )
        if first.num_envs < copies and not config.facts.batched:
            first.close()
            batched = replace(config, facts=replace(config.facts, batched=True))
            return real_envs(source, batched, copies, extensions, watch, render_mode)
        return VectorBatch(first, config, watch)
    if hasattr(first, "possible_agents"):
        return Parallel(first, make, copies, config, watch)
    if missing := [name for name in ("observation_space", "action_space", "reset", "step") if not hasattr(first, name)]:
        raise UsageError(f"{source.id} is not a Gymnasium environment: it has no {' or '.join(missing)}.")
    if several:
        return Parallel(as_agents(first), lambda: as_agents(make()), copies, config, watch)
    return Copies(first, make, copies, config, watch)


def training_envs(
    source: EnvSource, config: Config, specs: dict[str, PolicySpec], extensions: Sequence[Extension], watch: Watch
) -> TimeLimit:
    backend = choose_backend(source, config)
    if backend == "envpool":
        batch: BatchEnv = VectorBatch(Pool(source, spaces_by_agent(specs), config.num_envs), config, watch)
    elif backend == "ale":
        batch = AtariBatch(source, config, watch)
    else:
        batch = real_envs(source, config, config.num_envs, extensions, watch)
    if batch.copies != config.num_envs:
        raise UnusableEnvironment(f"{source.id} made {batch.copies} copies, and not {config.num_envs}.")
    batch.encode_for(specs, config)
    return TimeLimit(batch, config.collector.max_frames_per_traj or math.inf)


def declared_limit(env: Any) -> int | None:
    return getattr(getattr(env, "spec", None), "max_episode_steps", None)


def scoring_envs(
    source: EnvSource,
    config: Config,
    copies: int,
    extensions: Sequence[Extension],
    watch: Watch = UNWATCHED,
    render_mode: str | None = None,
) -> BatchEnv:
    """Their episodes are certain to end."""
    envs = real_envs(source, config, copies, extensions, watch, render_mode)
    limit = config.collector.max_frames_per_traj
    declared = declared_limit(envs.first)
    if not limit and not suite_of(source.id).get("ends_by_itself"):
        limit = declared + 1 if declared else config.greedy_limit
    envs = TimeLimit(envs, limit or math.inf)
    if config.facts.zero_sum and len(envs.agents) > 1:
        envs = OneSeat(envs, source.opponent, config.seed)
    for extension in extensions:
        envs = extension.wrap_scoring(envs)
    return envs
