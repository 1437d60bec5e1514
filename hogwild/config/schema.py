"""The settings schema. Every key is declared, documented and given its range here."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hogwild.config.algorithms import REGISTRY, Algorithm
from hogwild.config.declaring import (
    COPIES,
    DECAY,
    EPISODES,
    FRACTION,
    FRAMES,
    NOT_NEGATIVE,
    PATH,
    POSITIVE,
    WIDTH,
    between,
    extension_modules,
    one_of,
    setting,
)
from hogwild.errors import UsageError

ALGORITHMS = tuple(REGISTRY)
Section = TypeVar("Section")


@dataclass
class EnvConfig:
    id: str | None = setting(
        None, "A Gymnasium id, `package.module:Id`, `file.py:ClassOrFactory` or `file.fmu`", flag="env"
    )
    kwargs: dict[str, Any] = setting({}, "Arguments for the environment", flag="env-kwargs")
    wrappers: list[str] = setting(
        [], "Wrappers in order, each `module:Name` or `file.py:Name`, then any `k=v`", PATH, flag="wrapper NAME"
    )
    action_mask: str = setting("auto", "Use the legal actions that the environment shows", one_of("auto", "off"))
    opponent: str = setting(
        "random", "Turn-based games are scored against this: `random` or `file.py:rule`", PATH, flag="opponent RULE"
    )
    backend: str = setting(
        "auto", "What the workers step", one_of("auto", "gymnasium", "envpool", "ale", "vector"), flag="env-backend"
    )
    frame_skip: int = setting(1, "Frames that each action is held for", between(1, 1000))
    frame_stack: int = setting(1, "Recent observations that the policy sees at once", between(1, 64))
    grayscale: bool = setting(False, "Turn colour images grey")
    resize: int = setting(84, "Image sides longer than this are shrunk to it", between(4, 4096))
    keep_obs: int | None = setting(None, "The policy sees only the first this many Box values", between(1, 10**8))
    normalize_obs: bool = setting(True, "Standardise observations by their running statistics")
    clip_obs: bool = setting(False, "Then cut them off at ±10, as models of formats 1 to 3 do, and do not squash them")
    normalize_images: bool = setting(False, "Also standardise each pixel, where images are all that is seen")
    scale_images: bool = setting(True, "Subtract the mean image, and scale by the pixel that varies most")
    scale_one_hot: bool = setting(False, "Enlarge a one-hot value with the number of its choices")
    variance_floor: float = setting(0.0, "The least variance that an observation is taken to have", NOT_NEGATIVE)
    warmup_steps: int = setting(256, "Random steps that start the statistics", between(1, 10**8))
    freeze_after: int | None = setting(None, "Observation statistics stop changing at this many samples", FRAMES)
    normalize_reward: bool = setting(True, "Divide training rewards by the spread of the discounted return")
    centre_reward: bool = setting(False, "Also take their mean away, and let both follow the run's recent rewards")
    vary: list[str] = setting(
        [],
        "Arguments to draw anew for each episode, each `name=low..high` or `name=a,b,c`",
        PATH,
        flag="vary K=LOW..HIGH",
    )


@dataclass
class CollectorConfig:
    workers: int | None = setting(
        None, "Worker processes; null follows the usable cores", between(1, 1024), flag="workers"
    )
    num_envs: int | None = setting(None, "Environments a worker; null shares out `total_envs`", COPIES, flag="num-envs")
    total_envs: int = setting(16, "Environments over all workers, where `num_envs` is null", COPIES)
    num_steps: int = setting(20, "Decisions a rollout, in each environment", between(1, 10**6), flag="num-steps")
    total_frames: int | None = setting(
        None, "The budget in environment frames, over all workers", FRAMES, flag="timesteps"
    )
    max_frames_per_traj: int | None = setting(None, "Truncate episodes at this many frames", FRAMES)
    step_timeout: float = setting(60.0, "Seconds that one `step` or `reset` may take", POSITIVE, flag="step-timeout")
    overlap: bool = setting(False, "Synchronous algorithms: collect the next rollout while learning from this one")
    stagger: bool = setting(
        False, "If a worker's episodes all end together, cut the next ones once to put them out of step"
    )


@dataclass
class AgentConfig:
    lr: float = setting(1e-3, "The learning rate", POSITIVE, flag="lr")
    lr_min: float | None = setting(None, "The rate falls to this with progress; null keeps it constant", NOT_NEGATIVE)
    lr_decay_frames: int | None = setting(None, "Frames in which progress reaches 1; null is the whole budget", FRAMES)
    lr_decay_reward: float | None = setting(
        None, "Progress gets no further than the training return's share of this", POSITIVE
    )
    gamma: float = setting(0.99, "The discount", FRACTION, flag="gamma")
    gae_lambda: float = setting(0.95, "GAE's lambda for the policy; 1 gives n-step advantages", FRACTION, flag="tau")
    value_lambda: float | None = setting(None, "Lambda for the value targets; null is `gae_lambda`", FRACTION)
    normalize_advantages: bool = setting(False, "Standardise advantages over each rollout")
    scale_advantages: bool = setting(False, "Divide advantages by their size in recent rollouts")
    entropy_coeff: float = setting(0.01, "The weight of the entropy bonus", NOT_NEGATIVE, flag="entropy-coef")
    value_coeff: float = setting(0.5, "The weight of half the squared value error", NOT_NEGATIVE, flag="value-coef")
    lr_noise: float = setting(
        0.0, "Once a gaussian head's deviation is below this, the rate falls with it", NOT_NEGATIVE
    )
    noise: float = setting(1.0, "A3C: multiplies the deviation of continuous actions", between(0.01, 10))
    final_noise: float = setting(1.0, "A3C: multiplies that deviation again, phased in with progress", between(0.01, 1))
    log_barrier: float = setting(0.0, "Keeps every choice possible, and fades with progress", NOT_NEGATIVE)
    bound_cost: float = setting(0.0, "A penalty on the square of how far a mean action is past its bound", NOT_NEGATIVE)
    reuse: float = setting(0.0, "A3C: further updates on recent rollouts, for each new one", between(0, 100))
    reuse_share: float | None = setting(
        None, "A3C: unless the budget is in frames, those take at most this share of the environment's time", POSITIVE
    )
    reuse_clip: float | None = setting(None, "A3C: how far those may move an action's probability ratio", POSITIVE)


@dataclass
class NetworkConfig:
    model: str | None = setting(
        None, "The encoder; null is CONV on images and MLP elsewhere", one_of("MLP", "CONV"), flag="model"
    )
    encoder: str | None = setting(
        None, "Your own `nn.Module` in its place: `module:Name` or `file.py:Name`", PATH, flag="encoder NAME"
    )
    recurrent: bool = setting(True, "Put a recurrent cell after the encoder")
    cell: str = setting(
        "lstm", "The recurrent cell: `lstm`, `gru`, or your own as `file.py:Name`", PATH, flag="cell NAME"
    )
    hidden_size: int = setting(64, "The recurrent cell's width", WIDTH, flag="hidden-size")
    skip_connection: bool = setting(False, "The heads read the encoder's features too, beside the recurrent cell's")
    hidden_sizes: list[int] = setting([64, 64], "Widths of the encoder's dense layers", WIDTH)
    value_sizes: list[int] = setting([64], "Widths of the value head's hidden layers", WIDTH)
    separate_critic: bool = setting(False, "Give the value head an encoder of its own")
    activation: str = setting("leaky_relu", "The non-linearity", one_of("leaky_relu", "relu", "tanh", "elu", "silu"))
    use_layer_norm: bool = setting(False, "LayerNorm in every dense hidden layer")
    head: str = setting("bounded", "The distribution of continuous actions", one_of("bounded", "gaussian", "squashed"))
    log_std_init: float = setting(0.0, "The first log deviation of gaussian and squashed heads", between(-10, 2))
    head_scale: float = setting(1.0, "Multiplies the action head's first weights", POSITIVE)
    action_gain: float = setting(
        0.0, "Gaussian head: seek an unused action's scale, this many times as fast as a weight", between(0, 100)
    )
    last_action: bool = setting(False, "The MLP also reads the policy's last action")
    row_size: int = setting(
        0, "Where the action chooses a row of a table, the width of a network that all rows share", between(0, 4096)
    )
    max_bytes: int | None = setting(
        None, "Narrow the network until its C header fits this much flash", FRAMES, flag="max-bytes"
    )

    def __post_init__(self) -> None:
        # Never saved, and set only from what the user passes, so that opening a model imports nothing.
        self.code: dict[str, Callable[..., Any]] = {}
        """The user's own `encoder` and `cell`."""

    @property
    def own_code(self) -> dict[str, str]:
        """The names of those."""
        named = {"encoder": self.encoder, "cell": self.cell if ":" in self.cell else None}
        return {role: name for role, name in named.items() if name}


