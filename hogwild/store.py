"""A worker's link to the master weights: lock-free for A3C, in rounds for the synchronous algorithms."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hogwild.collector import Experience, Rollout
from hogwild.engine import create_engine
from hogwild.model import Policy
from hogwild.normalizer import Moments
from hogwild.shared_memory import wait_until
from hogwild.shared_optim import OPTIMIZERS
from hogwild.shared_state import Phase, Pulse, SharedPolicy, SharedState, Stopped
from hogwild.whitening import Whitener


class Replica:
    """A private copy of one policy, on the worker's device. Its gradients go to the master on the CPU."""

    def __init__(self, master: SharedPolicy, rank: int, device: str) -> None:
        self.master, self.config = master, master.config.optimizer
        self.engine = create_engine(Policy(master.spec, master.config), master.config, device)
        # With private optimizers, rank 0 keeps its own in the shared block, so that checkpoints hold one.
        private = rank > 0 and not self.config.shared
        state = {name: torch.from_numpy(array.copy() if private else array) for name, array in master.optimizer.items()}
        self.optimizer = OPTIMIZERS[self.config.name](torch.from_numpy(master.weights), self.config, state)
        self.whitener = Whitener(self.engine.parameters) if self.config.whiten else None
        self._rejected = 0
        self.pull()

    def pull(self) -> None:
        self.engine.weights.copy_(self.optimizer.weights)

    def apply(self, loss: Tensor, lr: float) -> bool:
        """Step the master down the loss's gradient, unless that is not finite."""
        gradient = self.engine.backward(loss)
        norm = math.sqrt(gradient.dot(gradient))
        if not math.isfinite(norm + loss.item()):
            self._rejected += 1
            return False
        if self.config.max_grad_norm and norm > self.config.max_grad_norm:
            gradient.mul_(self.config.max_grad_norm / norm)
        if self.whitener:
            self.whitener(gradient)
        self.optimizer.step(gradient, lr)
        return True

    def take_rejected(self) -> int:
        """How many gradients were not finite since the last call."""
        rejected, self._rejected = self._rejected, 0
        return rejected

    @property
    def updates(self) -> int:
        return int(self.optimizer.state["step"])

    @property
    def kl_coeff(self) -> float:
        return float(self.master.kl_coeff[0])

    @kl_coeff.setter
    def kl_coeff(self, value: float) -> None:
        self.master.kl_coeff[0] = value


class Outbox:
    """Gets a worker's moments to whoever merges them, holding them back while its pigeonholes are full."""

    def __init__(self, shared: SharedState, rank: int) -> None:
        self.rank = rank
        self.holes = {
            (name, kind): holes[rank]
            for name, policy in shared.policies.items()
            for kind, holes in policy.pigeonholes.items()
        }
        self.unsent: dict[tuple[str, str], Moments] = {}

    @property
    def taken(self) -> bool:
        return all(hole.empty for hole in self.holes.values())

    def offer(self, experience: Experience) -> None:
        for name, by_kind in experience.moments.items():
            for kind, moments in by_kind.items():
                earlier = self.unsent.get((name, kind))
                self.unsent[name, kind] = earlier.merge(moments) if earlier else moments
        self.unsent = {
            key: moments for key, moments in self.unsent.items() if not self.holes[key].offer(moments.pack())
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
    shared["delivered_frames"][outbox.rank] = experience.frames
    shared["delivered"][outbox.rank] = round_number


class Store:
    """The Hogwild store: each worker learns from its own rollouts, and never waits for another."""

    def __init__(self, shared: SharedState, rank: int, device: str) -> None:
        self.shared, self.rank = shared, rank
        self.pulse = Pulse(shared, rank, Phase.FINISHING)
        self.replicas = {name: Replica(master, rank, device) for name, master in shared.policies.items()}
        self.collects = self.learns = True
        self.outbox = Outbox(shared, rank)
        self._frames = 0

    @property
    def warm(self) -> bool:
        return bool(self.shared["warm"][self.rank])

    def pull(self, meanwhile: Callable[[], None] = lambda: None) -> dict[str, dict[str, Moments]]:
        """Wait for this worker's turn, refresh the replicas and return the statistics. Raises Stopped at the end.

        `meanwhile` is called at least once, and all through the wait.
        """

        def ready() -> bool:
            meanwhile()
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
            self.shared["warm"][self.rank] = True
        return experience.rollouts

    def commit(self) -> None:
        """Count the frames, now that they have been learnt from."""
        self.shared["frames"][self.rank] += self._frames

    def _may_start(self) -> bool:
        if self.shared.budget_spent:
            raise Stopped
        return not self.shared.held

    def _wait(self, condition: Callable[[], object]) -> None:
        def ready() -> object:
            self.pulse.check()
            return condition()

        wait_until(ready)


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
        self.round = shared["round"]

    def _may_start(self) -> bool:
        if not super()._may_start() and self.learns:
            return False
        if self.learns and self.shared["consumed"][0] == self.round[0]:
            self.round[0] += 1
        return self.learns or bool(self.shared["delivered"][self.rank] < self.round[0])

    def pull(self, meanwhile: Callable[[], None] = lambda: None) -> dict[str, dict[str, Moments]]:
        statistics = super().pull(meanwhile)
        self.shared["pulled"][self.rank] = self.round[0]
        return statistics

    def exchange(self, experience: Experience) -> dict[str, Rollout]:
        if self.collects:
            deliver(self.shared, self.outbox, int(self.shared["pulled"][self.rank]), experience)
        return self._gather() if self.learns else {}

    def _reached(self, milestone: str, round_number: int) -> bool:
        """Whether every collector is that far. Those whose node is lost are not waited for."""
        there = self.shared[milestone][self.collectors] >= round_number
        return bool(there.any() and (there | (self.shared["absent"][self.collectors] > 0)).all())

    def _gather(self) -> dict[str, Rollout]:
        shared, current = self.shared, int(self.round[0])
        self._wait(lambda: self._reached("delivered", current))
        present = shared["delivered"] == current
        shared.merge_statistics()
        self._frames = int(shared["delivered_frames"][present].sum())
        rollouts = {name: policy.rollout for name, policy in shared.policies.items() if policy.rollout and self.warm}
        for rank in np.flatnonzero(~present[self.collectors]) + self.collectors.start:
            for rollout in rollouts.values():
                rollout.valid[:, _columns(shared, rollout, int(rank))] = False
        if self.overlap:
            rollouts = {name: Rollout(*map(np.copy, rollout)) for name, rollout in rollouts.items()}
        shared["consumed"][0] = current
        shared["warm"][:] = True
        if self.overlap and shared.frames + self._frames < (shared.config.collector.total_frames or math.inf):
            self.round[0] += 1
            # The collectors take the weights before this update begins, so they are exactly one rollout behind.
            self._wait(lambda: self._reached("pulled", current + 1))
        return rollouts


def create_store(shared: SharedState, rank: int, device: str) -> Store:
    return (SynchronousStore if shared.config.synchronous else Store)(shared, rank, device)
