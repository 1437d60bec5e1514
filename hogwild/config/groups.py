"""Every setting, with its type, range, default and meaning. Its key is its group's name, a dot, and its own."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field

from hogwild.config.declaring import (
    Copies,
    Decay,
    Episodes,
    Fraction,
    Frames,
    Name,
    NotNegative,
    Positive,
    Width,
    Widths,
    between,
    section,
)


@section
class EnvConfig:
    id: str | None = None
    """A Gymnasium id, `package.module:Id`, `file.py:ClassOrFactory` or `file.fmu`."""
    kwargs: dict[str, Any] = {}
    """Arguments for the environment."""
    wrappers: list[Name] = []
    """Wrappers in order, each `module:Name` or `file.py:Name`, then any `k=v`."""
    action_mask: Literal["auto", "off"] = "auto"
    """Use the legal actions that the environment shows."""
    opponent: Name = "random"
    """Turn-based games are scored against this: `random` or `file.py:rule`."""
    backend: Literal["auto", "gymnasium", "envpool", "ale", "vector"] = "auto"
    """What the workers step."""
    frame_skip: Annotated[int, between(1, 1000)] = 1
    """Frames that each action is held for."""
    frame_stack: Annotated[int, between(1, 64)] = 1
    """Recent observations that the policy sees at once."""
    grayscale: bool = False
    """Turn colour images grey."""
    resize: Annotated[int, between(4, 4096)] = 84
    """Image sides longer than this are shrunk to it."""
    keep_obs: Annotated[int, between(1, 10**8)] | None = None
    """The policy sees only the first this many Box values."""
    critic_only: list[Name] = []
    """Entries of a Dict observation that only the critic reads."""
    normalize_obs: bool = True
    """Standardise observations by their running statistics."""
    clip_obs: bool = False
    """Then cut them off at ±10, as models of formats 1 to 3 do, and do not squash them."""
    normalize_images: bool = False
    """Also standardise each pixel, where images are all that is seen."""
    scale_images: bool = True
    """Subtract the mean image, and scale by the pixel that varies most."""
    scale_one_hot: bool = False
    """Enlarge a one-hot value with the number of its choices."""
    variance_floor: NotNegative = 0.0
    """The least variance that an observation is taken to have."""
    warmup_steps: Annotated[int, between(1, 10**8)] = 256
    """Random steps that start the statistics."""
    freeze_after: Frames | None = None
    """Observation statistics stop changing at this many samples."""
    normalize_reward: bool = True
    """Divide training rewards by the spread of the discounted return."""
    centre_reward: bool = False
    """Also take their mean away, and let both follow the run's recent rewards."""
    vary: list[Name] = []
    """Arguments to draw anew for each episode, each `name=low..high` or `name=a,b,c`."""


@section
class CollectorConfig:
    workers: Annotated[int, between(1, 1024)] | None = None
    """Worker processes; null follows the usable cores."""
    num_envs: Copies | None = None
    """Environments a worker; null shares out `total_envs`."""
    total_envs: Copies = 16
    """Environments over all workers, where `num_envs` is null."""
    num_steps: Annotated[int, between(1, 10**6)] = 20
    """Decisions a rollout, in each environment."""
    total_frames: Frames | None = None
    """The budget in environment frames, over all workers."""
    max_frames_per_traj: Frames | None = None
    """Truncate episodes at this many frames."""
    step_timeout: Positive = 60.0
    """Seconds that one `step` or `reset` may take."""
    stagger: bool = False
    """If a worker's episodes all end together, cut the next ones once to put them out of step."""


