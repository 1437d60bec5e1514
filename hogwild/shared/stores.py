"""A worker's link to the master weights: lock-free for A3C, in rounds for the synchronous algorithms."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hogwild.learning.off_policy.transitions import TransitionSampler
from hogwild.learning.replica import Replica
from hogwild.learning.rollout import Experience, Rollout
from hogwild.nets.normalizer import Moments
from hogwild.shared.cells import SHORTEST_PAUSE, wait_until
from hogwild.shared.heartbeat import Heartbeat
from hogwild.shared.state import Phase, SharedState, Stopped

# Decisions that the workers may be ahead of the learner, so that neither waits for every step of the other.
REPLAY_SLACK = 32
PUBLISH_EVERY = 16


class Outbox:
    """Gets a worker's moments to whoever merges them, holding them back while its mailboxes are full."""

    def __init__(self, shared: SharedState, rank: int) -> None:
        self.rank = rank
        self.mailboxes = {
            (name, kind): mailboxes[rank]
            for name, policy in shared.policies.items()
            for kind, mailboxes in policy.mailboxes.items()
        }
        self.unsent: dict[tuple[str, str], Moments] = {}

    @property
    def taken(self) -> bool:
        return all(mailbox.empty for mailbox in self.mailboxes.values())

    def offer(self, experience: Experience) -> None:
        for name, by_kind in experience.moments.items():
            for kind, moments in by_kind.items():
                earlier = self.unsent.get((name, kind))
                self.unsent[name, kind] = earlier.merge(moments) if earlier else moments
        self.unsent = {
            key: moments for key, moments in self.unsent.items() if not self.mailboxes[key].offer(moments.pack())
        }


def _columns(shared: SharedState, rollout: Rollout, rank: int) -> slice:
    slots, position = rollout.valid.shape[1] // shared.config.workers, rank - shared.config.dedicated_learner
    return slice(position * slots, (position + 1) * slots)


def deliver(shared: SharedState, outbox: Outbox, round_number: int, experience: Experience) -> None:
    """Put a collector's part of a synchronous round where the learner will find it."""
    for name, rollout in experience.rollouts.items():
        whole = shared.policies[name].rollout
        assert whole
        for array, part in zip(whole, rollout, strict=True):
            array[:, _columns(shared, whole, outbox.rank)] = part
    outbox.offer(experience)
    shared.cells.delivered_frames[outbox.rank] = experience.frames
    shared.cells.delivered[outbox.rank] = round_number


class Store:
    """The Hogwild store: each worker learns from its own rollouts, and never waits for another."""

    first_pause = SHORTEST_PAUSE

    def __init__(self, shared: SharedState, rank: int, device: str) -> None:
        self.shared, self.rank = shared, rank
        self.heartbeat = Heartbeat(shared, rank, Phase.FINISHING)
        self.replicas = {name: Replica(master, rank, device) for name, master in shared.policies.items()}
        self.collects = self.learns = True
        self.outbox = Outbox(shared, rank)
        self.publishers: list[Callable[[], None]] = [replica.publish for replica in self.replicas.values()]
        """Each leaves with the master something that this worker keeps for itself between checkpoints."""
        self.while_waiting: Callable[[], None] = lambda: None
        """Is called at least once in each `pull`, and all through its wait."""
        self._frames = 0

    @property
    def warm(self) -> bool:
        return bool(self.shared.cells.warm[self.rank])

    def pull(self) -> dict[str, dict[str, Moments]]:
        """Wait for this worker's turn, refresh the replicas and return the statistics. Raises Stopped at the end."""

        def ready() -> bool:
            self.while_waiting()
            return self._may_start()

        self._wait(ready)
        for replica in self.replicas.values():
            replica.pull()
        return {name: policy.statistics() for name, policy in self.shared.policies.items()}

    def exchange(self, experience: Experience) -> dict[str, Rollout]:
        """Hand over what was collected, and get the rollouts that this worker is to learn from."""
        self.outbox.offer(experience)
        self._frames = experience.frames
        if not self.warm:
            self._wait(lambda: self.outbox.taken)
            self.shared.cells.warm[self.rank] = True
        return experience.rollouts

    def commit(self) -> None:
        """Count the frames, now that they have been learnt from."""
        self.publish()
        self.shared.cells.frames[self.rank] += self._frames

    def publish(self) -> None:
        for publish in self.publishers:
            publish()

    def _may_start(self) -> bool:
        if self.shared.budget_spent:
            raise Stopped
        return not self.shared.held

    def _wait(self, condition: Callable[[], object]) -> None:
        def ready() -> object:
            self.heartbeat.check()
            return condition()

        wait_until(ready, self.first_pause)


