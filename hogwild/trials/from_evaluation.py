"""The trials that greedy episodes decide: how much each limit must weigh, and how the policy stands to its teacher.

Training's own episodes cannot say, since their noise breaks limits and loses reward that the policy would not.
"""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.limit_scores import LimitScore
from hogwild.envs.limits import limits_of
from hogwild.learning.controls import Controls
from hogwild.learning.imitation.schedule import Standing, stage_at
from hogwild.storage.comparison import compare, mean_of
from hogwild.storage.score import Evaluation
from hogwild.trials.base import Trial

FIRST_WEIGHTS, WEIGHT_RANGE = {"step": 2.0, "sum": 1.0, "smooth": 0.25}, (0.05, 300.0)
MOST_HASTE, PROPORTIONAL = 3, 0.7
# A weight's logarithm moves by up to this over a whole run, and by up to that for one look.
GAIN, MOST_STEP = 25, 0.3
# Training aims inside a limit, so that there is room to confirm it: at this share of the breaches that are allowed,
# and at a mean that is this share of the bound away.
BREACH_SHARE, CUSHION = 0.25, 0.08
STANDING_ERRORS, STANDING_EPISODES, LEAST_EPISODES = 2.5, 12, 4
# A teacher's lead on random play, to be kept and to be taken back. One bar for both would let luck undo a verdict.
USEFUL_ERRORS, RETURN_ERRORS = 1, 2
FAR_LEAD = 0.2  # as a share of the teacher's score


class Look(NamedTuple):
    config: Config
    frames: int
    progress: float
    policy: Evaluation | None
    """A snapshot's greedy episodes, if there are new ones."""
    baseline: Evaluation | None = None
    random_play: Evaluation | None = None
    """All that this evaluator has played of each."""


def pressure(kept: LimitScore, progress: float) -> float:
    """From -1 to 1: whether the limit must weigh less or more."""
    if kept.share is None:
        cushion = CUSHION * kept.scale * (kept.mean_excess != 0) + 0.15 * kept.deviation
        return float(np.clip(5 * (kept.mean_excess + cushion) / kept.scale, -1, 1))
    allowed = (1 - kept.share) * kept.episodes
    # Room in a few episodes undoes a beginner's weight quickly. It says little of rare breaches, so it fades.
    room = max(-kept.worst_excess / kept.scale - 0.1 - 0.2 * progress, 0)
    return float(np.clip((kept.episodes - kept.kept - BREACH_SHARE * allowed) / max(allowed, 1) - 3 * room, -1, 1))


@dataclass
class LimitWeights(Trial):
    """What training charges for each limit rises while greedy play breaks it, and falls while there is room."""

    name = "limits"

    weights: dict[str, float] = field(default_factory=dict)
    pressures: dict[str, float] = field(default_factory=dict)
    failures: dict[str, int] = field(default_factory=dict)
    """For each limit, the looks in a row in which no episode kept it."""
    frames: int = 0

    @classmethod
    def applies(cls, config: Config) -> bool:
        return bool(config.limit_count)

    def _weights(self, config: Config) -> dict[str, float]:
        return {limit.text: self.weights.get(limit.text, FIRST_WEIGHTS[limit.kind]) for limit in limits_of(config)}

    def observe(self, seen: Look) -> bool:
        if not seen.policy:
            return False
        frames, self.weights = max(seen.frames, 1), self._weights(seen.config)
        elapsed, self.frames = (frames - self.frames) / frames * (seen.progress or 1), frames
        # Late in a run, the policy learns too slowly to follow.
        step = min(GAIN * elapsed, MOST_STEP) * (1 - 0.5 * seen.progress)
        for name, kept in seen.policy.limits.items():
            self.failures[name] = self.failures.get(name, 0) + 1 if kept.shortfall and not kept.kept else 0
            pressed = pressure(kept, seen.progress)
            change = step * pressed * min(max(self.failures[name] / 2, 1), MOST_HASTE)
            if kept.share is None:  # a weight that only adds errors up overshoots, so it also answers the latest
                change += PROPORTIONAL * (pressed - self.pressures.get(name, 0))
            self.pressures[name] = pressed
            self.weights[name] = float(np.clip(self.weights[name] * math.exp(change), *WEIGHT_RANGE))
        return True

    def adjust(self, controls: Controls, config: Config) -> None:
        if "_in_order" not in vars(self):  # workers ask at every rollout, and get a new trial when it has changed
            self._in_order = tuple(self._weights(config).values())
        controls.limit_weights = self._in_order

    def metrics(self, controls: Controls, config: Config) -> dict[str, float]:
        return {f"train/weight/{name}": weight for name, weight in self._weights(config).items()}