@section
class AgentConfig:
    lr: Positive = 1e-3
    """The learning rate."""
    lr_min: NotNegative | None = None
    """The rate falls to this with progress; null keeps it constant."""
    lr_decay_frames: Frames | None = None
    """Frames in which progress reaches 1; null is the whole budget."""
    lr_decay_reward: Positive | None = None
    """Progress gets no further than the training return's share of this."""
    gamma: Fraction = 0.99
    """The discount."""
    gae_lambda: Fraction = 0.95
    """GAE's lambda for the policy; 1 gives n-step advantages."""
    value_lambda: Fraction | None = None
    """Lambda for the value targets; null is `gae_lambda`."""
    normalize_advantages: bool = False
    """Standardise advantages over each rollout."""
    scale_advantages: bool = False
    """Divide advantages by their size in recent rollouts."""
    entropy_coeff: NotNegative = 0.01
    """The weight of the entropy bonus."""
    value_coeff: NotNegative = 0.5
    """The weight of half the squared value error."""
    lr_noise: NotNegative = 0.0
    """Once a gaussian head's deviation is below this, the rate falls with it."""
    noise: Annotated[float, between(0.01, 10)] = 1.0
    """A3C: multiplies the deviation of continuous actions."""
    final_noise: Annotated[float, between(0.01, 1)] = 1.0
    """A3C: multiplies that deviation again, phased in with progress."""
    log_barrier: NotNegative = 0.0
    """Keeps every choice possible, and fades with progress."""
    barrier_below: Positive | None = None
    """It pulls only on a choice below this share of an even chance; null is on all."""
    bound_cost: NotNegative = 0.0
    """A penalty on the square of how far a mean action is past its bound."""
    reuse: Annotated[float, between(0, 100)] = 0.0
    """A3C: further updates on recent rollouts, for each new one."""
    reuse_share: Positive | None = None
    """A3C: unless the budget is in frames, those take at most this share of the environment's time."""
    reuse_clip: Positive | None = None
    """A3C: how far those may move an action's probability ratio."""
    vtrace: bool = False
    """A3C: learn from a new rollout with the newest weights, not those that played it."""


@section
class NetworkConfig:
    model: Literal["MLP", "CONV"] | None = None
    """The encoder; null is CONV on images and MLP elsewhere."""
    encoder: Name | None = None
    """Your own `nn.Module` in its place: `module:Name` or `file.py:Name`."""
    recurrent: bool = True
    """Put a recurrent cell after the encoder."""
    cell: Name = "lstm"
    """The recurrent cell: `lstm`, `gru`, or your own as `file.py:Name`."""
    hidden_size: Width = 64
    """The recurrent cell's width."""
    skip_connection: bool = False
    """The heads read the encoder's features too, beside the recurrent cell's."""
    hidden_sizes: Widths = [64, 64]
    """Widths of the encoder's dense layers."""
    value_sizes: Widths = [64]
    """Widths of the value head's hidden layers."""
    q_sizes: Widths = []
    """Widths of the two critics that `agent.q_gradient` needs."""
    separate_critic: bool = False
    """Give the value head an encoder of its own."""
    activation: Literal["leaky_relu", "relu", "tanh", "elu", "silu"] = "leaky_relu"
    """The non-linearity."""
    use_layer_norm: bool = False
    """LayerNorm in every dense hidden layer."""
    head: Literal["bounded", "gaussian", "squashed"] = "bounded"
    """The distribution of continuous actions."""
    log_std_init: Annotated[float, between(-10, 2)] = 0.0
    """The first log deviation of gaussian and squashed heads."""
    head_scale: Positive = 1.0
    """Multiplies the action head's first weights."""
    action_gain: Annotated[float, between(0, 100)] = 0.0
    """Gaussian head: seek an unused action's scale, this many times as fast as a weight."""
    last_action: bool = False
    """The MLP also reads the policy's last action."""
    row_size: Annotated[int, between(0, 4096)] = 0
    """Where the action chooses a row of a table, the width of a network that all rows share."""
    max_bytes: Frames | None = None
    """Narrow the network until its C header fits this much flash."""

    def __post_init__(self) -> None:
        # Never saved, and set only from what the user passes, so that opening a model imports nothing.
        self.code: dict[str, Callable[..., Any]] = {}
        """The user's own `encoder` and `cell`."""

    @property
    def own_code(self) -> dict[str, str]:
        """The names of those."""
        named = {"encoder": self.encoder, "cell": self.cell if ":" in self.cell else None}
        return {role: name for role, name in named.items() if name}


@section
class PPOConfig:
    clip_epsilon: Positive = 0.2
    """How far the probability ratio may move."""
    kl_coeff: NotNegative = 0.0
    """The first weight of the adaptive KL penalty; 0 is off."""
    kl_target: Positive = 0.01
    """The KL that the penalty steers towards."""
    num_epochs: Annotated[int, between(1, 1000)] = 10
    """Passes over each rollout."""
    sub_batch_size: Annotated[int, between(1, 10**9)] = 64
    """Decisions a minibatch."""
    target_kl: Positive | None = None
    """End the epochs once the KL passes 1.5 times this."""


