"""Short names for settings, shared by the command line and Trainer's keyword arguments."""

from typing import Any, NamedTuple


class Flag(NamedTuple):
    key: str
    options: dict[str, Any] = {}  # noqa: RUF012
    """Extra arguments for argparse."""


SWITCH = {"action": "store_const", "const": True}
OPTIONAL_PATH = {"nargs": "?", "const": "auto", "metavar": "PATH"}

FLAGS = {
    "env": Flag("env.id"),
    "env-kwargs": Flag("env.kwargs", {"nargs": "+", "action": "extend", "metavar": "K=V"}),
    "env-backend": Flag("env.backend"),
    "algo": Flag("algo"),
    "seed": Flag("seed"),
    "run-dir": Flag("run_dir"),
    "timesteps": Flag("collector.total_frames"),
    "max-seconds": Flag("training.max_seconds"),
    "stop-when-solved": Flag("eval.stop_when_solved", {"negatable": True}),
    "model-300-check": Flag("eval.check_solved", SWITCH),
    "solved-reward": Flag("eval.solved_reward"),
    "workers": Flag("collector.workers"),
    "num-envs": Flag("collector.num_envs"),
    "num-steps": Flag("collector.num_steps"),
    "step-timeout": Flag("collector.step_timeout"),
    "gpu-ids": Flag("training.gpu_ids", {"nargs": "+", "metavar": "ID"}),
    "ray-address": Flag("cluster.address"),
    "gpus-per-worker": Flag("cluster.gpus_per_worker", {"metavar": "SHARE"}),
    "scenario": Flag("scenario.name"),
    "notify": Flag("scenario.notify", {"metavar": "LEVEL"}),
    "model": Flag("agent.model"),
    "hidden-size": Flag("agent.hidden_size"),
    "lr": Flag("agent.lr"),
    "gamma": Flag("agent.gamma"),
    "tau": Flag("agent.gae_lambda"),
    "entropy-coef": Flag("agent.entropy_coeff"),
    "value-coef": Flag("agent.value_coeff"),
    "rew-clip": Flag("env.reward_floor"),
    "optimizer": Flag("optimizer.name"),
    "shared-optimizer": Flag("optimizer.shared", {"negatable": True}),
    "amsgrad": Flag("optimizer.amsgrad", {"negatable": True}),
    "betas": Flag("optimizer.betas", {"nargs": "+", "metavar": "BETA"}),
    "opt-eps": Flag("optimizer.eps"),
    "load": Flag("training.load", OPTIONAL_PATH),
    "load-rms-data": Flag("training.load_rms_data", OPTIONAL_PATH),
    "load-model-dir": Flag("output.load_model_dir"),
    "save-model-dir": Flag("output.save_model_dir"),
    "log-dir": Flag("output.log_dir"),
    "tensorboard-logger": Flag("output.tensorboard", SWITCH),
    "quiet": Flag("output.quiet", SWITCH),
}
