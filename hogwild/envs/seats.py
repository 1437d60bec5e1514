"""Scores one seat of a game whose returns add up to a constant, since their mean says nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hogwild.envs.batch import BatchEnv, Step
from hogwild.envs.rule_player import RulePlayer
from hogwild.envs.wrappers import Wrapper


class OneSeat(Wrapper):
    """An episode's seed picks the seat that is scored, and the opponent takes the others."""

    def __init__(self, envs: BatchEnv, opponent: Callable[..., Any] | None, seed: int) -> None:
        super().__init__(envs)
        self.opponent = RulePlayer(opponent, seed + 1)
        self.scored = envs.scored.copy()
        self.opponent.begin(envs)

    def reset(self, copies: Sequence[int], seeds: Sequence[int] | None = None) -> np.ndarray:
        observations = self.envs.reset(copies, seeds)
        seats = len(self.agents)
        self.scored.reshape(-1, seats)[copies] = np.arange(seats) == np.array(seeds)[:, None] % seats
        self.opponent.reset(self.slots_in(copies))
        return observations

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        theirs = self.stepping(active) & ~self.scored
        return self.envs.step(np.where(theirs[:, None], self.opponent.act(self.observations, theirs), actions), active)
