"""Reads the limits' numbers on every step of a batched simulator."""

from collections.abc import Sequence

import numpy as np

from hogwild.envs.batches.simulator import BatchStep, Simulator
from hogwild.envs.limits import Limit


class BatchMeter:
    def __init__(self, limits: Sequence[Limit], simulator: Simulator) -> None:
        self.limits, self.simulator = limits, simulator
        self.previous = np.zeros((simulator.size, simulator.actions.size))
        self.travel = np.zeros_like(self.previous)
        """How far each action has moved in each copy's episode."""
        self.going = np.zeros(simulator.size, bool)
        """The copies whose next action is not their episode's first."""

    def read(self, step: BatchStep) -> np.ndarray:
        """[copies, limits], for the step just taken."""
        simulator = self.simulator
        self.numbers, unknown = simulator.numbers(np.arange(simulator.size)), np.full(simulator.size, np.nan)
        actions = np.hstack(simulator.actions.flatten(simulator.sent, simulator.size))
        changes = np.abs(actions - self.previous) * self.going[:, None]
        change, self.travel = changes.mean(1), self.travel * self.going[:, None] + changes
        self.previous, self.going = actions, step.acted & ~(step.terminated | step.truncated)
        columns = [self.numbers.get(limit.key, unknown) if limit.key else change for limit in self.limits]
        return np.array(columns).reshape(len(columns), simulator.size).T
