"""Format 1's learners, and the KL weight that the shared block had a cell for."""

from collections import deque
from typing import Any

import numpy as np
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning import learner
from hogwild.learning.learner import Metrics
from hogwild.learning.on_policy import actor_critic, ppo
from hogwild.learning.replica import Replica
from hogwild.learning.rewards.shaping import LATE_PROGRESS
from hogwild.learning.rollout import Rollout
from hogwild.learning.schedule import progress_at, scheduled_rate
from hogwild.legacy.shaping import Shaping, WaiveOnTimeout
from hogwild.nets.distributions import Distribution

LATE_PHASE = LATE_PROGRESS**2


class Learner(learner.Learner):
    """Takes a learning rate where today's takes the progress, and applies the shaping itself."""

    def __init__(self, replica: Replica, config: Config) -> None:
        self.shaping, self.lr = Shaping(config), config.agent.lr
        super().__init__(replica, config, self.shaping)
        self.waiver = next((part for part in self.shaping.parts if isinstance(part, WaiveOnTimeout)), None)
        self.timeouts: deque[bool] = (self.waiver or WaiveOnTimeout(True)).timeouts

    def _progress(self, lr: float) -> float:
        agent = self.config.agent
        fall = 0 if agent.lr_min is None else agent.lr - agent.lr_min
        return abs(agent.lr - lr) / fall if fall > 0 else 1

    def rate(self, progress: float) -> float:
        return self.lr

    def update(self, rollout: Rollout, lr: float) -> Metrics:
        self.lr = lr
        return super().update(self.shaping.charge(rollout, self._progress(lr)), self._progress(lr))

    def targets(self, rollout: Rollout, values: Tensor, lr: float | None = None) -> tuple[Tensor, Tensor]:
        return super().targets(rollout if lr is None else self.shaping.charge(rollout, self._progress(lr)), values)

    def descend(self, policy: Distribution, policy_loss: Tensor, error: Tensor, valid: Tensor, lr: float) -> Metrics:
        self.lr = lr
        return self.optimise(policy, policy_loss, error, valid, self._progress(lr))

    def phase(self, lr: float) -> float:
        return self._progress(lr) ** 2

    def set_noise(self, lr: float) -> None:
        self.policy.actor.noise = self.shaping.noise(self._progress(lr))

    def cost_share(self) -> float:
        return self.waiver.ending_cost(1, 1) if self.waiver else 1

    def termination_cost(self, lr: float) -> float:
        return self.shaping.ending_cost(self._progress(lr))


class ActorCritic(Learner, actor_critic.ActorCritic):
    pass


class PPO(Learner, ppo.PPO):
    pass


def create_learner(replica: Replica, config: Config) -> Learner:
    return {"actor_critic": ActorCritic, "ppo": PPO}[config.algorithm.learner](replica, config)


def learning_rate(config: Config, frames: int, seconds: float, recent_return: float | None = None) -> float:
    return scheduled_rate(config, progress_at(config, frames, seconds, recent_return))


def kl_cell(master: Any) -> np.ndarray:
    return master.learner.get("kl_coeff", np.zeros(1))


def kl_coeff(replica: Replica, *value: float) -> float:
    cell = kl_cell(replica.master)
    cell[:] = value or cell
    return float(cell[0])
