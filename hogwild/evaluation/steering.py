"""What greedy episodes tell training: how much each limit must weigh, and how the policy stands to its teacher.

Training's own episodes cannot say, since their noise breaks limits and loses reward that the policy would not.
"""

import dataclasses
import math

import numpy as np

from hogwild.envs.limit_scores import LimitScore
from hogwild.evaluation.runner import EpisodeRunner
from hogwild.learning.imitation.schedule import Standing
from hogwild.storage.checkpoint import Evaluation
from hogwild.storage.comparison import compare, mean_of

WEIGHT_RANGE = (0.05, 300.0)
MOST_HASTE, PROPORTIONAL = 3, 0.7
# A weight's logarithm moves by up to this over a whole run, and by up to that for one look.
GAIN, MOST_STEP = 25, 0.3
# Training aims inside a limit, so that there is room to confirm it: at this share of the breaches that are allowed,
# and at a mean that is this share of the bound away.
BREACH_SHARE, CUSHION = 0.25, 0.08
STANDING_ERRORS, STANDING_EPISODES = 2.5, 12
# A teacher's lead on random play, to be kept and to be taken back. One bar for both would let luck undo a verdict.
USEFUL_ERRORS, RETURN_ERRORS = 1, 2
FAR_LEAD = 0.2  # as a share of the teacher's score


def pressure(kept: LimitScore, progress: float) -> float:
    """From -1 to 1: whether the limit must weigh less or more."""
    if kept.share is None:
        cushion = CUSHION * kept.scale * (kept.mean_excess != 0) + 0.15 * kept.deviation
        return float(np.clip(5 * (kept.mean_excess + cushion) / kept.scale, -1, 1))
    allowed = (1 - kept.share) * kept.episodes
    # Room in a few episodes undoes a beginner's weight quickly. It says little of rare breaches, so it fades.
    room = max(-kept.worst_excess / kept.scale - 0.1 - 0.2 * progress, 0)
    return float(np.clip((kept.episodes - kept.kept - BREACH_SHARE * allowed) / max(allowed, 1) - 3 * room, -1, 1))


class Steering:
    def __init__(self, runner: EpisodeRunner) -> None:
        self.runner, self.shared, config = runner, runner.shared, runner.job.config
        self.taught = bool(config.imitation.teacher) and config.baseline == config.imitation.teacher
        self.active = self.taught or bool(config.limit_count)
        self.frames = self.shared.frames
        self.pressures: dict[str, float] = {}
        self.failures: dict[str, int] = {}
        """For each limit, the looks in a row in which no episode kept it."""
        self.leads: Evaluation | None = None
        """On the teacher, since the last verdict."""

    def observe(self, look: Evaluation) -> None:
        shared, frames = self.shared, max(self.shared.frames, 1)
        elapsed, self.frames = (frames - self.frames) / frames * (shared.progress or 1), frames
        # Late in a run, the policy learns too slowly to follow.
        step = min(GAIN * elapsed, MOST_STEP) * (1 - 0.5 * shared.progress)
        for index, name in enumerate(shared.limit_names):
            kept = look.limits[name]
            self.failures[name] = self.failures.get(name, 0) + 1 if kept.shortfall and not kept.kept else 0
            pressed = pressure(kept, shared.progress)
            change = step * pressed * min(max(self.failures[name] / 2, 1), MOST_HASTE)
            if kept.share is None:  # a weight that only adds errors up overshoots, so it also answers the latest
                change += PROPORTIONAL * (pressed - self.pressures.get(name, 0))
            factor, self.pressures[name] = math.exp(change), pressed
            shared.cells.limit_weights[index] = np.clip(shared.cells.limit_weights[index] * factor, *WEIGHT_RANGE)
        if self.taught and look.lead and not look.gains_by_failing:
            self.leads = self.leads.merge(look.as_lead) if self.leads else look.as_lead
            self.judge_teacher()

    def judge_teacher(self) -> None:
        teacher, random, leads = self.runner.baseline_score, self.runner.random_play, self.leads
        if not (self.taught and teacher and random and min(teacher.episodes, random.episodes) >= 4):
            return
        if self.shared.cells.teacher_standing == Standing.FAR_AHEAD:
            return
        dropped = self.shared.cells.teacher_standing == Standing.USELESS_TEACHER
        needed = RETURN_ERRORS if dropped else USEFUL_ERRORS
        if compare(dataclasses.replace(teacher, limits={}), random).errors < needed:
            self.shared.cells.teacher_standing = Standing.USELESS_TEACHER
        elif leads and leads.episodes >= STANDING_EPISODES:
            errors, self.leads = mean_of(leads).errors, None
            clear = abs(errors) >= STANDING_ERRORS and abs(leads.mean) > 0.02 * abs(teacher.mean)
            # Keeping a limit may cost reward that the teacher does not pay, so being behind then means nothing.
            clear &= errors > 0 or not self.shared.limit_names
            far = compare(leads, Evaluation(FAR_LEAD * abs(teacher.mean), 0, leads.episodes)).errors >= STANDING_ERRORS
            self.shared.cells.teacher_standing = Standing.FAR_AHEAD if far else Standing(int(np.sign(errors)) * clear)
        elif dropped:
            self.shared.cells.teacher_standing = Standing.LEVEL
