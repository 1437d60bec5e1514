"""Fits a run to what the user brings and needs: a teacher or its logs, limits, and a chip's flash."""

import copy

import numpy as np

from hogwild.config.schema import Config, Layer
from hogwild.envs.sources import EnvSource
from hogwild.errors import UsageError
from hogwild.export.c_header import flash_bytes
from hogwild.export.program import Program
from hogwild.model import new_policy
from hogwild.nets.normalizer import Moments
from hogwild.runtime.planning.choices import Choices
from hogwild.runtime.planning.rules import model_of
from hogwild.runtime.preflight import Task
from hogwild.storage.checkpoint import PolicyState

# Limits are steered by greedy episodes, so there must be more of those.
LIMIT_EPISODES, LIMIT_CPU_SHARE, LIMIT_STEP_SHARE, LIMIT_LOOKS = 10, 0.08, 0.3, 60
LIMIT_AVERAGE_FRAMES = 200_000
TEACHER_CPU_SHARE, CLONE_GAMMA = 0.05, 0.98
OWN_CRITIC, CLONE_LAMBDA = {"network.separate_critic": True, "agent.value_lambda": 0.5}, 0.8
WIDTHS = ("network.hidden_sizes", "network.hidden_size", "network.row_size")


def fit_teacher(found: Choices, config: Config, source: EnvSource) -> None:
    teacher = model_of(source.teacher)
    skip = teacher.config.env.frame_skip if teacher and not config.demos.path else 1
    layer = {"env.frame_skip": skip, "collector.episode_growth": None}
    found.require(layer, "a clone must act as its teacher does", config)
    if _own_critic(found, config):
        trace = {"agent.gae_lambda": min(config.agent.gae_lambda, CLONE_LAMBDA)}
        if "agent.gamma" in config.training.on_trial:
            trace["imitation.gamma"] = CLONE_GAMMA
        found.require(trace, "a clone needs only small corrections", config)
        found.require(
            {"eval.cpu_share": TEACHER_CPU_SHARE}, "greedy episodes tell how it stands to its teacher", config
        )


def fit_limits(found: Choices, config: Config) -> None:
    layer: Layer = {"eval.step_share": config.eval.step_share and LIMIT_STEP_SHARE}
    if not config.algorithm.replay:
        layer |= {"eval.episodes": max(config.eval.episodes, LIMIT_EPISODES), "eval.cpu_share": LIMIT_CPU_SHARE}
    if config.algorithm.repeatable:
        budget = config.collector.total_frames or 0
        layer["eval.interval_frames"] = max(budget // LIMIT_LOOKS, 2 * config.workers * config.rollout_frames)
    found.require(layer, "greedy episodes steer the limits", config)
    if config.eval.average_frames:
        found.require({"eval.average_frames": LIMIT_AVERAGE_FRAMES}, "steadier weights keep a limit better", config)
    if config.limits.smooth and not config.algorithm.replay:
        found.require({"network.last_action": True}, "a smooth action depends on the last one", config)
    _own_critic(found, config)


def _own_critic(found: Choices, config: Config) -> bool:
    """Features that suit the actor, and a clone above all, hide much from a critic. Its errors then mislead."""
    if small := not found.has_weights and config.algorithm.local_updates and bool(found.traits):
        layer = OWN_CRITIC | {"network.value_sizes": 2 * config.network.value_sizes}
        found.require(layer, "the critic needs features of its own", config)
    return small


def _flash(config: Config, task: Task) -> int:
    sizes = []
    for spec in task.specs.values():
        policy = new_policy(spec, config, 0)
        # Statistics that all differ, as trained ones do, since a header stores equal ones once.
        varied = Moments.of(np.random.default_rng(0).uniform(1, 2, (2, policy.observations.measured)))
        sizes.append(flash_bytes(Program(PolicyState(spec, policy.state_dict(), varied, Moments.empty(1)), config)))
    return max(sizes)


def fit_flash(found: Choices, config: Config, task: Task) -> None:
    """Narrows, all in proportion, the layers whose widths were not given."""
    if not (most := config.network.max_bytes):
        return
    if config.network.encoder:
        raise UsageError("--max-bytes is the size of a C header, which cannot hold your own encoder.")

    def narrowed(share: float) -> Config:
        trial = copy.deepcopy(config)
        for key in (key for key in WIDTHS if key not in found.given):
            widths = np.ceil(share * np.array(config.get(key))).astype(int).tolist()
            setattr(trial.network, key.partition(".")[2], widths)
        return trial

    if _flash(config, task) <= most:
        return
    fitting, too_wide = 1e-6, 1.0
    if (least := _flash(narrowed(fitting), task)) > most:
        remedy = " To distil a model into a smaller one, pass it as --teacher." * bool(config.training.load)
        raise UsageError(f"--max-bytes is {most:,}, and with these settings the header needs {least:,}.{remedy}")
    for _ in range(9):
        middle = (fitting + too_wide) / 2
        fitting, too_wide = (middle, too_wide) if _flash(narrowed(middle), task) <= most else (fitting, middle)
    config.network = network = narrowed(fitting).network
    widths = network.hidden_sizes + [network.hidden_size] * network.recurrent
    found.reasons["flash"] = (
        f"layers of {', '.join(map(str, widths))}, which take {_flash(config, task):,} bytes of flash"
    )
