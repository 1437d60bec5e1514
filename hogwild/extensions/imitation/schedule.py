"""When a run imitates: first alone, then as an anchor for learning from rewards, and then not at all."""

import enum
from typing import NamedTuple

from hogwild.config.schema import Config

# A rule runs in Python, once for each copy, so it labels only the first of a large batch.
LABELLED_COPIES = 32
# The first stage lasts for this many labelled steps, or for this share of the budget if that is less.
LABELS, REPLAY_LABELS, MOST_SHARE = 40_000, 3000, 0.35
LEAST_RATE_SHARE = 0.1
# A policy that is not ahead of its teacher after this share of the budget is pulled back this strongly.
FREE_SHARE, LATE_ANCHOR = 0.6, 0.3


class Standing(enum.IntEnum):
    """Of the policy against its teacher, as the evaluator last found it."""

    BEHIND = -1
    LEVEL = enum.auto()
    AHEAD = enum.auto()
    USELESS_TEACHER = enum.auto()  # no better than random play
    FAR_AHEAD = enum.auto()  # for good


class Stage(NamedTuple):
    cloned: float
    """How much of the first stage is done."""
    anchor: float
    """After it, the strength of the pull towards the teacher."""
    rate_share: float
    """Of the rate at which the policy learns from rewards."""
    dropped: bool = False


def has_limits(config: Config) -> bool:
    return bool(config.get("limits.rules") or config.get("limits.smooth"))


def _least_anchor(config: Config, spent: float) -> float:
    """Where the teacher is about the best there is, learning from rewards only follows the critic's errors."""
    teacher = config.get("imitation.teacher")
    # Only a baseline is compared with, and a limit may call for other actions than its own.
    if not (teacher and teacher == config.facts.baseline and config.algorithm.local_updates) or has_limits(config):
        return 0
    # Evaluation has no faults, so it would not show what a free policy had lost under them.
    return LATE_ANCHOR if config.get("env.robust") or spent > FREE_SHARE else 0


def stage_at(config: Config, frames: int, spent: float, standing: int) -> Stage:
    """`spent` is the share of the budget."""
    if standing == Standing.USELESS_TEACHER:
        return Stage(1, 0, 1, dropped=True)
    frames_a_label = max(config.num_envs / LABELLED_COPIES, 1) * (
        config.workers if config.algorithm.shared_batch else 1
    )
    stages = frames / frames_a_label / (REPLAY_LABELS if config.algorithm.replay else LABELS)
    if (cloned := max(stages, spent / MOST_SHARE)) < 1:
        return Stage(cloned, 1, 1)
    anchor = 0 if standing >= Standing.AHEAD else min(max(3 - stages, _least_anchor(config, spent)), 1)
    if standing == Standing.BEHIND:  # this fades too, since a policy may be unable to match its teacher
        anchor = max(anchor, max(1 - spent, 0) ** 2 if spent else 0.3 * (stages < 30))
    return Stage(1, anchor, min(max(stages - 1, LEAST_RATE_SHARE), 1))
