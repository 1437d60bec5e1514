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
from hogwild.runtime.planning.rules import model_of
from hogwild.runtime.preflight import Task
from hogwild.storage.checkpoint import PolicyState

# Limits are steered by greedy episodes, so there must be more of those.
LIMIT_EPISODES, LIMIT_CPU_SHARE, LIMIT_STEP_SHARE, LIMIT_LOOKS = 10, 0.08, 0.3, 60
LIMIT_AVERAGE_FRAMES = 200_000
# Features that suit the actor, and a clone above all, hide much from a critic. Its errors then lead the policy astray.
OWN_CRITIC, CLONE_LAMBDA = {"network.separate_critic": True, "agent.value_lambda": 0.5}, 0.8
WIDTHS = ("network.hidden_sizes", "network.hidden_size", "network.row_size")


def settings_for_needs(config: Config, source: EnvSource, task: Task) -> Layer:
    """`config` holds the presets. What the user gave still wins."""
    layer: Layer = {}
    if config.imitates:  # a policy that is to match another must act as often, and a clone has no use for novelty
        teacher = model_of(source.teacher)
        layer["env.frame_skip"] = teacher.config.env.frame_skip if teacher and not config.demos.path else 1
        layer["collector.episode_growth"] = None
    if config.limit_count and config.algorithm.replay:
        layer["eval.step_share"] = config.eval.step_share and LIMIT_STEP_SHARE
    elif config.limit_count:
        layer |= {"eval.episodes": max(config.eval.episodes, LIMIT_EPISODES), "eval.cpu_share": LIMIT_CPU_SHARE}
        if config.algorithm.repeatable:
            budget = config.collector.total_frames or 0
            layer["eval.interval_frames"] = max(budget // LIMIT_LOOKS, 2 * config.workers * config.rollout_frames)
    if config.limit_count and config.eval.average_frames:  # steadier weights keep a limit more precisely
        layer["eval.average_frames"] = LIMIT_AVERAGE_FRAMES
    small_network = bool(config.agent.lr_noise)  # only A3C's small preset and those that extend it set this
    if (config.imitates or config.limit_count) and small_network and not config.training.load:
        layer |= OWN_CRITIC | {"network.value_sizes": 2 * config.network.value_sizes}
        if config.imitates:  # a clone needs only small corrections, which a shorter trace finds with less noise
            layer["agent.gae_lambda"] = min(config.agent.gae_lambda, CLONE_LAMBDA)
    if config.limits.smooth and not (config.algorithm.replay or config.training.load):
        layer["network.last_action"] = True
    return layer


def _flash(config: Config, task: Task) -> int:
    sizes = []
    for spec in task.specs.values():
        policy = new_policy(spec, config, 0)
        # Statistics that all differ, as trained ones do, since a header stores equal ones once.
        varied = Moments(1, *np.random.default_rng(0).uniform(1, 2, (2, policy.observations.measured)))
        sizes.append(flash_bytes(Program(PolicyState(spec, policy.state_dict(), varied, Moments.empty(1)), config)))
    return max(sizes)


def fit_flash(config: Config, task: Task, decided: Layer) -> str | None:
    """Narrows, all in proportion, the layers whose widths were not `decided`. Returns what it chose."""
    if not (most := config.network.max_bytes):
        return None
    if config.network.encoder:
        raise UsageError("--max-bytes is the size of a C header, which cannot hold your own encoder.")

    def narrowed(share: float) -> Config:
        trial = copy.deepcopy(config)
        for key in (key for key in WIDTHS if key not in decided):
            widths = np.ceil(share * np.array(config.get(key))).astype(int).tolist()
            setattr(trial.network, key.partition(".")[2], widths)
        return trial

    if _flash(config, task) <= most:
        return None
    fitting, too_wide = 1e-6, 1.0
    if (least := _flash(narrowed(fitting), task)) > most:
        remedy = " To distil a model into a smaller one, pass it as --teacher." * bool(config.training.load)
        raise UsageError(f"--max-bytes is {most:,}, and with these settings the header needs {least:,}.{remedy}")
    for _ in range(9):
        middle = (fitting + too_wide) / 2
        fitting, too_wide = (middle, too_wide) if _flash(narrowed(middle), task) <= most else (fitting, middle)
    config.network = network = narrowed(fitting).network
    widths = network.hidden_sizes + [network.hidden_size] * network.recurrent
    return f"layers of {', '.join(map(str, widths))}, which take {_flash(config, task):,} bytes of flash"