@dataclass
class Teacher(Trial):
    """Imitation ends once the policy is ahead of its teacher, or the teacher is seen to be useless."""

    name = "imitation"

    standing: int = Standing.LEVEL.value
    leads: list[float] = field(default_factory=list)
    """The figures of the policy's lead on the teacher, since the last verdict."""
    teacher: dict[str, Any] = field(default_factory=dict)
    random_play: dict[str, Any] = field(default_factory=dict)
    """The scores of each that rest on the most episodes."""

    @classmethod
    def applies(cls, config: Config) -> bool:
        return config.imitates

    def observe(self, seen: Look) -> bool:
        before, look = self.standing, seen.policy
        if seen.config.baseline != seen.config.imitation.teacher:  # nothing then plays the teacher
            return False
        if look and look.lead and not look.gains_by_failing:
            earlier = Evaluation(self.leads[0], self.leads[1], int(self.leads[2])) if self.leads else None
            self.leads = (earlier.merge(look.as_lead) if earlier else look.as_lead).figures
        for kept, played in ((self.teacher, seen.baseline), (self.random_play, seen.random_play)):
            if played and played.episodes >= kept.get("episodes", LEAST_EPISODES):
                kept.update(dataclasses.replace(played, limits={}).to_data())
        if self.teacher and self.random_play and before != Standing.FAR_AHEAD:
            self.standing = self._judge(has_limits=bool(seen.config.limit_count)).value
        return self.standing != before

    @property
    def may_be_lucky(self) -> bool:
        if not (self.teacher and self.random_play) or self.standing == Standing.USELESS_TEACHER:
            return False
        return not compare(Evaluation(**self.teacher), Evaluation(**self.random_play)).settled

    def _judge(self, has_limits: bool) -> Standing:
        teacher, dropped = Evaluation(**self.teacher), self.standing == Standing.USELESS_TEACHER
        if compare(teacher, Evaluation(**self.random_play)).errors < (RETURN_ERRORS if dropped else USEFUL_ERRORS):
            return Standing.USELESS_TEACHER
        if not self.leads or self.leads[2] < STANDING_EPISODES:
            return Standing.LEVEL if dropped else Standing(self.standing)
        lead, self.leads = mean_of(Evaluation(self.leads[0], self.leads[1], int(self.leads[2]))), []
        if lead._replace(value=lead.value - FAR_LEAD * abs(teacher.mean)).errors >= STANDING_ERRORS:
            return Standing.FAR_AHEAD
        if abs(lead.errors) < STANDING_ERRORS or abs(lead.value) <= 0.02 * abs(teacher.mean):
            return Standing.LEVEL
        # Keeping a limit may cost reward that the teacher does not pay, so being behind then means nothing.
        return Standing.AHEAD if lead.value > 0 else Standing.LEVEL if has_limits else Standing.BEHIND

    def adjust(self, controls: Controls, config: Config) -> None:
        controls.stage = stage_at(config, controls.frames, controls.spent, self.standing)
        # A policy that falls behind may be shortsighted, and one that is far ahead is no longer a clone.
        if config.imitation.gamma is not None and self.standing in (Standing.LEVEL, Standing.AHEAD):
            controls.gamma = config.imitation.gamma

    def metrics(self, controls: Controls, config: Config) -> dict[str, float]:
        return {"control/imitation": controls.stage.anchor, "control/gamma": controls.gamma}

    def verdict(self, controls: Controls) -> str:
        return {
            Standing.USELESS_TEACHER.value: "The teacher is no better than random play, so what it taught is undone.",
            Standing.FAR_AHEAD.value: "The policy is far ahead of its teacher, and no longer imitates it.",
        }.get(self.standing, "")


EVALUATION_TRIALS = LimitWeights, Teacher
