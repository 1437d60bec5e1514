"""Chooses settings from what a task shows: its spaces, its behaviour under random play, and the cost of a step."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hogwild.config.preset_matching import packaged
from hogwild.config.schema import Config, Layer
from hogwild.environment import choose_backend
from hogwild.envs.checks.dynamics import Dynamics
from hogwild.envs.goals import goal_parts
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import ObservationCodec
from hogwild.runtime.preflight import Task, probe_discount, probe_dynamics

HELD_FRAMES, HELD_UPDATES = 2, 1.0
UNBUDGETED_DECAY_FRAMES, UNBUDGETED_BATCH_FRAMES = 1_000_000, 20_000_000
WAITING_WORKERS = 4
SURE_FRAMES_A_SECOND = 2000
LOOK_FRAMES, SCREEN_FRAMES = 8000, 40_000
EPISODE_GROWTH, TERMINATION_COST = 0.002, 20.0
WIDE_ONE_HOT = 16
SMALL_PROBLEM = 12  # observations times actions
FLAT_NOVELTY = 1.0
CLONE_GAMMA = 0.9
# With more measurements than this, hardly two observations share a bin.
COUNTABLE_MEASUREMENTS = 8


@dataclass
class Adaptation:
    given: Layer
    traits: tuple[str, ...] = ()
    """For presets to match."""
    layer: Layer = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)

    def add_trait(self, trait: str, reason: str) -> None:
        self.traits += (trait,)
        self.reasons.append(f"the {trait} preset, {reason}")

    def choose(self, key: str, value: Any, reason: str) -> None:
        if key not in self.given:
            self.layer[key] = value
            self.reasons.append(f"{key}={str(value).lower()}, since {reason}")

    def try_out(self, key: str, value: Any, reason: str) -> None:
        """For a choice that could hold a policy back. The run drops it where its episodes speak against it."""
        self.choose(key, value, f"{reason} (on trial)")
        if key in self.layer:
            self.layer.setdefault("training.on_trial", []).append(key)

    def try_horizon(self, config: Config) -> None:
        if config.algorithm.local_updates and not self.given.keys() & {"agent.gamma", "agent.gae_lambda"}:
            self.layer.setdefault("training.on_trial", []).append("agent.gamma")


def _adapt_to_control(found: Adaptation, dynamics: Dynamics, may_cut: bool) -> None:
    found.try_out("shaping.termination_cost", TERMINATION_COST, "an ending may be a failure")
    if may_cut:
        found.try_out("collector.episode_growth", EPISODE_GROWTH, "a beginner may get stuck")
    if dynamics.noise < 1:
        found.choose("shaping.noise", dynamics.noise, "louder noise would cost more than going on pays")


def _adapt_replay_to_control(found: Adaptation, dynamics: Dynamics) -> None:
    if dynamics.smooth:
        found.choose("env.frame_skip", HELD_FRAMES, "observations change slowly")
        if "env.frame_skip" in found.layer:
            found.choose("replay.least_updates", HELD_UPDATES, "a decision then costs two steps")
    else:
        found.choose("replay.n_steps", 1, "one step changes much")


def fit_long_episodes(found: Adaptation, config: Config, task: Task, given: Layer) -> None:
    """Copies all start at an episode's beginning, so each must have the steps to reach its end."""
    if task.episode_frames and config.training.adapt:
        # A long episode already averages over much, and many would cost more than the training.
        for key, frames in (("eval.episodes", LOOK_FRAMES), ("eval.screen_episodes", SCREEN_FRAMES)):
            if key not in given:
                found.layer[key] = min(config.get(key), math.ceil(frames / task.episode_frames))
    seconds = config.training.max_seconds or math.inf
    budget = min(config.collector.total_frames or math.inf, SURE_FRAMES_A_SECOND * seconds * config.workers)
    if not task.episode_frames or budget == math.inf or given.keys() & {"collector.num_envs", "collector.total_envs"}:
        return
    envs = max(int(budget / task.episode_frames / config.workers), 1)
    if envs < config.num_envs and config.training.adapt:
        found.layer["collector.num_envs"] = envs
        found.reasons.append(f"collector.num_envs={envs}, since an episode takes {task.episode_frames:,} frames")


