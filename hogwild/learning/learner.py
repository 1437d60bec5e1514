"""What learners share: the state that they keep, and for those on-policy, the targets and one step down the loss."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning import losses
from hogwild.learning.replica import Replica
from hogwild.learning.rollout import Rollout
from hogwild.learning.schedule import scheduled_rate
from hogwild.nets.distributions import Distribution

AGREEMENT = 2e-3
Metrics = dict[str, float]
Penalty = Callable[[Tensor, Distribution, float], Tensor]
"""Adds to the policy's loss for each sample, given the progress."""


class Learner:
    """Turns batches into updates. Whatever it must keep beside the weights goes in its `state_dict`."""

    @classmethod
    def first_state(cls, weights: int, config: Config, saved: dict[str, Any]) -> dict[str, np.ndarray]:
        """The state that a start of the run begins with, given the number of weights and what a checkpoint holds."""
        return {}

    def __init__(self, replica: Replica, config: Config, penalise: Penalty = lambda loss, *_: loss) -> None:
        self.replica, self.config, self.penalise = replica, config, penalise
        self.policy, self.forward, self.tensor = replica.engine.policy, replica.engine.forward, replica.engine.tensor
        self.explained = 0.0
        self.notices: list[str] = []
        """What the user should be told. The reader empties it."""
        weights = [1, config.agent.value_coeff, -config.agent.entropy_coeff]
        self.loss_weights = self.tensor(np.array(weights, np.float32))

    def update(self, rollout: Rollout, progress: float) -> Metrics:
        """Learn from a rollout. The metrics are empty if nothing could be learnt."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, np.ndarray]:
        return {}

    def publish(self) -> None:
        """Leave the state with the master, where a checkpoint or a replacement finds it."""
        for name, value in self.state_dict().items():
            self.replica.master.learner[name][:] = value

    def engine_agrees(self, fast: Tensor, written: Tensor) -> bool:
        """Whether a fast engine's gradient is that of the loss as it is written, which someone may have edited."""
        if not (fast - written).norm() > AGREEMENT * written.norm() + 1e-6:
            return True
        self.notices.append(
            f"{type(self).__name__}'s loss differs from its fast engine's, so it runs as it is written."
        )
        return False

    def rate(self, progress: float) -> float:
        return scheduled_rate(self.config, progress)

    def targets(self, rollout: Rollout, values: Tensor) -> tuple[Tensor, Tensor]:
        """The advantages for the actor and the returns for the critic."""
        agent, baseline = self.config.agent, values.detach().cpu().numpy()
        next_values = np.concatenate([baseline[1:], rollout.bootstraps[-1:]])
        next_values = np.where(rollout.truncated, rollout.bootstraps, next_values)
        discounts, ended = agent.gamma * ~rollout.terminated, rollout.terminated | rollout.truncated
        returns = losses.lambda_returns(rollout.rewards, discounts, next_values, ended, agent.gae_lambda)
        advantages = self.tensor(returns - baseline)
        if agent.value_lambda not in (None, agent.gae_lambda):
            returns = losses.lambda_returns(rollout.rewards, discounts, next_values, ended, agent.value_lambda or 0)
        self.explained = losses.explained_variance(baseline[rollout.valid], returns[rollout.valid])
        if agent.normalize_advantages:
            advantages = losses.standardize(advantages, self.tensor(rollout.valid))
        return advantages, self.tensor(returns)

    def optimise(
        self, policy: Distribution, policy_loss: Tensor, error: Tensor, valid: Tensor, progress: float
    ) -> Metrics:
        """One step on policy loss + value_coeff * error^2 / 2 - entropy_coeff * entropy, over the valid samples."""
        terms = [self.penalise(policy_loss, policy, progress), 0.5 * error.square(), policy.entropy()]
        means = torch.stack(terms).flatten(1) @ (valid.flatten() / valid.sum().clamp(min=1))
        if not self.replica.apply(means @ self.loss_weights, self.rate(progress)):
            return {}
        metrics = dict(zip(("policy_loss", "value_loss", "policy_entropy"), means.tolist(), strict=True))
        return metrics | {"explained_variance": self.explained}
