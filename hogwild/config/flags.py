"""Short names for settings, shared by the command line and Trainer's keyword arguments."""

from hogwild.config.declaring import SWITCH, Flag
from hogwild.config.schema import EXTENSION_FIELDS

ARGUMENTS = {"nargs": "+", "action": "extend", "metavar": "K=V"}
OPTIONAL_PATH = {"nargs": "?", "const": "auto", "metavar": "PATH"}

GROUPS = {
    "The task": {
        "env": Flag("env.id"),
        "env-kwargs": Flag("env.kwargs", ARGUMENTS),
        "vary": Flag("env.vary", {"action": "append", "metavar": "K=LOW..HIGH"}),
        "eval-env": Flag("eval.env"),
        "eval-env-kwargs": Flag("eval.env_kwargs", ARGUMENTS),
        "wrapper": Flag("env.wrappers", {"action": "append", "metavar": "NAME"}),
        "opponent": Flag("env.opponent", {"metavar": "RULE"}),
        "env-backend": Flag("env.backend"),
        "baseline": Flag("eval.baseline", {"metavar": "RULE"}),
        "max-bytes": Flag("network.max_bytes"),
    },
    "When to stop": {
        "timesteps": Flag("collector.total_frames"),
        "max-seconds": Flag("training.max_seconds"),
        "stop-when-solved": Flag("eval.stop_when_solved", {"negatable": True}),
        "model-300-check": Flag("eval.check_solved", SWITCH),
        "solved-reward": Flag("eval.solved_reward"),
    },
    "Learning": {
        "algo": Flag("algo"),
        "extension": Flag("extensions", {"action": "append", "metavar": "NAME"}),
        "seed": Flag("seed"),
        "model": Flag("network.model"),
        "encoder": Flag("network.encoder", {"metavar": "NAME"}),
        "cell": Flag("network.cell", {"metavar": "NAME"}),
        "hidden-size": Flag("network.hidden_size"),
        "lr": Flag("agent.lr"),
        "gamma": Flag("agent.gamma"),
        "tau": Flag("agent.gae_lambda"),
        "entropy-coef": Flag("agent.entropy_coeff"),
        "value-coef": Flag("agent.value_coeff"),
        "num-steps": Flag("collector.num_steps"),
    },
    "The optimizer": {
        "optimizer": Flag("optimizer.name"),
        "shared-optimizer": Flag("optimizer.shared", {"negatable": True}),
        "amsgrad": Flag("optimizer.amsgrad", {"negatable": True}),
        "betas": Flag("optimizer.betas", {"nargs": "+", "metavar": "BETA"}),
        "opt-eps": Flag("optimizer.eps"),
    },
    "Machines": {
        "workers": Flag("collector.workers"),
        "num-envs": Flag("collector.num_envs"),
        "kernel": Flag("training.kernel", {"negatable": True}),
        "step-timeout": Flag("collector.step_timeout"),
        "gpu-ids": Flag("training.gpu_ids", {"nargs": "+", "metavar": "ID"}),
        "learner-gpu": Flag("training.learner_gpu", {"metavar": "ID"}),
        "ray-address": Flag("cluster.address"),
        "gpus-per-worker": Flag("cluster.gpus_per_worker", {"metavar": "SHARE"}),
    },
    "Starting from a model": {
        "load": Flag("training.load", OPTIONAL_PATH),
        "load-rms-data": Flag("training.load_rms_data", OPTIONAL_PATH),
        "load-model-dir": Flag("output.load_model_dir"),
    },
    "Outputs": {
        "run-dir": Flag("run_dir"),
        "save-model-dir": Flag("output.save_model_dir"),
        "log-dir": Flag("output.log_dir"),
        "tensorboard-logger": Flag("output.tensorboard", SWITCH),
        "quiet": Flag("output.quiet", SWITCH),
    },
}
GROUPS["Optional features"] = {
    item.metadata["flag"]: Flag(key, item.metadata.get("options", {}))
    for key, item in EXTENSION_FIELDS.items()
    if "flag" in item.metadata
}
FLAGS = {name: flag for group in GROUPS.values() for name, flag in group.items()}
