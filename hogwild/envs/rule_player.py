"""Plays a rule, or random actions, in a batch of environments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hogwild.envs.batch import BatchEnv
from hogwild.envs.rules import Rule


class RulePlayer:
    """Each slot has an instance of the rule, which sees what the environment gave. Without a rule, play is random."""

    def __init__(self, rule: Callable[..., Any] | None, seed: int) -> None:
        self.rule = rule
        self.random = np.random.default_rng([seed, 1])
        self.rules: dict[int, Rule] = {}

    def begin(self, envs: BatchEnv) -> None:
        self.envs = envs

    def reset(self, starting: np.ndarray) -> None:
        if self.rule:
            for slot in np.flatnonzero(starting).tolist():
                if slot not in self.rules:
                    self.rules[slot] = Rule(self.rule, self.envs.codecs[slot % len(self.envs.agents)][1].space)
                self.rules[slot].reset()

    def act(self, observations: np.ndarray, playing: np.ndarray) -> np.ndarray:
        if not self.rule:
            return self.envs.random_actions(self.random)
        actions = self.envs.blank_actions()
        for slot in np.flatnonzero(playing).tolist():
            rule = self.rules[slot]
            with self.envs.watch:
                actions[slot, : rule.codec.size] = rule.values(*self.envs.shown(slot))
        return actions