@dataclass
class PPOConfig:
    clip_epsilon: float = setting(0.2, "How far the probability ratio may move", POSITIVE)
    kl_coeff: float = setting(0.0, "The first weight of the adaptive KL penalty; 0 is off", NOT_NEGATIVE)
    kl_target: float = setting(0.01, "The KL that the penalty steers towards", POSITIVE)
    num_epochs: int = setting(10, "Passes over each rollout", between(1, 1000))
    sub_batch_size: int = setting(64, "Decisions a minibatch", between(1, 10**9))
    target_kl: float | None = setting(None, "End the epochs once the KL passes 1.5 times this", POSITIVE)


@dataclass
class SACConfig:
    target_noise: float = setting(0.15, "The entropy aimed at is that of noise with this deviation", POSITIVE)


@dataclass
class DQNConfig:
    epsilon: float = setting(0.02, "The share of random actions, once it has fallen from 1", FRACTION)
    epsilon_frames: int = setting(10_000, "The frames that it falls over", FRAMES)


@dataclass
class TaskFacts:
    """What a run found out about its task. It is saved beside the settings, but nobody chooses it."""

    image_peaks: dict[str, float] = setting({}, "The value that reads as 1 in each image of small codes")
    reads_planes: bool = setting(False, "Whether planes of zeros and ones are images, and are not centred")
    mask_source: str | None = setting(None, "Where the action mask was found", one_of("observation", "info", "method"))
    fingerprint: str | None = setting(None, "Identifies the environment's code")
    episode_frames: int | None = setting(None, "The length of an episode, if it is long", FRAMES)
    info_shapes: dict[str, list[int]] = setting({}, "The numbers in `info` that hindsight keeps")
    deterministic: bool = setting(False, "Whether the task was seen to leave nothing to chance")
    baseline: str | None = setting(None, "The rule that the policy is compared with, given or implied")
    zero_sum: bool = setting(False, "Whether the agents' returns were seen to add up to the same in every episode")
    ignores_seed: bool = setting(False, "Whether episodes were seen to depend on more than their seed")
    slow_steps: bool = setting(False, "Whether a step takes so long that each frame of evaluation counts")
    reward_threshold: float | None = setting(None, "The score at which the environment calls itself solved")
    batched: bool = setting(False, "Whether the simulator steps many copies in one call")
    batch_size: int | None = setting(None, "The copies of a batch that has a size of its own", COPIES)
    observation_names: list[str] = setting([], "Of each value in an observation, if the environment gives them")
    action_names: list[str] = setting([], "The same for an action")
    units: dict[str, str] = setting({}, "Their units, by name")
    step_seconds: float | None = setting(None, "The simulated time of a frame, if the environment gives it", POSITIVE)
    traits: list[str] = setting([], "What the run took the task for, when it chose its presets")
    given: list[str] = setting([], "The keys that the user has set, which a resumed run must not choose anew")
    derived: dict[str, Any] = setting({}, "What the run chose for the other keys, where that is not the default")
    checksum: int = setting(0, "Of the settings, by which a later run sees that this file has been changed")
    validation: dict[str, Any] = setting({}, "Those facts in which the validation task may differ")


