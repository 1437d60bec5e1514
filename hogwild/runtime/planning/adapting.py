"""Chooses settings for a task that has no preset of its own. Under A3C, the task decides only sizes."""

from hogwild.config.preset_matching import packaged
from hogwild.config.schema import Config
from hogwild.config.worker_scaling import FULL_WORKERS
from hogwild.envs.spaces import ObservationCodec
from hogwild.runtime.planning.choices import Choices
from hogwild.runtime.preflight import Task

UNBUDGETED_DECAY_FRAMES, UNBUDGETED_BATCH_FRAMES = 1_000_000, 20_000_000
SMALL_PROBLEM = 12  # observations times actions


def _size(task: Task, codecs: list[ObservationCodec]) -> tuple[str, str]:
    """The preset, and the reason for it. The others are `general` with other sizes, copies and reuse."""
    if task.pixels:
        return "general", "with the sizes for images"
    if task.facts.batched:
        return "batch", "since the simulator steps many copies at once"
    if not (count := task.continuous_actions):
        return "discrete", "for choices"
    few = count == 1 or count * max(codec.size for codec in codecs) <= SMALL_PROBLEM
    return ("small", "for few actions") if few else ("general", "for several continuous actions")


def _adapt_a3c(found: Choices, config: Config, task: Task, size: tuple[str, str]) -> None:
    preset = packaged(config.algo, config.env_id, task.pixels, config.network.model, size[:1])
    # The rates suit the preset's own network, and would be too high for a deep encoder or a loaded model's.
    deep = config.network.encoder and (task.pixels or config.network.model == "CONV")
    other = config.training.load and config.network.hidden_sizes != preset["network.hidden_sizes"]
    if deep or other or "network.hidden_sizes" in found.named:
        return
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
    elif config.algorithm.replay and task.waits:
        found.choose("collector.workers", max(config.workers, FULL_WORKERS), "the simulator mostly waits")
    if found.traits and not (config.collector.total_frames or config.training.max_seconds):
        frames = UNBUDGETED_BATCH_FRAMES if task.facts.batched else UNBUDGETED_DECAY_FRAMES
        found.choose("agent.lr_decay_frames", frames, "there is no budget")
