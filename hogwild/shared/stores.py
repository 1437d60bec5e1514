"""A worker's link to the master weights. Under A3C it is Hogwild: each worker reads and writes them with no lock."""

import math
import pickle
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hogwild.algorithms.collector import Experience
from hogwild.algorithms.whitening import Whitener
from hogwild.kernel.choosing import create_engine
from hogwild.model import Policy
from hogwild.nets.normalizer import Moments, Statistics
from hogwild.shared.cells import SHORTEST_PAUSE, wait_until
from hogwild.shared.state import Heartbeat, Phase, SharedPolicy, SharedState, Stopped
from hogwild.shared_optim import SharedOptimizer


class Replica:
    """A private copy of one policy, on the worker's device.

    Its gradients go to the master on the CPU, unless it is `resident`: a run's only learner, off the CPU. That keeps
    the weights and the optimizer on its device, and the master gets them at `publish`.
    """

    def __init__(self, master: SharedPolicy, rank: int, device: str) -> None:
        self.master = master
        self.config = master.config.optimizer
        self.engine = create_engine(Policy(master.spec, master.config), master.config, device)
        self.shared_weights = torch.from_numpy(master.weights)
        self.buffers = self.engine.policy.saved_buffers()
        self.resident = False
        self.pull()
        self.resident = device != "cpu" and rank == 0 and not master.config.algorithm.local_updates
        # With private optimizers, rank 0 keeps its own in the shared block, so that checkpoints hold one.
        private = rank > 0 and not self.config.shared
        state = {name: torch.from_numpy(array.copy() if private else array) for name, array in master.optimizer.items()}
        if self.resident:
            state = {name: item.clone() if name == "step" else item.to(device) for name, item in state.items()}
        weights = self.engine.weights if self.resident else self.shared_weights
        self.optimizer = SharedOptimizer(weights, self.config, state)
        self.whitener = Whitener(self.engine.parameters) if self.config.whiten else None

    def pull(self) -> None:
        """Copies the shared weights, while others are writing to them."""
        if not self.resident:
            self.engine.weights.copy_(self.shared_weights)
            for name, buffer in self.buffers.items():
                buffer.copy_(torch.from_numpy(self.master.buffers[name]))

    def descend(self, gradient: Tensor, lr: float, as_it_is: bool) -> bool:
        """Steps the master's weights down the gradient, unless that is not finite.

        Clipping would discount a rare, huge loss, and so would an optimizer that adapts. `as_it_is` prevents both.
        """
        if self.whitener or not self.resident:
            gradient = gradient.cpu()  # the copy blocks, so all of it has left a GPU before any is applied
        norm = math.sqrt(gradient.dot(gradient))
        if not math.isfinite(norm):
            return False
        if self.config.max_grad_norm and norm > self.config.max_grad_norm and not as_it_is:
            gradient.mul_(self.config.max_grad_norm / norm)
        if self.whitener and not as_it_is:
            self.whitener(gradient)
        self.optimizer.step(gradient.to(self.optimizer.weights.device), lr, long_memory=as_it_is)
        if self.buffers and not self.resident:
            self.publish()
        return True

    def publish(self) -> None:
        if self.resident:
            self.shared_weights.copy_(self.engine.weights)
            for name, item in self.optimizer.state.items():
                torch.from_numpy(self.master.optimizer[name]).copy_(item)
        for name, buffer in self.buffers.items():
            self.master.buffers[name][...] = buffer.cpu().numpy()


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

    def offer(self, experience: Experience) -> None:
        for (name, kind), mailbox in self.mailboxes.items():
            if moments := experience.moments.get(name, {}).get(kind):
                earlier = self.unsent.get((name, kind))
                self.unsent[name, kind] = earlier.merge(moments) if earlier else moments
            if (name, kind) in self.unsent and not mailbox.header[0]:
                mailbox.write(pickle.dumps(self.unsent.pop((name, kind))))


class Store:
    """Each worker learns from its own rollouts, and never waits for another."""

    first_pause = SHORTEST_PAUSE
    collects = learns = True

    def __init__(self, shared: SharedState, rank: int, device: str) -> None:
        self.shared = shared
        self.cells = shared.cells
        self.rank = rank
        self.heartbeat = Heartbeat(shared, rank, Phase.FINISHING)
        self.replicas = {name: Replica(master, rank, device) for name, master in shared.policies.items()}
        self.outbox = Outbox(shared, rank)
        self.frames = 0
        self.learners: list[Any] = [*self.replicas.values()]
        """Each has something of its own, which a single learner must `publish` from time to time."""

    def pull(self, while_waiting: Callable[[], None]) -> dict[str, Statistics]:
        """Waits for this worker's turn, refreshes the replicas and returns the statistics. May raise Stopped."""
        self.heartbeat.check()
        while_waiting()
        if not self.may_start():
            self.wait(lambda: while_waiting() or self.may_start())  # type: ignore[func-returns-value]
        for replica in self.replicas.values():
            replica.pull()
        return {name: policy.statistics() for name, policy in self.shared.policies.items()}

    def may_start(self) -> bool:
        if self.shared.budget_spent:
            raise Stopped
        return not self.shared.held

    def exchange(self, experience: Experience) -> dict[str, Any]:
        """Hands over what was collected, and returns the rollouts that this worker is to learn from."""
        self.outbox.offer(experience)
        self.frames = experience.frames
        if not self.cells.warm[self.rank]:
            self.wait(lambda: not any(mailbox.header[0] for mailbox in self.outbox.mailboxes.values()))
            self.cells.warm[self.rank] = True
        return experience.rollouts

    def commit(self) -> None:
        """Counts the frames, now that they have been learnt from."""
        self.cells.frames[self.rank] += self.frames

    def publish(self) -> None:
        for learner in self.learners:
            learner.publish()

    def wait(self, condition: Callable[[], object]) -> None:
        wait_until(lambda: self.heartbeat.check() or condition(), self.first_pause)  # type: ignore[func-returns-value]