@dataclass
class OptimizerConfig:
    name: str = setting("Adam", "The update rule", one_of("Adam", "RMSprop"), flag="optimizer")
    shared: bool = setting(True, "A3C: all workers use one set of moments", flag="shared-optimizer")
    amsgrad: bool = setting(False, "Adam: divide by the running maximum of the second moment", flag="amsgrad")
    amsgrad_mix: float = setting(1.0, "AMSGrad: the maximum's share, against the second moment itself", FRACTION)
    betas: list[float] = setting([0.9, 0.999], "Adam: the decay of the two moments", DECAY, flag="betas BETA")
    alpha: float = setting(0.99, "RMSprop: the decay of the second moment", DECAY)
    eps: float = setting(1e-8, "Added to the divisor", between(1e-30, 1), flag="opt-eps")
    max_grad_norm: float | None = setting(None, "Clip the gradient to this norm", POSITIVE)
    whiten: bool = setting(False, "Decorrelate each dense layer's gradient before the update rule sees it")


@dataclass
class TrainingConfig:
    compile: bool = setting(False, "Run the learner's network through `torch.compile`")
    kernel: bool = setting(
        True, "Run the network's layers in the compiled kernel, which is faster than torch", flag="kernel"
    )
    max_seconds: float | None = setting(None, "The budget in seconds", POSITIVE, flag="max-seconds")
    gpu_ids: list[int] = setting(
        [-1], "GPUs to spread the workers over; -1 is the CPU", between(-1, 1023), flag="gpu-ids ID"
    )
    learner_gpu: int | None = setting(
        None, "A single learner uses this GPU, wherever the workers are", between(0, 1023), flag="learner-gpu ID"
    )
    checkpoint_seconds: float = setting(15.0, "Seconds between saves of `latest.dat`", POSITIVE)
    load: str | None = setting(
        None, "Start from this model; `auto` is the environment's in `load_model_dir`", PATH, flag="load [PATH]"
    )
    load_rms_data: str | None = setting(
        None, "Load these statistics (or `auto`, from `rms_data/`) and freeze them", PATH, flag="load-rms-data [PATH]"
    )
    adapt: bool = setting(True, "Choose settings that were not given from what the task shows")


