"""What the training loop asks of an algorithm, and the records that it is given."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.engine import Engine
from hogwild.envs.spaces import LARGEST_VALUE
from hogwild.shared_optim import SharedOptimizer

Metrics = dict[str, Any]


class Rollout(NamedTuple):
    """T steps in B slots. Axis 1 of every array is the slot."""

    inputs: np.ndarray  # [T, B, D], normalised and stacked
    actions: np.ndarray  # [T, B, A], as sampled
    outputs: np.ndarray  # [T, B, P], of the action head that acted
    rewards: np.ndarray  # [T, B], scaled
    bootstraps: np.ndarray  # [T, B], the next observation's value, at truncations and the last step
    starts: np.ndarray  # [T, B], where the recurrent state was cleared before the step
    terminated: np.ndarray
    truncated: np.ndarray
    valid: np.ndarray  # [T, B], false for absent agents and damaged observations
    state: np.ndarray  # [2, B, H], the recurrent state before the first step


@dataclass
class Controls:
    """Everything that changes during a run. Schedules fill it in, and then each extension may adjust it."""

    frames: int
    progress: float
    """From 0 to 1. It drives every schedule."""
    spent: float
    """The share of the budget."""
    lr: float
    gamma: float
    entropy_coeff: float
    log_barrier: float
    noise: float
    """Multiplies the deviation of continuous actions."""
    rare_size: float
    """That of a rare, huge loss as a multiple of the common ones, or 0. With one, nothing adapts to recent sizes."""
    moves_actor: bool = True
    """If false, only the critic learns from rewards."""
    watches_outliers: bool = True
    """False while a rare, bad outcome would be no fact about the task, but only the policy's own doing."""
    held_steps: float = 0.0
    """For about how many steps each draw of exploring noise is kept."""
    statistics_memory: float = LARGEST_VALUE
    """The most samples that young statistics weigh like."""


class Algorithm:
    """Cuts a rollout into `batches`, and gives the `loss` of each. The loop makes one update from each batch."""

    controls: Controls

    @classmethod
    def shared_arrays(cls, weights: int) -> dict[str, int]:
        """The sizes of vectors that are kept in shared memory and saved, given the number of weights."""
        return {}

    def __init__(
        self, engine: Engine, optimizer: SharedOptimizer, arrays: dict[str, np.ndarray], config: Config
    ) -> None:
        self.engine = engine
        self.policy = engine.policy
        self.tensor = engine.tensor
        self.optimizer = optimizer
        self.arrays = arrays
        self.config = config
        self.env_seconds = 0.0
        """What this worker has spent in its environments."""

    @property
    def updates(self) -> int:
        """Those of the whole run."""
        return int(self.optimizer.state["step"])

    def explore(
        self, outputs: np.ndarray, inputs: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """From the action head's outputs, the sample to learn from and the action to take."""
        raise NotImplementedError

    def batches(self, rollout: Any) -> Iterator[Any]:
        raise NotImplementedError

    def loss(self, batch: Any) -> tuple[Tensor, Metrics]:
        """The metrics are logged under `train/`."""
        raise NotImplementedError

    def gradient(self, loss: Tensor) -> tuple[Tensor, float]:
        """The flat gradient, and the learning rate for it."""
        return self.engine.backward(loss), self.controls.lr

    def summary(self, rollout: Any) -> Metrics:
        """More metrics, which are asked for a few times a second."""
        return {}

    def publish(self) -> None:
        """Brings the shared arrays up to date, where a checkpoint or a replacement finds them."""

    def state_dict(self) -> dict[str, Any]:
        """Plain data and tensors. The first worker's are saved with the run."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
