"""What a run's shared memory holds. Each cell has one writer, which is named here."""

import pickle

from hogwild.algorithms import BUILT_IN
from hogwild.block import Layout, grouped, size_of
from hogwild.config.schema import Config
from hogwild.envs.spaces import PolicySpec
from hogwild.extension import built_in_extensions
from hogwild.model import Policy, outline_policy
from hogwild.nets.normalizer import SIZE_BINS
from hogwild.shared.cells import message_size
from hogwild.shared_optim import moment_names
from hogwild.storage.score import RETURN, Outliers
from hogwild.utils import MIB

NONFINITE_KINDS = ("observations", "rewards", "gradients")
STATE_OWNERS = ("start", "learner", "worker", "evaluator")
# Room for the callbacks' calls or the state of a user's own code, and for our own state and what else is pickled.
USERS_BYTES = 4 * MIB
SPARE_BYTES = MIB // 4
# Two pickles of the same arrays may differ a little in length.
PICKLE_SLACK = 1024
# With room for two, a worker plays its next rollout while the last one waits for a learner.
QUEUED_ROLLOUTS = 2

SCALARS = {
    # The supervisor's.
    "phase": "int64",
    "restarts": "int64",
    "resumes": "int64",
    "first_frames": "int64",  # the run's frames when this start of it began
    "origin": "float64",  # the clock's reading at which the run's seconds were 0
    "saved_progress": "float64",
    "saved_spent": "float64",
    "frames_elsewhere": "int64",  # on a cluster's node, the frames of all the others
    "callbacks_at": "float64",  # the frames at which training waits for the callbacks
    # Of whoever merges the statistics.
    "rare_size": "float64",
    # The single learner's.
    "round": "int64",
    "consumed": "int64",  # the last round that has been taken for learning
    # The evaluator's.
    "hold_at": "float64",  # the frames at which training waits for a snapshot to be taken
    "closing_seconds": "float64",  # what the last evaluation is expected to take
    "attempts": "int64",  # the snapshots that have been tested for a solve
    "confirming": "int64",  # while training waits for a confirmation, its first seed
}


def outlier_names(config: Config) -> list[str]:
    return [RETURN, *(name for extension in built_in_extensions(config) for name in extension.summed)]


def rollout_layout(policy: Policy, steps: int, slots: int) -> Layout:
    widths = {"inputs": policy.input_size, "actions": policy.actions.size, "outputs": policy.actor.size}
    layout: Layout = {"state": ((2, slots, policy.state_size), "float32")}
    layout |= {name: ((steps, slots, width), "float32") for name, width in widths.items()}
    layout |= dict.fromkeys(("rewards", "bootstraps"), ((steps, slots), "float32"))
    return layout | dict.fromkeys(("starts", "terminated", "truncated", "valid"), ((steps, slots), "bool"))


def policy_layout(spec: PolicySpec, config: Config) -> Layout:
    policy = outline_policy(spec, config)
    size = sum(parameter.numel() for parameter in policy.parameters())
    layout: Layout = dict.fromkeys(("weights", *moment_names(config.optimizer)), ((size,), "float32"))
    layout["step"] = ((1,), "int64")
    own = BUILT_IN[config.algorithm.learner].shared_arrays(size)
    layout |= {f"learner.{name}": ((count,), "float32") for name, count in own.items()}
    for name, buffer in policy.saved_buffers().items():
        layout[f"buffer.{name}"] = tuple(buffer.shape), str(buffer.dtype).removeprefix("torch.")
    for kind, moments in policy.first_statistics(config).items():
        room = message_size(len(pickle.dumps(moments)) + PICKLE_SLACK)
        layout |= {kind: ((2, room), "uint8"), f"new_{kind}": ((config.ranks, room), "uint8")}
    if config.algorithm.shared_batch or (config.algorithm.local_updates and config.learners):
        slots = (
            (1 if config.algorithm.shared_batch else QUEUED_ROLLOUTS)
            * config.workers
            * config.num_envs
            * len(spec.agents)
        )
        layout |= grouped("rollout.", rollout_layout(policy, config.collector.num_steps, slots))
    return layout


def run_layout(specs: dict[str, PolicySpec], config: Config) -> Layout:
    ranks = config.ranks
    processes = ranks + 1
    layout: Layout = {name: ((), dtype) for name, dtype in SCALARS.items()}
    # Each worker's, at its rank. It is `warm` once its random steps have reached the statistics.
    layout |= dict.fromkeys(("frames", "warm", "pulled", "delivered", "delivered_frames"), ((ranks,), "int64"))
    layout["recent_return"] = ((ranks,), "float64")
    layout["outliers"] = ((ranks, len(outlier_names(config)), len(Outliers._fields)), "float64")
    # All workers add to these counts. One that is lost to a race does no harm.
    layout["reward_sizes"] = ((SIZE_BINS,), "int64")
    # Each process's, with the evaluator's last.
    layout |= dict.fromkeys(("healthy_frames", "eval_frames"), ((processes,), "int64"))
    layout["heartbeats"] = ((processes, 8), "int64")
    layout["nonfinite"] = ((processes, len(NONFINITE_KINDS)), "int64")
    # The supervisor's: the ranks whose node is lost, and what callbacks have asked of the environments.
    layout |= {"absent": ((ranks,), "int64"), "env_calls": ((2, message_size(USERS_BYTES)), "uint8")}
    state_bytes = USERS_BYTES if config.extensions or config.learner else SPARE_BYTES
    layout["states"] = ((len(STATE_OWNERS), 2, message_size(state_bytes)), "uint8")
    model_bytes = SPARE_BYTES
    for index, spec in enumerate(specs.values()):
        own = policy_layout(spec, config)
        layout |= grouped(f"{index}/", own)
        model_bytes += size_of({key: own[key] for key in own if key.startswith(("weights", "buffer", "observations"))})
    # The snapshot that workers are to help confirm, and each one's episodes.
    layout["lent_model"] = ((message_size(model_bytes * config.eval.stop_when_solved),), "uint8")
    layout["lent_episodes"] = ((ranks, message_size(SPARE_BYTES * config.eval.stop_when_solved)), "uint8")
    return layout