@dataclass
class ReplayConfig:
    size: int = setting(
        1_000_000, "Decisions that the buffer holds; the budget may make it smaller", between(100, 10**9)
    )
    batch_size: int = setting(128, "Decisions an update", between(1, 10**6))
    updates_per_step: float | None = setting(
        None, "Fixes the updates for each decision; null lets them follow the time", POSITIVE
    )
    least_updates: float = setting(0.5, "Otherwise, workers wait for this many updates a decision", POSITIVE)
    most_updates: float = setting(4.0, "And the learner waits, rather than make more than this many", POSITIVE)
    n_steps: int = setting(3, "Rewards that a target adds up before it bootstraps", between(1, 32))
    target_rate: float = setting(0.01, "How far the target network moves towards the learnt one in an update", FRACTION)
    hindsight: float = setting(0.8, "The share of samples whose goal becomes one that was reached later", FRACTION)


@dataclass
class EvalConfig:
    stop_when_solved: bool = setting(
        False, "Look for a solved model, and end the run on finding one", flag="stop-when-solved"
    )
    check_solved: bool = setting(False, "Look for a solved model, and keep training", flag="model-300-check")
    solved_reward: float | None = setting(
        None, "The mean reward that solves; null is the environment's threshold", flag="solved-reward"
    )
    solved_episodes: int = setting(100, "Fresh episodes that confirm a solve, at the least", EPISODES)
    episodes: int = setting(4, "Episodes that every snapshot plays", EPISODES)
    screen_episodes: int = setting(20, "Episodes on which a snapshot is compared with the best, at the most", EPISODES)
    patience: float = setting(
        1.5, "How many times longer a run grows before a marginal snapshot is confirmed", between(1, 100)
    )
    max_episode_frames: int = setting(10_000, "Ends greedy episodes where nothing else sets a limit", FRAMES)
    interval_frames: int | None = setting(None, "Evaluate at fixed frame counts, not by `cpu_share`", FRAMES)
    cpu_share: float = setting(
        0.02, "The evaluator's share of the cores until a snapshot is promising", between(1e-4, 1)
    )
    step_share: float | None = setting(
        None, "The evaluator also rests to keep its frames near this share of training's", POSITIVE
    )
    average_frames: int = setting(0, "Evaluate weights averaged over about this many frames", between(0, 10**15))
    num_envs: int | None = setting(None, "The most environments that one process opens to evaluate", COPIES)
    baseline: str | None = setting(
        None, "The rule to beat: `file.py:Rule`, a `.dat` file or `random`", PATH, flag="baseline RULE"
    )
    env: str | None = setting(
        None, "A validation task, which gives all scores and is never trained on", PATH, flag="eval-env"
    )
    env_kwargs: dict[str, Any] = setting(
        {}, "Its arguments; without `eval.env`, those that differ from training's", flag="eval-env-kwargs"
    )


@dataclass
class MultiAgentConfig:
    copies: int = setting(1, "Run this many copies of a Gymnasium environment as agents", between(1, 1024))
    policies: dict[str, str] = setting({}, "Agent name or glob to policy name; empty shares among like agents")


@dataclass
class ClusterConfig:
    address: str | None = setting(
        None, "Train on the Ray cluster at HOST:PORT or `auto`; `local` starts one", PATH, flag="ray-address"
    )
    gpus_per_worker: float = setting(
        0.0, "GPUs that each worker asks Ray for; fractions share one", between(0, 1), flag="gpus-per-worker SHARE"
    )
    max_staleness: int = setting(8, "A3C: rollouts that a worker may make between two exchanges", between(1, 10_000))


@dataclass
class OutputConfig:
    log_dir: str = setting("logs", "The folder of the episode log", PATH, flag="log-dir")
    save_model_dir: str = setting("trained_models", "Where the best model is published", PATH, flag="save-model-dir")
    load_model_dir: str = setting(
        "trained_models", "Where a model is looked up by environment", PATH, flag="load-model-dir"
    )
    tensorboard: bool = setting(False, "Write TensorBoard event files", flag="tensorboard-logger")
    record_seconds: float = setting(2.0, "Seconds between training records", POSITIVE)
    callback_frames: int = setting(1000, "Frames between two calls of the callbacks, or 1% of the run if more", FRAMES)
    quiet: bool = setting(False, "Print only warnings and errors", flag="quiet")
    link_latest: bool = setting(True, "Point `runs/latest` at this run's folder")


