"""Asks the teacher what it would do in the states that the policy reaches."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from hogwild.config.schema import Config
from hogwild.envs.batch import BatchEnv, Step
from hogwild.envs.checks.probes import LONG_PLAY_SECONDS, LONG_PLAY_STEPS
from hogwild.envs.rule_player import RulePlayer
from hogwild.envs.sources import EnvSource
from hogwild.envs.wrappers import Wrapper
from hogwild.errors import UsageError
from hogwild.nets.distributions import ActionHead
from hogwild.runtime.preflight import opened_envs, tried

# Actions that never get this far from zero, in halves of their range, use little of it.
NARROW = 0.25
# A rule runs in Python, once for each copy, so it labels only the first of a large batch.
LABELLED_COPIES = 32


class Labelled(Wrapper):
    """While `wanted`, each step's extras get the teacher's "first_labels". A rule with a memory needs every frame."""

    def __init__(self, envs: BatchEnv, rule: Callable[..., Any]) -> None:
        super().__init__(envs)
        self.teacher = RulePlayer(rule, 0)
        self.wanted = False
        self.teacher.begin(envs.backend)  # so it sees the true state, whatever a wrapper shows the policy
        self.labelled = envs.slots_in(range(LABELLED_COPIES))
        self.begun = np.zeros(envs.slots, bool)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        if not self.wanted:
            self.begun[:] = False
            return self.envs.step(actions, active)
        asked = self.labelled & self.stepping(active)
        self.teacher.reset(asked & ((self.lengths == 0).repeat(len(self.agents)) | ~self.begun))
        self.begun |= asked
        labels = self.teacher.act(self.observations, asked)
        step = self.envs.step(actions, active)
        step.extras["first_labels"] = labels
        return step


def teacher_actions(source: EnvSource, config: Config, rule: Callable[..., Any]) -> np.ndarray | None:
    """From a short play by the teacher itself. If that fails, a worker will too, and save the run."""
    with opened_envs(source, config) as envs, contextlib.suppress(UsageError), tried(config), np.errstate(all="ignore"):
        teacher = RulePlayer(rule, 0)
        deadline = time.monotonic() + LONG_PLAY_SECONDS
        actions = list[np.ndarray]()
        first = np.arange(envs.slots) == 0
        over = True
        teacher.begin(envs)
        while len(actions) < LONG_PLAY_STEPS and time.monotonic() < deadline:
            if over:
                envs.reset([0], [len(actions)])
                teacher.reset(first)
            actions.append(teacher.act(envs.observations, first))
            over = bool(envs.step(actions[-1]).over[0])
        return envs.codecs[0][1].from_units(np.array(actions)[:, 0])
    return None


def fit_gain(head: ActionHead, labels: np.ndarray) -> None:
    """A teacher shows the scale at once. Noise that suits the whole range would drown what it has to teach."""
    if head.gain is None or not (sizes := (torch.from_numpy(labels[:, : head.continuous]) - head.origin).abs()).any():
        return
    sizes = torch.where(sizes.any(0), sizes, sizes.amax(1, keepdim=True))  # an unused action goes by the others
    largest = sizes.amax(0)
    gain = 2 * sizes.square().mean(0).sqrt()
    gain = torch.where((largest < NARROW) | ((largest > 1 / NARROW) & ~head.has_bounds), gain, 1)
    head.gain.data[:] = torch.where(head.has_bounds, (gain / 2).logit(), gain.log()) / head.gain_rate
