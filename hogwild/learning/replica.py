"""A worker's own copy of a policy, and the optimizer that applies its gradients to the master."""

import math
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.envs.spaces import PolicySpec
from hogwild.kernel.engine import create_engine
from hogwild.learning.on_policy.gain import GainSearch
from hogwild.learning.whitening import Whitener
from hogwild.model import Policy
from hogwild.shared_optim import OPTIMIZERS


class Master(Protocol):
    """The copy of a policy that all workers update."""

    spec: PolicySpec
    config: Config
    weights: np.ndarray
    optimizer: dict[str, np.ndarray]
    learner: dict[str, np.ndarray]
    buffers: dict[str, np.ndarray]


class Replica:
    """A private copy of one policy, on the worker's device.

    Its gradients go to the master on the CPU, unless it is `resident`: a run's only learner, off the CPU. That keeps
    the weights and the optimizer on its device, and the master gets them at `publish`.
    """

    def __init__(self, master: Master, rank: int, device: str) -> None:
        self.master, self.config = master, master.config.optimizer
        self.engine = create_engine(Policy(master.spec, master.config), master.config, device)
        self.resident = device != "cpu" and rank == 0 and not master.config.algorithm.local_updates
        self.shared_weights, self.has_buffers = torch.from_numpy(master.weights), bool(master.buffers)
        # With private optimizers, rank 0 keeps its own in the shared block, so that checkpoints hold one.
        private = rank > 0 and not self.config.shared
        state = {name: torch.from_numpy(array.copy() if private else array) for name, array in master.optimizer.items()}
        if self.resident:
            state = {name: item.clone() if name == "step" else item.to(device) for name, item in state.items()}
        weights = self.engine.weights if self.resident else self.shared_weights
        self.optimizer = OPTIMIZERS[self.config.name](weights, self.config, state)
        self.whitener = Whitener(self.engine.parameters) if self.config.whiten else None
        self.gain_search = None if self.engine.policy.actor.gain is None else GainSearch(self.engine)
        self._rejected = 0
        self._load()

    def _load(self) -> None:
        self.engine.weights.copy_(self.shared_weights)
        for name, buffer in self.engine.policy.saved_buffers().items() if self.has_buffers else ():
            buffer.copy_(torch.from_numpy(self.master.buffers[name]))

    def _store_buffers(self) -> None:
        for name, buffer in self.engine.policy.saved_buffers().items() if self.has_buffers else ():
            self.master.buffers[name][...] = buffer.cpu().numpy()

    def pull(self) -> None:
        if not self.resident:
            self._load()

    def publish(self) -> None:
        if self.resident:
            self.shared_weights.copy_(self.engine.weights)
            for name, item in self.optimizer.state.items():
                torch.from_numpy(self.master.optimizer[name]).copy_(item)
            self._store_buffers()

    def descend(self, gradient: Tensor, lr: float) -> bool:
        """Step the master's weights down the gradient, unless that is not finite."""
        if self.whitener or not self.resident:
            gradient = gradient.cpu()  # the copy blocks, so all of it has left a GPU before any is applied
        norm = math.sqrt(gradient.dot(gradient))
        if not math.isfinite(norm):
            self._rejected += 1
            return False
        if self.gain_search:
            self.gain_search.steer(gradient, self.updates)
        # Clipping would discount a rare, huge reward, and whitening would tie each to where it happened.
        as_it_is = self.optimizer.long_memory
        if self.config.max_grad_norm and norm > self.config.max_grad_norm and not as_it_is:
            gradient.mul_(self.config.max_grad_norm / norm)
        if self.whitener and not as_it_is:
            self.whitener(gradient)
        self.optimizer.step(gradient.to(self.optimizer.weights.device), lr)
        if not self.resident:
            self._store_buffers()
        return True

    def take_rejected(self) -> int:
        """How many gradients were not finite since the last call."""
        rejected, self._rejected = self._rejected, 0
        return rejected

    @property
    def updates(self) -> int:
        return int(self.optimizer.state["step"])
