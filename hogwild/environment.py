"""Chooses what steps a worker's environments, and creates them behind one interface."""

import importlib.util
from typing import Any

from hogwild.config.schema import Config
from hogwild.envs.batches.atari import LARGEST_SIDE, AtariBatch
from hogwild.envs.batches.copies import GymnasiumBatch
from hogwild.envs.batches.envpool import EnvPoolBatch
from hogwild.envs.batches.interface import BatchEnv
from hogwild.envs.batches.vector import VectorBatch
from hogwild.envs.catalog import TRANSFERS_TO_GYMNASIUM, suite_of
from hogwild.envs.checks import probes
from hogwild.envs.multi_agent import Watch
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import PolicySpec
from hogwild.errors import UnusableEnvironment, UsageError, require


def choose_backend(source: EnvSource, config: Config) -> str:
    if config.facts.batched:
        return "vector"
    plain = config.multi_agent.copies == 1 and not (source.scenario.parameters or source.wrappers)
    plain &= not (config.facts.mask_source or config.collector.episode_growth)
    plain &= not (config.limit_count or config.imitation.teacher or config.env.vary or config.collector.max_instances)
    if config.env.backend == "envpool":
        require("envpool", "fast", "--env-backend envpool")
    if config.env.backend in ("envpool", "ale") and not plain:
        raise UsageError(
            "Wrappers, masks, scenarios, early restarts, limits, a teacher, --vary, --max-instances "
            "and multi_agent.copies need --env-backend gymnasium."
        )
    atari = suite_of(source.id).get("backend") == "ale" and not source.kwargs and config.env.frame_skip == 1
    if config.env.backend == "ale" and not atari:
        raise UsageError("--env-backend ale is for Atari games by their id, with no arguments or further frame skip.")
    if config.env.backend != "auto":
        return config.env.backend
    if plain and atari and config.env.resize <= LARGEST_SIDE and not config.facts.image_peaks:
        return "ale"
    checked = plain and source.id in TRANSFERS_TO_GYMNASIUM and not source.kwargs
    return "envpool" if checked and importlib.util.find_spec("envpool") else "gymnasium"


def create_batch(source: EnvSource, specs: dict[str, PolicySpec], config: Config, seed: int, watch: Watch) -> BatchEnv:
    backends: dict[str, Any] = {
        "gymnasium": GymnasiumBatch,
        "envpool": EnvPoolBatch,
        "ale": AtariBatch,
        "vector": VectorBatch,
    }
    return backends[choose_backend(source, config)](source, specs, config, seed, watch)


def check_independent(envs: BatchEnv, source: EnvSource) -> None:
    """Call before the first reset."""
    copies = envs.envs if isinstance(envs, GymnasiumBatch) and source.is_users else []
    if len(copies) > 1 and probes.share_state(copies[0], copies[1]):
        raise UnusableEnvironment(f"Copies of {source.id} in one process share their state. {probes.ONE_COPY_REMEDY}")
    for env in copies:
        env.frames = 0