def _may_look_less_far(found: Adaptation, source: EnvSource, task: Task) -> bool:
    alone = sum(len(spec.agents) for spec in task.specs.values()) == 1
    free = "agent.gamma" in found.layer.get("training.on_trial", ()) and "imitation.gamma" not in found.given
    return bool(source.teacher) and alone and free and task.action_kinds == {"continuous"}


def adapt(
    config: Config,
    source: EnvSource,
    task: Task,
    given: Layer,
    call: Callable[..., Any] = lambda function, *arguments: function(*arguments),
) -> Adaptation:
    """`config` holds the presets that fit by name, and `given` what the user or a loaded model has decided.

    `call` runs the function that plays the environment.
    """
    found = Adaptation(packaged(config.algo, config.env_id, task.pixels, config.network.model) | given)
    if not config.training.adapt:
        return found
    if task.batched and not (task.pixels or config.training.load):
        found.add_trait("batch", "since the simulator steps many copies at once")
        found.try_horizon(config)
        if not (config.collector.total_frames or config.training.max_seconds):
            found.choose("agent.lr_decay_frames", UNBUDGETED_BATCH_FRAMES, "there is no budget")
        return found
    if config.algorithm.replay and task.waits:
        found.choose("collector.workers", max(config.workers, WAITING_WORKERS), "the simulator mostly waits")
    if task.pixels or task.batched or config.network.model == "CONV":
        return found
    codecs = [ObservationCodec(spec.observation_space, False, 4) for spec in task.specs.values()]
    parts, whole = [part for codec in codecs for part in codec.parts], all(codec.whole for codec in codecs)
    dynamics = functools.cache(lambda: call(probe_dynamics, source, config, task))
    if (
        any(part.one_hot and part.one_hot[1].size > WIDE_ONE_HOT * (part.one_hot[0].max() + 1) for part in parts)
        and not config.network.encoder
    ):
        found.choose("env.scale_one_hot", True, "an observation is one of many choices")
    countable = not whole and all(codec.measured <= COUNTABLE_MEASUREMENTS for codec in codecs)
    if config.algorithm.local_updates and countable and dynamics().flat:
        found.try_out("shaping.novelty", FLAT_NOVELTY, "the reward gives a beginner no lead")
    if config.algorithm.replay and task.continuous_actions > 1 and not any(map(goal_parts, codecs)):
        _adapt_replay_to_control(found, dynamics())
    count = task.continuous_actions
    small = count == 1 or count * max(codec.size for codec in codecs) <= SMALL_PROBLEM
    trait = ("small" if small else "continuous") if count else "countable" if whole else "discrete"
    brings_network = config.training.load or "network.head_scale" in packaged(config.algo, config.env_id, False)
    if trait == "continuous" and brings_network and config.network.head == "bounded":
        trait = "control"
    if packaged(config.algo, "", False, None, (trait,)) == packaged(config.algo, "", False):
        return found
    preset = packaged(config.algo, config.env_id, False, config.network.model, (trait,))
    # A preset's rates suit its own network, which a loaded model may not have.
    if config.training.load and config.network.hidden_sizes != preset.get("network.hidden_sizes"):
        return found
    found.add_trait(trait, f"for {count} continuous action{'s' * (count > 1)}" if count else "for choices")
    found.try_horizon(config)
    if _may_look_less_far(found, source, task) and call(probe_discount, source, config, task, CLONE_GAMMA):
        found.choose("imitation.gamma", CLONE_GAMMA, "ten steps show which way the teacher's actions should change")
    if trait in ("continuous", "control"):
        may_cut = not config.training.load and choose_backend(source, config) == "gymnasium"
        _adapt_to_control(found, dynamics(), may_cut)
    if not (config.collector.total_frames or config.training.max_seconds):
        found.choose("agent.lr_decay_frames", UNBUDGETED_DECAY_FRAMES, "there is no budget")
    return found
