"""Checks, before any process starts, that the machine has what a run will need."""

import resource

import psutil
import torch

from hogwild import block
from hogwild.algorithms.replay.file import replay_layout
from hogwild.config.schema import Config
from hogwild.envs.spaces import PolicySpec
from hogwild.errors import UsageError, refusing
from hogwild.machine import usable_memory
from hogwild.model import Policy, outline_policy
from hogwild.shared.layout import rollout_layout, run_layout
from hogwild.utils import MIB, counted, format_bytes

# The memory of an interpreter with torch loaded, and what each process that is forked from it adds.
INTERPRETER_BYTES = 300 * MIB
PROCESS_BYTES = 40 * MIB
# For fewer, one core has learnt from a rollout before a GPU has been given all its orders.
LEAST_GPU_OPERATIONS = 10**6
# Logs, checkpoints, imports and the pipes of a child that is starting.
SPARE_DESCRIPTORS = 24


def check_gpus(config: Config) -> None:
    wanted = max(*config.training.gpu_ids, *config.learner_gpus, -1)
    if wanted >= 0 and wanted >= (count := torch.cuda.device_count()):
        found = f"torch sees {count} CUDA device(s)" if torch.version.cuda else "this build of torch has no CUDA"
        remedy = "Use --gpu-ids -1 training.learner_gpu=null for the CPU."
        raise UsageError(f"GPU {wanted} was asked for, but {found}. {remedy}")


def gpu_advice(specs: dict[str, PolicySpec], config: Config) -> list[str]:
    """Says which of the GPUs that were asked for cannot pay."""
    if not config.learner_gpus:
        return []
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter, torch.no_grad():
        for spec in specs.values():
            policy = Policy(spec, config)
            policy(torch.zeros(1, policy.input_size), torch.zeros(2, 1, policy.state_size), torch.ones(1, 1).bool())
    if (operations := counter.get_total_flops()) < LEAST_GPU_OPERATIONS:
        return [f"A GPU cannot pay for so small a network ({operations:,} operations a step): the CPU alone is faster."]
    if len(config.learner_gpus) < len(config.training.gpu_ids):
        return [f"This run has {counted(config.learners, 'learner')}, so the other GPUs stay idle."]
    return []


def check_memory(specs: dict[str, PolicySpec], config: Config) -> None:
    workers = 1 if config.cluster.address else config.workers
    needed = INTERPRETER_BYTES + PROCESS_BYTES * (workers + 2) + block.size_of(run_layout(specs, config))
    needed += block.size_of(replay_layout(specs, config)) if config.algorithm.replay else 0
    for spec in specs.values():
        policy = outline_policy(spec, config)
        steps = config.collector.num_steps
        slots = config.num_envs * len(spec.agents)
        weights = 4 * sum(parameter.numel() for parameter in policy.parameters())
        rollout = block.size_of(rollout_layout(policy, steps, slots))
        widths = sum(config.network.hidden_sizes + config.network.value_sizes) + 6 * policy.state_size
        activations = 0 if config.algorithm.minibatches else 12 * steps * slots * widths
        # Workers hold weights, gradients and scratch, and each observation several times, twice in full precision.
        # The supervisor and the evaluator hold whole snapshots.
        needed += workers * (4 * weights + 6 * rollout + activations) + 16 * weights
    if needed > (memory := usable_memory()):
        raise UsageError(
            f"These settings need about {format_bytes(needed)} of memory, and there is {format_bytes(memory)}. "
            "Lower --workers, --num-envs, --num-steps, --hidden-size, network.hidden_sizes or replay.size."
        )


def check_descriptors(config: Config) -> None:
    needed = psutil.Process().num_fds() + config.ranks + 1 + SPARE_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < needed:
        words = f"This run needs {needed} file descriptors, and the limit on open files is {hard}. "
        with refusing(f"{words}Raise it (ulimit -n), or lower --workers", (ValueError, OSError)):
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
