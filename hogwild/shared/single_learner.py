"""The stores of algorithms with one learner: in rounds for A2C and PPO, and through a replay buffer for SAC and DQN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hogwild.algorithms.algorithm import Rollout
from hogwild.algorithms.collector import Experience
from hogwild.algorithms.replay.transitions import TransitionSampler
from hogwild.nets.normalizer import Statistics
from hogwild.shared.state import SharedState
from hogwild.shared.stores import Outbox, Store

# Decisions that the workers may be ahead of the learner, so that neither waits for every step of the other.
REPLAY_SLACK = 32


def _columns(shared: SharedState, rollout: Rollout, rank: int) -> slice:
    slots = rollout.valid.shape[1] // shared.config.workers
    position = rank - shared.config.learners
    return slice(position * slots, (position + 1) * slots)


def deliver(shared: SharedState, outbox: Outbox, round_number: int, experience: Experience) -> None:
    """Put a collector's part of a synchronous round where the learner will find it."""
    for name, rollout in experience.rollouts.items():
        whole = shared.policies[name].rollout
        for array, part in zip(whole, rollout, strict=True):
            array[:, _columns(shared, whole, outbox.rank)] = part
    outbox.offer(experience)
    shared.cells.delivered_frames[outbox.rank] = experience.frames
    shared.cells.delivered[outbox.rank] = round_number


class SynchronousStore(Store):
    """Rank 0 opens a round, every collector delivers one rollout, and rank 0 learns from them all.

    Each step of the protocol is a number in shared memory, so a replacement picks up where the dead left off.
    Rank 0 merges the statistics between rounds, which is what makes a seeded run repeat exactly.
    """

    def __init__(self, shared: SharedState, rank: int, device: str) -> None:
        super().__init__(shared, rank, device)
        self.learns = rank == 0
        self.collects = rank > 0 or not shared.config.learners
        self.collectors = slice(shared.config.learners, None)

    def may_start(self) -> bool:
        if not super().may_start() and self.learns:
            return False
        if self.learns and self.cells.consumed == self.cells.round:
            self.cells.round += 1
        return self.learns or bool(self.cells.delivered[self.rank] < self.cells.round)

    def pull(self, while_waiting: Callable[[], None]) -> dict[str, Statistics]:
        statistics = super().pull(while_waiting)
        self.cells.pulled[self.rank] = self.cells.round
        return statistics

    def exchange(self, experience: Experience) -> dict[str, Rollout]:
        if self.collects:
            deliver(self.shared, self.outbox, int(self.cells.pulled[self.rank]), experience)
        return self._gather() if self.learns else {}

    def commit(self) -> None:
        if self.learns:
            self.publish()
        super().commit()

    def _all_delivered(self) -> bool:
        """Collectors whose node is lost are not waited for."""
        there = self.cells.delivered[self.collectors] >= self.cells.round
        return bool(there.any() and (there | (self.cells.absent[self.collectors] > 0)).all())

    def _gather(self) -> dict[str, Rollout]:
        shared = self.shared
        current = self.cells.round
        self.wait(self._all_delivered)
        present = shared.cells.delivered == current
        shared.merge_statistics()
        self.frames = int(shared.cells.delivered_frames[present].sum())
        rollouts = {
            name: policy.rollout
            for name, policy in shared.policies.items()
            if policy.rollout and self.cells.warm[self.rank]
        }
        for rank in np.flatnonzero(~present[self.collectors]) + self.collectors.start:
            for rollout in rollouts.values():
                rollout.valid[:, _columns(shared, rollout, int(rank))] = False
        shared.cells.consumed = current
        shared.cells.warm[:] = True
        return rollouts


class ReplayStore(Store):
    """Rank 0 learns from the buffer while the others fill it. Whoever is too far ahead waits.

    A round is one update, and rounds and frames both count from this start of the run.
    """

    first_pause = 0.003  # the slack covers this, and faster polling would take a core from the learner

    def __init__(self, shared: SharedState, rank: int, device: str) -> None:
        super().__init__(shared, rank, device)
        self.learns = rank == 0
        self.collects = rank > 0
        self.samplers: dict[str, TransitionSampler] = {}
        replay = shared.config.replay
        self.least = replay.updates_per_step or replay.least_updates
        self.most = replay.updates_per_step or replay.most_updates
        self.least = min(self.least, self.most)

    def may_start(self) -> bool:
        shared = self.shared
        config = shared.config
        decisions = (shared.frames - max(shared.cells.first_frames, config.env.warmup_steps)) / config.env.frame_skip
        if not super().may_start():
            return False
        if self.learns:
            return bool(shared.cells.warm[1:].any() and shared.cells.round < self.most * decisions)
        return not self.cells.warm[self.rank] or bool(shared.cells.round >= self.least * (decisions - REPLAY_SLACK))

    def pull(self, while_waiting: Callable[[], None]) -> dict[str, Statistics]:
        self.statistics = super().pull(while_waiting)
        return self.statistics

    def exchange(self, experience: Experience) -> dict[str, Any]:
        if self.collects:
            super().exchange(experience)
            return {}
        batches = {name: sampler.sample(self.statistics[name]) for name, sampler in self.samplers.items()}
        return {name: batch for name, batch in batches.items() if batch}

    def commit(self) -> None:
        super().commit()
        if self.learns:
            self.cells.round += 1
            if self.cells.round % REPLAY_SLACK == 0:
                self.publish()
