"""A3C with GPUs. The workers only play, and each GPU has a learner that takes several of their rollouts at once.

The learners are still Hogwild: each writes to the shared weights by itself, with no lock.
"""

from typing import Any

import numpy as np

from hogwild.algorithms.algorithm import Rollout
from hogwild.algorithms.collector import Experience
from hogwild.shared.layout import QUEUED_ROLLOUTS
from hogwild.shared.state import SharedState
from hogwild.shared.stores import Store


class QueueStore(Store):
    """Each worker has a queue, which one learner empties. It counts what it has `delivered`, and the learner `pulled`.

    Both counts are in shared memory, so a replacement for either goes on from them.
    """

    def __init__(self, shared: SharedState, rank: int, device: str) -> None:
        super().__init__(shared, rank, device)
        config = shared.config
        self.learns = rank < config.learners
        self.collects = not self.learns
        self.own_workers = range(config.learners + rank, config.ranks, config.learners)
        # It takes a rollout for every second worker, so it never waits for a slow or a dead one.
        self.batch = (len(self.own_workers) + 1) // 2

    def may_start(self) -> bool:
        queued = self.cells.delivered - self.cells.pulled
        is_due = queued[self.own_workers].sum() >= self.batch if self.learns else queued[self.rank] < QUEUED_ROLLOUTS
        return super().may_start() and is_due

    def _columns(self, queues: Rollout, rank: int, number: int) -> np.ndarray:
        """Those of a worker's rollout of that number."""
        config = self.shared.config
        places = np.arange(queues.valid.shape[1]).reshape(config.workers, QUEUED_ROLLOUTS, -1)
        return places[rank - config.learners, number % QUEUED_ROLLOUTS]

    def exchange(self, experience: Experience) -> dict[str, Any]:
        if self.learns:
            return self._take()
        for name, rollout in super().exchange(experience).items():
            queues = self.shared.policies[name].rollout
            columns = self._columns(queues, self.rank, self.cells.delivered[self.rank])
            for array, part in zip(queues, rollout, strict=True):
                array[:, columns] = part
        self.cells.delivered[self.rank] += bool(experience.rollouts)
        return {}

    def _take(self) -> dict[str, Rollout]:
        """The workers that it has had the fewest rollouts from come first."""
        cells = self.cells
        queued = [
            (number, rank) for rank in self.own_workers for number in range(cells.pulled[rank], cells.delivered[rank])
        ]
        taken = sorted(queued)[: self.batch]
        rollouts = {}
        for name, policy in self.shared.policies.items():
            columns = np.concatenate([self._columns(policy.rollout, rank, number) for number, rank in taken])
            rollouts[name] = Rollout(*(array.take(columns, 1) for array in policy.rollout))
        for _, rank in taken:
            cells.pulled[rank] += 1
        return rollouts
