"""Chooses settings from what a task shows: its spaces, its behaviour under random play, and the cost of a step."""

import functools
from collections.abc import Callable
from typing import Any

from hogwild.config.preset_matching import packaged
from hogwild.config.schema import Config
from hogwild.environment import choose_backend
from hogwild.envs.checks.dynamics import Dynamics
from hogwild.envs.checks.foresight import discount_suffices
from hogwild.envs.goals import goal_parts
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import ObservationCodec
from hogwild.runtime.planning.choices import Choices
from hogwild.runtime.preflight import Task, probe_dynamics, probe_teacher
from hogwild.utils import counted

HELD_FRAMES, HELD_UPDATES = 2, 1.0
UNBUDGETED_DECAY_FRAMES, UNBUDGETED_BATCH_FRAMES = 1_000_000, 20_000_000
WAITING_WORKERS = 4
EPISODE_GROWTH, TERMINATION_COST = 0.002, 20.0
WIDE_ONE_HOT = 16
SMALL_PROBLEM = 12  # observations times actions
# At a quarter of this, one run in three learns to keep still before it has found the reward.
FLAT_NOVELTY = 4.0
CLONE_GAMMA = 0.9
# With more measurements than this, hardly two observations share a bin.
COUNTABLE_MEASUREMENTS = 8


def _try_horizon(found: Choices, config: Config) -> None:
    if config.algorithm.local_updates and not (found.given | found.named).keys() & {"agent.gamma", "agent.gae_lambda"}:
        found.layer.setdefault("training.on_trial", []).append("agent.gamma")


def _adapt_to_control(found: Choices, dynamics: Dynamics, may_cut: bool) -> None:
    found.try_out("shaping.termination_cost", TERMINATION_COST, "an ending may be a failure")
    if may_cut:
        found.try_out("collector.episode_growth", EPISODE_GROWTH, "a beginner may get stuck")
    if dynamics.noise < 1:
        found.choose("shaping.noise", dynamics.noise, "louder noise would cost more than going on pays")


def _adapt_replay_to_control(found: Choices, dynamics: Dynamics) -> None:
    if dynamics.smooth:
        found.choose("env.frame_skip", HELD_FRAMES, "observations change slowly")
        if "env.frame_skip" in found.layer:
            found.choose("replay.least_updates", HELD_UPDATES, "a decision then costs two steps")
    else:
        found.choose("replay.n_steps", 1, "one step changes much")


def _may_look_less_far(found: Choices, source: EnvSource, task: Task) -> bool:
    free = "agent.gamma" in found.layer.get("training.on_trial", ()) and "imitation.gamma" not in found.given
    return bool(source.teacher) and task.has_one_agent and free and task.action_kinds == {"continuous"}


def adapt(found: Choices, config: Config, source: EnvSource, task: Task, call: Callable[..., Any]) -> None:
    """`config` holds the presets that fit by name. `call` runs the function that plays the environment."""
    found.named = packaged(config.algo, config.env_id, task.pixels, config.network.model)
    if task.batched and not (task.pixels or config.training.load):
        found.add_trait("batch", "since the simulator steps many copies at once")
        _try_horizon(found, config)
        if not (config.collector.total_frames or config.training.max_seconds):
            found.choose("agent.lr_decay_frames", UNBUDGETED_BATCH_FRAMES, "there is no budget")
        return
    if config.algorithm.replay and task.waits:
        found.choose("collector.workers", max(config.workers, WAITING_WORKERS), "the simulator mostly waits")
    # The rates for convolutions are A3C's, and would be too high for a deep encoder of the user's.
    other_learner = not config.algorithm.local_updates or config.network.encoder
    if (other_learner and (task.pixels or config.network.model == "CONV")) or (task.batched and not task.pixels):
        return
    codecs = [ObservationCodec(spec.observation_space, False, 4) for spec in task.specs.values()]
    parts = [part for codec in codecs for part in codec.parts]
    whole = not task.pixels and all(codec.whole for codec in codecs)
    dynamics = functools.cache(lambda: call(probe_dynamics, source, config, task))
    if (
        any(part.one_hot and part.one_hot[1].size > WIDE_ONE_HOT * (part.one_hot[0].max() + 1) for part in parts)
        and not config.network.encoder
    ):
        found.choose("env.scale_one_hot", True, "an observation is one of many choices")
    countable = not (whole or task.pixels) and all(codec.measured <= COUNTABLE_MEASUREMENTS for codec in codecs)
    if config.algorithm.local_updates and countable and dynamics().flat:
        found.try_out("shaping.novelty", FLAT_NOVELTY, "the reward gives a beginner no lead")
    if config.algorithm.replay and task.continuous_actions > 1 and not any(map(goal_parts, codecs)):
        _adapt_replay_to_control(found, dynamics())
    count = task.continuous_actions
    small = count == 1 or count * max(codec.size for codec in codecs) <= SMALL_PROBLEM
    trait = ("small" if small else "continuous") if count else "countable" if whole else "discrete"
    if "network.hidden_sizes" in found.named and config.algorithm.local_updates:  # a preset of its own is complete
        return
    if packaged(config.algo, "", False, None, (trait,)) == packaged(config.algo, "", False):
        return
    preset = packaged(config.algo, config.env_id, task.pixels, config.network.model, (trait,))
    # A preset's rates suit its own network, which a loaded model may not have.
    if config.training.load and config.network.hidden_sizes != preset.get("network.hidden_sizes"):
        return
    choices = "for choices, and the pixels preset" if task.pixels else "for choices"
    found.add_trait(trait, f"for {counted(count, 'continuous action')}" if count else choices)
    _try_horizon(found, config)
    suffices = functools.partial(discount_suffices, gamma=CLONE_GAMMA)
    if _may_look_less_far(found, source, task) and call(probe_teacher, source, config, task, suffices):
        found.choose("imitation.gamma", CLONE_GAMMA, "ten steps show which way the teacher's actions should change")
    if trait == "continuous":
        may_cut = not config.training.load and choose_backend(source, config) == "gymnasium"
        _adapt_to_control(found, dynamics(), may_cut)
    if not (config.collector.total_frames or config.training.max_seconds):
        found.choose("agent.lr_decay_frames", UNBUDGETED_DECAY_FRAMES, "there is no budget")
