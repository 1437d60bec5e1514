"""A run's settings as one object, with what follows from them."""

import copy
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from hogwild.config.algorithms import REGISTRY, Algorithm
from hogwild.config.declaring import Declared, Name, between, extension_modules, section
from hogwild.config.groups import (
    AgentConfig,
    ClusterConfig,
    CollectorConfig,
    DQNConfig,
    EnvConfig,
    EvalConfig,
    MultiAgentConfig,
    NetworkConfig,
    OptimizerConfig,
    OutputConfig,
    PPOConfig,
    ReplayConfig,
    SACConfig,
    TaskFacts,
    TrainingConfig,
    WandbConfig,
)
from hogwild.errors import UsageError

ALGORITHMS = tuple(REGISTRY)


@section
class Config:
    algo: Literal["a3c", "a2c", "a2c_v2", "ppo", "sac", "dqn"] = "a3c"
    """The algorithm."""
    learner: Name | None = None
    """Your own subclass of that algorithm; `--algo file.py:Name` sets it."""
    extensions: list[Name] = []
    """Your own extensions, each `file.py:Name` and then any `k=v`."""
    seed: Annotated[int, between(0, 2**63 - 1)] = 1
    """Seeds every random stream."""
    run_dir: Name | None = None
    """The run's folder; null makes a new one under `runs/`."""
    env: EnvConfig = EnvConfig()
    collector: CollectorConfig = CollectorConfig()
    agent: AgentConfig = AgentConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    training: TrainingConfig = TrainingConfig()
    replay: ReplayConfig = ReplayConfig()
    eval: EvalConfig = EvalConfig()
    multi_agent: MultiAgentConfig = MultiAgentConfig()
    cluster: ClusterConfig = ClusterConfig()
    output: OutputConfig = OutputConfig()
    wandb: WandbConfig = WandbConfig()
    network: NetworkConfig = NetworkConfig()
    ppo: PPOConfig = PPOConfig()
    sac: SACConfig = SACConfig()
    dqn: DQNConfig = DQNConfig()
    facts: TaskFacts = TaskFacts()
    extension_settings: dict[str, Any] = {}
    """By key, those that extensions declare and that differ from their defaults."""

    @property
    def validates(self) -> bool:
        return bool(self.eval.env or self.eval.env_kwargs)

    def for_scoring(self) -> "Config":
        """These settings with the validation task, if there is one, as their environment."""
        if not self.validates:
            return self
        kwargs = self.eval.env_kwargs if self.eval.env else self.env.kwargs | self.eval.env_kwargs
        vary = [text for text in self.env.vary if not self.eval.env and text.partition("=")[0].strip() not in kwargs]
        return dataclasses.replace(
            self,
            env=dataclasses.replace(self.env, id=self.eval.env or self.env.id, kwargs=kwargs, vary=vary),
            eval=dataclasses.replace(self.eval, env=None, env_kwargs={}),
            facts=dataclasses.replace(self.facts, **self.facts.validation),
        )

    @property
    def algorithm(self) -> Algorithm:
        return REGISTRY[self.algo]

    @property
    def scheduled(self) -> bool:
        """Whether anything is to change with the run's progress."""
        return self.agent.lr_min is not None or self.agent.lr_decay_frames is not None

    @property
    def centres_rewards(self) -> bool:
        return self.env.centre_reward and self.env.normalize_reward and not self.algorithm.replay

    @property
    def greedy_limit(self) -> int:
        """Where greedy episodes are cut if nothing else ends them. The default makes room for a long episode."""
        given = self.eval.max_episode_frames
        return given if self.cut_was_asked_for else max(given, 2 * (self.facts.episode_frames or 0))

    @property
    def cut_was_asked_for(self) -> bool:
        """Whether the length at which episodes are cut is part of the task, since the user set it."""
        return bool(self.collector.max_frames_per_traj) or self.eval.max_episode_frames != default_of(
            "eval.max_episode_frames"
        )

    @property
    def workers(self) -> int:
        return self.collector.workers or 1

    @property
    def num_envs(self) -> int:
        return self.collector.num_envs or math.ceil(self.collector.total_envs / self.workers)

    @property
    def rollout_frames(self) -> int:
        return self.num_envs * self.collector.num_steps * self.env.frame_skip * self.multi_agent.copies

    @property
    def learner_gpus(self) -> list[int]:
        """In a list of several, -1 is the CPU in a GPU's place."""
        training = self.training
        ids = training.gpu_ids if training.learner_gpu is None else [training.learner_gpu]
        return [] if ids == [-1] else ids[: self.workers if self.algorithm.local_updates else 1]

    @property
    def learners(self) -> int:
        """How many processes only learn, while `workers` others collect. They have the first ranks."""
        algorithm = self.algorithm
        return len(self.learner_gpus) or int(
            algorithm.replay or (algorithm.shared_batch and bool(self.cluster.address))
        )

    @property
    def updaters(self) -> int:
        """How many processes write to the shared weights under A3C."""
        return self.learners or self.workers

    @property
    def uses_vtrace(self) -> bool:
        """A3C's learners never have the weights that played a rollout."""
        return self.algorithm.local_updates and (self.agent.vtrace or self.learners > 0)

    @property
    def ranks(self) -> int:
        return self.workers + self.learners

    @property
    def env_id(self) -> str:
        if not self.env.id:
            raise UsageError("No environment is named. Pass --env with a Gymnasium id, or with FILE.py:CLASS.")
        return self.env.id

    @property
    def most_frames(self) -> float:
        return self.collector.total_frames or math.inf

    @property
    def most_seconds(self) -> float:
        return self.training.max_seconds or math.inf

    def share_spent(self, frames: float, seconds: float) -> float:
        """Of the budget, or 0 if there is none."""
        return max(frames / self.most_frames, seconds / self.most_seconds)

    def get(self, key: str, default: Any = None) -> Any:
        """`default` is for the key of an extension that is not installed."""
        if key not in FIELDS:
            return default
        if key in EXTENSION_FIELDS:
            return self.extension_settings.get(key, default_of(key))
        return functools.reduce(getattr, key.split("."), self)

    def set(self, key: str, value: Any) -> None:
        section, _, name = key.rpartition(".")
        if key in EXTENSION_FIELDS:
            others = {name: item for name, item in self.extension_settings.items() if name != key}
            self.extension_settings = others if value == default_of(key) else others | {key: value}
        else:
            setattr(getattr(self, section) if section else self, name, value)

    def as_layer(self) -> "Layer":
        return {key: copy.deepcopy(self.get(key)) for key in FIELDS}

    def as_tree(self) -> dict[str, Any]:
        tree: dict[str, Any] = {}
        for key, value in self.as_layer().items():
            section, _, name = key.rpartition(".")
            (tree.setdefault(section, {}) if section else tree)[name] = value
        return tree

    def section(self, module: Any) -> Any:
        """An extension's `Settings`, with this run's values."""
        return module.Settings(
            **{item.name: self.get(key) for key, item in EXTENSION_FIELDS.items() if item.owner is module.Settings}
        )


