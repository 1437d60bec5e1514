"""Cheap greedy episodes in EnvPool. They decide whether a confirmation is worth its cost, and are never reported."""

import contextlib
import dataclasses
import importlib
from collections.abc import Generator

import numpy as np

from hogwild.checkpoint import Checkpoint
from hogwild.environment import EnvPoolBatch
from hogwild.game import Watch
from hogwild.job import Job
from hogwild.player_util import GreedyPolicy
from hogwild.utils import usable_cores


def prepare_trials() -> None:
    """Import EnvPool, which takes seconds, before training has to wait for it."""
    importlib.import_module("envpool")


def play_trial(job: Job, snapshot: Checkpoint, seed: int, watch: Watch) -> Generator[float]:
    """Play `eval.trial_episodes` at once, on every core. Yields their rewards as they end."""
    count = job.config.eval.trial_episodes
    config = dataclasses.replace(job.config, collector=dataclasses.replace(job.config.collector, num_envs=count))
    ((name, saved),) = snapshot.policies.items()
    player = GreedyPolicy(saved, config, count, job.device)
    memory, totals, playing = player.memory, np.zeros(count), np.ones(count, bool)
    with contextlib.closing(EnvPoolBatch(job.source, job.specs, config, seed, watch, usable_cores())) as envs:
        observations = envs.reset()[name]
        while playing.any() and envs.frames < count * config.eval.max_episode_frames:
            memory.frames = memory.with_frame(player.normalizer(observations))
            outputs, memory.state = player.engine.step(memory.frames, memory.state)
            step = envs.step({name: player.sampler(outputs, None)[1]})[name]
            observations, ended = step.observations, playing & (step.terminated | step.truncated)
            totals += step.rewards
            playing &= ~ended
            yield from totals[ended].tolist()
    yield from totals[playing].tolist()
