"""Advantage actor-critic, made synchronous: A3C's loss, on one rollout of all the workers' environments."""

from collections.abc import Iterator

from hogwild.algorithms.a3c import A3C, Batch
from hogwild.algorithms.algorithm import Rollout


class A2C(A3C):
    def batches(self, rollout: Rollout) -> Iterator[Batch]:
        yield Batch(rollout)