def default_of(key: str) -> Any:
    return copy.copy(FIELDS[key].default)


def _declared(owner: Any, prefix: str) -> Iterator[tuple[str, Declared]]:
    for name, kind in owner.__annotations__.items():
        if dataclasses.is_dataclass(kind):
            yield from _declared(kind, f"{name}.")
        elif name != "extension_settings":
            yield prefix + name, Declared(owner, name)


EXTENSION_FIELDS = {
    f"{getattr(module, 'OTHER_GROUPS', {}).get(name, module.GROUP)}.{name}": item
    for module in extension_modules()
    for name, item in _declared(module.Settings, "")
}
FIELDS = dict(_declared(Config, "")) | EXTENSION_FIELDS
"""The settings, and the facts that are saved with them."""
KEYS = {key: item for key, item in FIELDS.items() if not key.startswith("facts.")}

# These decide what the stored weights mean, so they follow a loaded model.
ARCHITECTURE_KEYS = (
    "env.frame_skip",
    "env.frame_stack",
    "env.grayscale",
    "env.resize",
    "facts.image_peaks",
    "facts.reads_planes",
    "env.keep_obs",
    "env.critic_only",
    "env.normalize_obs",
    "env.clip_obs",
    "env.normalize_images",
    "env.scale_images",
    "env.scale_one_hot",
    "env.variance_floor",
    "env.action_mask",
    "facts.mask_source",
    "network.model",
    "network.recurrent",
    "network.cell",
    "network.hidden_size",
    "network.skip_connection",
    "network.hidden_sizes",
    "network.value_sizes",
    "network.separate_critic",
    "network.activation",
    "network.use_layer_norm",
    "network.head",
    "network.action_gain",
    "network.last_action",
    "network.row_size",
    "env.centre_reward",
    "multi_agent.copies",
    "multi_agent.policies",
)


Layer = dict[str, Any]
"""Settings by dotted key, such as {"agent.lr": 0.001}."""