@dataclass
class WandbConfig:
    enabled: bool = setting(False, "Send the metrics and settings to Weights & Biases")
    mode: str = setting("online", "Upload now, or keep for `wandb sync`", one_of("online", "offline"))
    project: str = setting("hogwild", "The W&B project")
    entity: str | None = setting(None, "The W&B user or team")


@dataclass
class Config:
    algo: str = setting("a3c", "The algorithm", one_of(*ALGORITHMS), flag="algo")
    learner: str | None = setting(None, "Your own subclass of that algorithm; `--algo file.py:Name` sets it", PATH)
    extensions: list[str] = setting(
        [], "Your own extensions, each `file.py:Name` and then any `k=v`", PATH, flag="extension NAME"
    )
    seed: int = setting(1, "Seeds every random stream", between(0, 2**63 - 1), flag="seed")
    run_dir: str | None = setting(None, "The run's folder; null makes a new one under `runs/`", PATH, flag="run-dir")
    env: EnvConfig = field(default_factory=EnvConfig)
    collector: CollectorConfig = field(default_factory=CollectorConfig)
    agent: AgentConfig = field(default_factory=AgentConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    replay: ReplayConfig = field(default_factory=ReplayConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    multi_agent: MultiAgentConfig = field(default_factory=MultiAgentConfig)
    cluster: ClusterConfig = field(default_factory=ClusterConfig)
    output: OutputConfig = field(default_factory=OutputConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)
    network: NetworkConfig = field(default_factory=NetworkConfig)
    ppo: PPOConfig = field(default_factory=PPOConfig)
    sac: SACConfig = field(default_factory=SACConfig)
    dqn: DQNConfig = field(default_factory=DQNConfig)
    facts: TaskFacts = field(default_factory=TaskFacts)
    extension_settings: dict[str, Any] = field(default_factory=dict)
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
        return bool(self.collector.max_frames_per_traj) or self.eval.max_episode_frames != EvalConfig.max_episode_frames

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
    def dedicated_learner(self) -> bool:
        """Whether rank 0 only learns, while `workers` others collect."""
        apart = self.collector.overlap or bool(self.cluster.address) or self.training.learner_gpu is not None
        return self.algorithm.replay or (self.algorithm.shared_batch and apart)

    @property
    def ranks(self) -> int:
        return self.workers + self.dedicated_learner

    @property
    def env_id(self) -> str:
        if not self.env.id:
            raise UsageError("No environment is named. Pass --env with a Gymnasium id, or with FILE.py:CLASS.")
        return self.env.id

    def shares_spent(self, frames: float, seconds: float) -> tuple[float, float]:
        """Of the budget in frames and of that in seconds. Each is 0 if there is none."""
        return frames / (self.collector.total_frames or math.inf), seconds / (self.training.max_seconds or math.inf)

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

    def section(self, kind: type[Section]) -> Section:
        """An extension's `Settings`, with this run's values."""
        return kind(**{item.name: self.get(item.metadata["key"]) for item in dataclasses.fields(kind)})  # type: ignore[arg-type]


def default_of(key: str) -> Any:
    declared = FIELDS[key]
    return declared.default if declared.default_factory is dataclasses.MISSING else declared.default_factory()


def _declared(section: Any, prefix: str) -> Iterator[tuple[str, dataclasses.Field[Any]]]:
    for item in dataclasses.fields(section):
        if dataclasses.is_dataclass(item.type):
            yield from _declared(item.type, f"{prefix}{item.name}.")
        elif item.metadata:
            yield prefix + item.name, item


EXTENSION_FIELDS = {
    item.metadata["key"]: item for module in extension_modules() for item in dataclasses.fields(module.Settings)
}
FIELDS = dict(_declared(Config, "")) | EXTENSION_FIELDS
"""The settings, and the facts that are saved with them."""
KEYS = {key: item for key, item in FIELDS.items() if not key.startswith("facts.")}

FLAGS = {item.metadata["flag"].split()[0]: key for key, item in KEYS.items() if "flag" in item.metadata}
"""By name, the key of each. The command line and Trainer's keyword arguments share them."""

# These decide what the stored weights mean, so they follow a loaded model.
ARCHITECTURE_KEYS = (
    "env.frame_skip",
    "env.frame_stack",
    "env.grayscale",
    "env.resize",
    "facts.image_peaks",
    "facts.reads_planes",
    "env.keep_obs",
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
