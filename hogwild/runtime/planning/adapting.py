"""Chooses settings for a task that has no preset of its own."""

import math

from hogwild.config.preset_matching import packaged
from hogwild.config.schema import Config
from hogwild.envs.spaces import ActionCodec, ObservationCodec
from hogwild.envs.spaces.parts import is_planes
from hogwild.evaluation.arena import USUAL_BATCH
from hogwild.extension import built_in_extensions
from hogwild.runtime.planning.planning import Choices
from hogwild.runtime.preflight import CHEAP_STEP_SECONDS, Task

UNBUDGETED_DECAY_FRAMES = 1_000_000
UNBUDGETED_BATCH_FRAMES = 20_000_000
SMALL_PROBLEM = 12  # observations times actions
SMALL_IMAGE = 32  # pixels a side
MANY_JOINTS = 8
SHORT_BUDGET = 2_000_000  # frames


def _size(task: Task, codecs: list[ObservationCodec]) -> tuple[str, str]:
    """The preset, and the reason for it. The others extend `general`."""
    if task.pixels:
        images = [part for codec in codecs for part in codec.parts if part.image]
        only_grids = all(is_planes(part.leaf) or max(part.leaf.shape or ()) <= SMALL_IMAGE for part in images)
        return ("planes", "for a grid") if only_grids else ("pixels", "for a camera")
    if task.facts.batched:
        return "batch", "since the simulator steps many copies at once"
    count = task.continuous_actions
    if not count:
        return "discrete", "for choices"
    few = count == 1 or count * max(codec.size for codec in codecs) <= SMALL_PROBLEM
    return ("small", "for few actions") if few else ("general", "for several continuous actions")


def _suits_action_values(config: Config, task: Task) -> bool:
    """They pay where steps count for more than time. Old steps keep their rewards, so no extension may change those."""
    spec, *others = task.specs.values()
    actions = ActionCodec(spec.action_space)
    has_joints = actions.continuous >= MANY_JOINTS and all(actions.bounded) and not actions.choices
    is_alone = not others and len(spec.agents) == 1
    is_short = config.most_frames <= SHORT_BUDGET and not config.training.max_seconds
    extended = config.extensions or any(item.settings != type(item.settings)() for item in built_in_extensions(config))
    return has_joints and is_alone and is_short and not (extended or config.learners or config.training.load)


def _adapt_a3c(found: Choices, config: Config, task: Task, size: tuple[str, str]) -> None:
    preset = packaged(config.algo, config.env_id, task.pixels, config.network.model, size[:1])
    # The rates suit the preset's own network, and would be too high for a deep encoder or a loaded model's.
    deep = config.network.encoder and (task.pixels or config.network.model == "CONV")
    other = config.training.load and config.network.hidden_sizes != preset["network.hidden_sizes"]
    if deep or other or "network.hidden_sizes" in found.named:
        return
    is_free = not found.given.keys() & {"agent.q_gradient", "network.head"}
    if size[0] == "general" and is_free and _suits_action_values(config, task):
        size = "joints", "for many continuous actions and few steps"
    found.add_trait(*size)


def adapt(found: Choices, config: Config, task: Task) -> None:
    """`config` holds the presets that fit by name."""
    found.named = packaged(config.algo, config.env_id, task.pixels, config.network.model)
    codecs = [ObservationCodec(spec.observation_space, config) for spec in task.specs.values()]
    if any(part.one_hot for codec in codecs for part in codec.parts) and not config.network.encoder:
        found.choose("env.scale_one_hot", True, "an observation is one of several choices")
    if config.algorithm.local_updates:
        _adapt_a3c(found, config, task, _size(task, codecs))
    elif task.facts.batched and not (task.pixels or config.training.load):
        found.add_trait("batch", "since the simulator steps many copies at once")
    if found.traits and not (config.collector.total_frames or config.training.max_seconds):
        frames = UNBUDGETED_BATCH_FRAMES if task.facts.batched else UNBUDGETED_DECAY_FRAMES
        found.choose("agent.lr_decay_frames", frames, "there is no budget")


LEAST_STEPS = 4
# A short budget gets a smaller batch, so that it is enough for this many rollouts.
LEAST_ROLLOUTS = 400
LEAST_COPIES = 16
SURE_FRAMES_A_SECOND = 2000
COPIES_KEYS = {"collector.num_envs", "collector.total_envs"}
FEWEST_COPIES = 2
MOST_REUSE = 16


def fit_slow_steps(found: Choices, config: Config, task: Task) -> None:
    """The dearer a step, the sooner it is learnt from, and the more often."""
    times = 2 ** round(math.log2(max(task.step_seconds / CHEAP_STEP_SECONDS, 1)))
    if times == 1 or not config.algorithm.local_updates:
        return
    layer = {
        "collector.num_envs": max(config.num_envs // times, FEWEST_COPIES),
        "collector.num_steps": min(config.collector.num_steps, 2 * LEAST_STEPS),
        "agent.reuse": min(max(config.agent.reuse, 1) * times, MOST_REUSE),
        "agent.reuse_clip": 0.3,
        "eval.average_frames": config.eval.average_frames // (4 * times),
        "eval.step_share": 0.1,
    }
    if "agent.reuse" in found.named:  # the task's own preset has allowed for its steps
        layer = {key: value for key, value in layer.items() if key not in found.named}
    found.require(layer, f"a step takes {1000 * task.step_seconds:.2g} ms", config)


def fit_batch(found: Choices, config: Config, task: Task) -> None:
    """More copies take fewer steps, within limits."""
    steps = config.collector.num_steps
    copies = task.facts.batch_size or config.num_envs
    if not (task.facts.batch_size or found.given.keys() & COPIES_KEYS):
        affordable = config.most_frames / (LEAST_ROLLOUTS * steps)
        copies = int(min(copies, max(affordable, LEAST_COPIES)))
    elif copies > USUAL_BATCH:
        steps = max(round(steps * math.sqrt(USUAL_BATCH / copies)), LEAST_STEPS)
    layer = {"collector.num_envs": copies, "collector.num_steps": steps}
    if config.algorithm.minibatches:
        minibatches = config.ppo.sub_batch_size * copies * steps / (USUAL_BATCH * config.collector.num_steps)
        layer["ppo.sub_batch_size"] = max(round(minibatches), LEAST_COPIES)
    found.require(layer, "that suits the batch and the budget", config)


def fit_long_episodes(found: Choices, config: Config, frames: int) -> None:
    """Copies all start at an episode's beginning, so each must have the steps to reach its end."""
    budget = min(config.most_frames, SURE_FRAMES_A_SECOND * config.most_seconds * config.workers)
    envs = max(budget / frames / config.workers, 1)
    if envs < config.num_envs and not found.given.keys() & COPIES_KEYS:
        found.require({"collector.num_envs": int(envs)}, f"an episode takes {frames:,} frames")