@section
class SACConfig:
    target_noise: Positive = 0.15
    """The entropy aimed at is that of noise with this deviation."""


@section
class DQNConfig:
    epsilon: Fraction = 0.02
    """The share of random actions, once it has fallen from 1."""
    epsilon_frames: Frames = 10_000
    """The frames that it falls over."""


@section
class TaskFacts:
    """What a run found out about its task. It is saved beside the settings, but nobody chooses it."""

    image_peaks: dict[str, float] = {}
    """In a model of formats 2 to 4, the value that reads as 1 in each image of small codes."""
    reads_planes: bool = False
    """Whether planes of zeros and ones are images, and are not centred."""
    mask_source: Literal["observation", "info", "method"] | None = None
    """Where the action mask was found."""
    fingerprint: str | None = None
    """Identifies the environment's code."""
    episode_frames: Frames | None = None
    """The length of an episode, if it is long."""
    info_shapes: dict[str, list[int]] = {}
    """The numbers in `info` that hindsight keeps."""
    deterministic: bool = False
    """Whether the task was seen to leave nothing to chance."""
    baseline: str | None = None
    """The rule that the policy is compared with, given or implied."""
    zero_sum: bool = False
    """Whether the agents' returns were seen to add up to the same in every episode."""
    ignores_seed: bool = False
    """Whether episodes were seen to depend on more than their seed."""
    slow_steps: bool = False
    """Whether a step takes so long that each frame of evaluation counts."""
    reward_threshold: float | None = None
    """The score at which the environment calls itself solved."""
    batched: bool = False
    """Whether the simulator steps many copies in one call."""
    batch_size: Copies | None = None
    """The copies of a batch that has a size of its own."""
    observation_names: list[str] = []
    """Of each value in an observation, if the environment gives them."""
    action_names: list[str] = []
    """The same for an action."""
    units: dict[str, str] = {}
    """Their units, by name."""
    step_seconds: Positive | None = None
    """The simulated time of a frame, if the environment gives it."""
    traits: list[str] = []
    """What the run took the task for, when it chose its presets."""
    given: list[str] = []
    """The keys that the user has set, which a resumed run must not choose anew."""
    derived: dict[str, Any] = {}
    """What the run chose for the other keys, where that is not the default."""
    checksum: int = 0
    """Of the settings, by which a later run sees that this file has been changed."""
    unscaled: dict[str, Any] = {}
    """The settings that the number of workers has changed, as two workers would have them."""
    validation: dict[str, Any] = {}
    """Those facts in which the validation task may differ."""


@section
class OptimizerConfig:
    name: Literal["Adam", "RMSprop"] = "Adam"
    """The update rule."""
    shared: bool = True
    """A3C: all workers use one set of moments."""
    amsgrad: bool = False
    """Adam: divide by the running maximum of the second moment."""
    amsgrad_mix: Fraction = 1.0
    """AMSGrad: the maximum's share, against the second moment itself."""
    betas: Annotated[list[Decay], Field(min_length=2, max_length=2)] = [0.9, 0.999]
    """Adam: the decay of the two moments."""
    alpha: Decay = 0.99
    """RMSprop: the decay of the second moment."""
    eps: Annotated[float, between(1e-30, 1)] = 1e-8
    """Added to the divisor."""
    max_grad_norm: Positive | None = None
    """Clip the gradient to this norm."""
    whiten: bool = False
    """Decorrelate each dense layer's gradient before the update rule sees it."""


@section
class TrainingConfig:
    kernel: bool = True
    """Run the network's layers in the compiled kernel, which is faster than torch."""
    max_seconds: Positive | None = None
    """The budget in seconds."""
    gpu_ids: Annotated[list[Annotated[int, between(-1, 1023)]], Field(min_length=1)] = [-1]
    """The GPUs that learn, while the workers play on the CPU; -1 alone is none."""
    learner_gpu: Annotated[int, between(0, 1023)] | None = None
    """One such GPU, in place of `gpu_ids`."""
    checkpoint_seconds: Positive = 15.0
    """Seconds between saves of `latest.dat`."""
    load: Name | None = None
    """Start from this model; `auto` is the environment's in `load_model_dir`."""
    load_rms_data: Name | None = None
    """Load these statistics (or `auto`, from `rms_data/`) and freeze them."""
    adapt: bool = True
    """Choose settings that were not given from what the task shows."""


