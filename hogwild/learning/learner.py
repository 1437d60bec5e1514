"""What the training loop asks of an algorithm."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning.controls import Controls
from hogwild.learning.replica import Replica

Metrics = dict[str, float]


class Learner:
    """Cuts a rollout into `batches`, and gives the `loss` of each. `state_dict` is what it keeps beside the weights."""

    @classmethod
    def first_state(cls, weights: int, config: Config, saved: dict[str, Any]) -> dict[str, np.ndarray]:
        """The state that a start of the run begins with, given the number of weights and what a checkpoint holds."""
        return {}

    def __init__(self, replica: Replica, config: Config) -> None:
        self.replica, self.config, self.engine = replica, config, replica.engine
        self.policy, self.tensor = replica.engine.policy, replica.engine.tensor
        self.controls = Controls.scheduled(config)
        self.updates: list[Metrics] = []
        """Those that have been made from the latest rollout."""
        self.step_seconds = math.inf
        """What the worker has spent in its environments."""

    def follow(self, controls: Controls) -> None:
        self.controls = controls

    @property
    def rate(self) -> float:
        return self.controls.lr * self.controls.stage.rate_share

    def batches(self, rollout: Any) -> Iterator[Any]:
        """One for each update. The loop makes it before it asks for the next."""
        raise NotImplementedError

    def loss(self, batch: Any) -> tuple[Tensor, Metrics]:
        raise NotImplementedError

    def summary(self) -> Metrics:
        """Of `updates`, of which there are some."""
        return self.updates[-1]

    def gradient(self, batch: Any) -> tuple[Tensor, Metrics]:
        loss, metrics = self.loss(batch)
        return self.engine.backward(loss), metrics

    def state_dict(self) -> dict[str, np.ndarray]:
        return {}

    def publish(self) -> None:
        """Leave the state with the master, where a checkpoint or a replacement finds it."""
        for name, value in self.state_dict().items():
            self.replica.master.learner[name][:] = value