class SynchronousStore(Store):
    """Rank 0 opens a round, every collector delivers one rollout, and rank 0 learns from them all.

    Each step of the protocol is a number in shared memory, so a replacement picks up where the dead left off.
    Rank 0 merges the statistics between rounds, which is what makes a seeded run repeat exactly.
    """

    def __init__(self, shared: SharedState, rank: int, device: str) -> None:
        super().__init__(shared, rank, device)
        self.overlap = shared.config.collector.overlap
        self.learns, self.collects = rank == 0, rank > 0 or not shared.config.dedicated_learner
        self.collectors = slice(int(shared.config.dedicated_learner), None)

    def _may_start(self) -> bool:
        if not super()._may_start() and self.learns:
            return False
        if self.learns and self.shared.cells.consumed == self.shared.cells.round:
            self.shared.cells.round += 1
        return self.learns or bool(self.shared.cells.delivered[self.rank] < self.shared.cells.round)

    def pull(self) -> dict[str, dict[str, Moments]]:
        statistics = super().pull()
        self.shared.cells.pulled[self.rank] = self.shared.cells.round
        return statistics

    def exchange(self, experience: Experience) -> dict[str, Rollout]:
        if self.collects:
            deliver(self.shared, self.outbox, int(self.shared.cells.pulled[self.rank]), experience)
        return self._gather() if self.learns else {}

    def _reached(self, milestone: np.ndarray, round_number: int) -> bool:
        """Whether every collector is that far. Those whose node is lost are not waited for."""
        there = milestone[self.collectors] >= round_number
        return bool(there.any() and (there | (self.shared.cells.absent[self.collectors] > 0)).all())

    def _gather(self) -> dict[str, Rollout]:
        shared, current = self.shared, self.shared.cells.round
        self._wait(lambda: self._reached(shared.cells.delivered, current))
        present = shared.cells.delivered == current
        shared.merge_statistics()
        self._frames = int(shared.cells.delivered_frames[present].sum())
        rollouts = {name: policy.rollout for name, policy in shared.policies.items() if policy.rollout and self.warm}
        for rank in np.flatnonzero(~present[self.collectors]) + self.collectors.start:
            for rollout in rollouts.values():
                rollout.valid[:, _columns(shared, rollout, int(rank))] = False
        if self.overlap:
            rollouts = {name: Rollout(*map(np.copy, rollout)) for name, rollout in rollouts.items()}
        shared.cells.consumed = current
        shared.cells.warm[:] = True
        if self.overlap and shared.frames + self._frames < (shared.config.collector.total_frames or math.inf):
            self.shared.cells.round += 1
            # The collectors take the weights before this update begins, so they are exactly one rollout behind.
            self._wait(lambda: self._reached(shared.cells.pulled, current + 1))
        return rollouts


class ReplayStore(Store):
    """Rank 0 learns from the buffer while the others fill it. Whoever is too far ahead waits.

    A round is one update, and rounds and frames both count from this start of the run.
    """

    first_pause = 0.003  # the slack covers this, and faster polling would take a core from the learner

    def __init__(self, shared: SharedState, rank: int, device: str) -> None:
        super().__init__(shared, rank, device)
        self.learns, self.collects = rank == 0, rank > 0
        self.samplers: dict[str, TransitionSampler] = {}
        replay = shared.config.replay
        self.least, self.most = (
            replay.updates_per_step or replay.least_updates,
            replay.updates_per_step or replay.most_updates,
        )
        self.least = min(self.least, self.most)

    def _may_start(self) -> bool:
        shared, config = self.shared, self.shared.config
        decisions = (shared.frames - max(shared.cells.first_frames, config.env.warmup_steps)) / config.env.frame_skip
        if not super()._may_start():
            return False
        if self.learns:
            return bool(shared.cells.warm[1:].any() and shared.cells.round < self.most * decisions)
        return not self.warm or bool(shared.cells.round >= self.least * (decisions - REPLAY_SLACK))

    def pull(self) -> dict[str, dict[str, Moments]]:
        self.statistics = super().pull()
        return self.statistics

    def exchange(self, experience: Experience) -> dict[str, Any]:
        if self.collects:
            super().exchange(experience)
            return {}
        weights = self.shared.controls().limit_weights if self.shared.limit_names else ()
        batches = {name: sampler.sample(self.statistics[name], weights) for name, sampler in self.samplers.items()}
        return {name: batch for name, batch in batches.items() if batch}

    def commit(self) -> None:
        self.shared.cells.frames[self.rank] += self._frames
        if self.learns:
            self.shared.cells.round += 1
            if self.shared.cells.round % PUBLISH_EVERY == 0:
                self.publish()


def create_store(shared: SharedState, rank: int, device: str) -> Store:
    algorithm = shared.config.algorithm
    kind = ReplayStore if algorithm.replay else SynchronousStore if algorithm.shared_batch else Store
    return kind(shared, rank, device)