@section
class ReplayConfig:
    size: Annotated[int, between(100, 10**9)] = 1_000_000
    """Decisions that the buffer holds; the budget may make it smaller."""
    batch_size: Annotated[int, between(1, 10**6)] = 128
    """Decisions an update."""
    updates_per_step: Positive | None = None
    """Fixes the updates for each decision; null lets them follow the time."""
    least_updates: Positive = 0.5
    """Otherwise, workers wait for this many updates a decision."""
    most_updates: Positive = 4.0
    """And the learner waits, rather than make more than this many."""
    n_steps: Annotated[int, between(1, 32)] = 3
    """Rewards that a target adds up before it bootstraps."""
    target_rate: Fraction = 0.01
    """How far the target network moves towards the learnt one in an update."""
    hindsight: Fraction = 0.8
    """The share of samples whose goal becomes one that was reached later."""


@section
class EvalConfig:
    stop_when_solved: bool = False
    """Look for a solved model, and end the run on finding one."""
    check_solved: bool = False
    """Look for a solved model, and keep training."""
    solved_reward: float | None = None
    """The mean reward that solves; null is the environment's threshold."""
    solved_episodes: Episodes = 100
    """Fresh episodes that confirm a solve, at the least."""
    episodes: Episodes = 4
    """Episodes that every snapshot plays."""
    screen_episodes: Episodes = 20
    """Episodes on which a snapshot is compared with the best, at the most."""
    patience: Annotated[float, between(1, 100)] = 1.5
    """How many times longer a run grows before a marginal snapshot is confirmed."""
    max_episode_frames: Frames = 10_000
    """Ends greedy episodes where nothing else sets a limit."""
    interval_frames: Frames | None = None
    """Evaluate at fixed frame counts, not by `cpu_share`."""
    cpu_share: Annotated[float, between(1e-4, 1)] = 0.02
    """The evaluator's share of the cores until a snapshot is promising."""
    step_share: Positive | None = None
    """The evaluator also rests to keep its frames near this share of training's."""
    average_frames: Annotated[int, between(0, 10**15)] = 0
    """Evaluate weights averaged over about this many frames."""
    num_envs: Copies | None = None
    """The most environments that one process opens to evaluate."""
    baseline: Name | None = None
    """The rule to beat: `file.py:Rule`, a `.dat` file or `random`."""
    env: Name | None = None
    """A validation task, which gives all scores and is never trained on."""
    env_kwargs: dict[str, Any] = {}
    """Its arguments; without `eval.env`, those that differ from training's."""


@section
class MultiAgentConfig:
    copies: Annotated[int, between(1, 1024)] = 1
    """Run this many copies of a Gymnasium environment as agents."""
    policies: dict[str, str] = {}
    """Agent name or glob to policy name; empty shares among like agents."""


@section
class ClusterConfig:
    address: Name | None = None
    """Train on the Ray cluster at HOST:PORT or `auto`; `local` starts one."""
    gpus_per_worker: Fraction = 0.0
    """GPUs that each worker asks Ray for; fractions share one."""
    max_staleness: Annotated[int, between(1, 10_000)] = 8
    """A3C: rollouts that a worker may make between two exchanges."""


@section
class OutputConfig:
    log_dir: Name = "logs"
    """The folder of the episode log."""
    save_model_dir: Name = "trained_models"
    """Where the best model is published."""
    load_model_dir: Name = "trained_models"
    """Where a model is looked up by environment."""
    tensorboard: bool = False
    """Write TensorBoard event files."""
    record_seconds: Positive = 2.0
    """Seconds between training records."""
    callback_frames: Frames = 1000
    """Frames between two calls of the callbacks, or 1% of the run if more."""
    quiet: bool = False
    """Print only warnings and errors."""
    link_latest: bool = True
    """Point `runs/latest` at this run's folder."""


@section
class WandbConfig:
    enabled: bool = False
    """Send the metrics and settings to Weights & Biases."""
    mode: Literal["online", "offline"] = "online"
    """Upload now, or keep for `wandb sync`."""
    project: str = "hogwild"
    """The W&B project."""
    entity: str | None = None
    """The W&B user or team."""
