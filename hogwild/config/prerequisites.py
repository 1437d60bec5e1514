"""Settings that only adjust something else, which must then be switched on."""

from collections.abc import Callable

from hogwild.config.schema import Config

PREREQUISITES: list[tuple[str, Callable[[Config], object], str]] = [
    (
        "network.hidden_size network.skip_connection network.cell",
        lambda config: config.network.recurrent,
        "a recurrent cell: network.recurrent=true. The dense layers' widths are network.hidden_sizes",
    ),
    (
        "network.model",
        lambda config: not config.network.encoder,
        "the built-in encoder, which --encoder replaces",
    ),
    ("network.log_std_init", lambda config: config.network.head != "bounded", "network.head=gaussian"),
    ("network.action_gain agent.lr_noise", lambda config: config.network.head == "gaussian", "network.head=gaussian"),
    ("network.q_sizes", lambda config: config.get("agent.q_gradient"), "agent.q_gradient above 0"),
    ("ppo.kl_target", lambda config: config.ppo.kl_coeff, "a KL penalty: ppo.kl_coeff above 0"),
    ("optimizer.betas optimizer.amsgrad", lambda config: config.optimizer.name == "Adam", "--optimizer Adam"),
    ("optimizer.amsgrad_mix", lambda config: config.optimizer.amsgrad, "--amsgrad"),
    ("optimizer.alpha", lambda config: config.optimizer.name == "RMSprop", "--optimizer RMSprop"),
    ("agent.reuse_share", lambda config: config.agent.reuse, "agent.reuse above 0"),
    ("agent.reuse_clip", lambda config: config.agent.reuse or config.uses_vtrace, "agent.reuse above 0"),
    ("env.centre_reward", lambda config: config.env.normalize_reward, "env.normalize_reward=true"),
    (
        "env.normalize_images env.freeze_after env.variance_floor",
        lambda config: config.env.normalize_obs,
        "env.normalize_obs=true",
    ),
    (
        "replay.least_updates replay.most_updates",
        lambda config: not config.replay.updates_per_step,
        "replay.updates_per_step=null",
    ),
    ("cluster.gpus_per_worker cluster.max_staleness", lambda config: config.cluster.address, "--ray-address"),
    ("wandb.mode wandb.project wandb.entity", lambda config: config.wandb.enabled, "wandb.enabled=true"),
]
"""The keys, whether they have an effect, and what they need for one."""
