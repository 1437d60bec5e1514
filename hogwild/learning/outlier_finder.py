"""Looks for rare outcomes in what a worker collects."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hogwild.envs.limits import limits_of
from hogwild.envs.outliers import Outliers
from hogwild.envs.spaces import LARGEST_VALUE
from hogwild.learning.rewards.rare import count_sizes, heeds_rare_rewards
from hogwild.learning.rollout import Rollout
from hogwild.learning.rollout_writer import RolloutWriter

# Among this many outcomes in a row, an outlier lies this many interquartile ranges from the median.
BLOCK, FENCE = 20, 10
# Longer episodes are too few to compare, so their steps are compared instead.
LONG_EPISODE_STEPS = 500


class OutlierWatch:
    """Looks through one worker's outcomes of one kind, and keeps the fields of its `Outliers` in `cell`."""

    def __init__(self, cell: np.ndarray, of_steps: bool = False) -> None:
        self.cell, self.of_steps, self.block = cell, of_steps, np.zeros(0)

    def add(self, outcomes: ArrayLike) -> None:
        if not np.size(outcomes):
            return
        self.block = np.append(self.block, outcomes)
        if (count := len(values := np.sort(self.block[np.abs(self.block) < LARGEST_VALUE]))) < BLOCK:
            return
        median, spread, self.block = values[count // 2], values[3 * count // 4] - values[count // 4], np.zeros(0)
        fence = FENCE * spread + 1e-6 * abs(median)
        low = values[0] if values[0] < median - fence else math.inf
        high = values[-1] if values[-1] > median + fence else -math.inf
        found = Outliers(drop=median - low, jump=high - median) if self.of_steps else Outliers(low, high)
        self.cell[:] = Outliers(*self.cell).merge(found)


class OutlierFinder:
    """For one policy. `cells` has a row for the return, and then one for each limit."""

    def __init__(self, writer: RolloutWriter, cells: np.ndarray, reward_sizes: np.ndarray) -> None:
        self.reward_sizes = reward_sizes if heeds_rare_rewards(writer.config) else None
        self.sums = [index for index, limit in enumerate(limits_of(writer.config)) if limit.kind == "sum"]
        rows = [cells[0], *(cells[1 + index] for index in self.sums)]
        self.episodes, self.steps = ([OutlierWatch(row, of_steps) for row in rows] for of_steps in (False, True))
        self.totals = np.zeros((len(writer.ended), len(self.sums)))

    def _observe_rewards(self, writer: RolloutWriter, raw: Rollout, long: np.ndarray) -> None:
        if self.reward_sizes is not None:
            # A rare gain is what novelty looks for, and it is soon no longer rare.
            rewards = raw.rewards[raw.valid & np.isfinite(raw.rewards)]
            count_sizes(self.reward_sizes, rewards, losses_only=bool(writer.controls.novelty))
        self.episodes[0].add(writer.episode_rewards)
        if long.any():
            self.steps[0].add(raw.rewards[raw.valid & long])

    def observe(self, writer: RolloutWriter, raw: Rollout) -> None:
        long = writer.clock - writer.began > LONG_EPISODE_STEPS
        if writer.controls.moves_actor:  # a half-taught clone's crashes would pass for the task's own rare events
            self._observe_rewards(writer, raw, long)
        for _, _, step in writer.steps if self.sums else ():
            assert step.readings is not None
            readings, ended = step.readings[:, self.sums], step.terminated | step.truncated
            self.totals += readings
            for column in range(len(self.sums)) if ended.any() or long.any() else ():
                self.episodes[1 + column].add(self.totals[ended & step.acted & step.whole, column])
                self.steps[1 + column].add(readings[long & step.acted, column])
            self.totals[ended] = 0
