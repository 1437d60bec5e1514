"""What A3C, A2C and PPO share: the targets of actor and critic, and the sum of their losses."""

import math

import numpy as np
import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning import losses
from hogwild.learning.controls import Controls
from hogwild.learning.learner import Learner, Metrics
from hogwild.learning.on_policy.reuse import Correction
from hogwild.learning.penalties import penalised_loss
from hogwild.learning.replica import Replica
from hogwild.learning.rewards.scaling import AdvantageScale
from hogwild.learning.rollout import Rollout
from hogwild.nets.distributions import Distribution


class OnPolicy(Learner):
    def __init__(self, replica: Replica, config: Config) -> None:
        super().__init__(replica, config)
        self.advantage_scale, self.explained = AdvantageScale(), 0.0

    def follow(self, controls: Controls) -> None:
        self.controls = controls
        self.replica.optimizer.long_memory = bool(controls.rare_size)

    @property
    def rate(self) -> float:
        """A step that moves the mean action by more than its noise undoes what was learnt, so steps shrink with it."""
        log_std, usual = self.policy.actor.log_std, self.config.agent.lr_noise
        share = min(math.exp(float(log_std.data.mean())) / usual, 1) if usual and log_std is not None else 1
        # A clone starts out precise, and with so little noise its gradient is mostly the critic's error.
        return super().rate * share ** (2 if self.config.imitates else 1)

    def targets(self, rollout: Rollout, values: Tensor, correction: Correction | None = None) -> tuple[Tensor, Tensor]:
        """Advantages for the actor and returns for the critic. `correction` is for an older policy's rollout."""
        agent, controls, baseline = self.config.agent, self.controls, values.detach().cpu().numpy()
        rewards = controls.charge_endings(rollout.rewards, rollout.terminated)
        next_values = np.concatenate([baseline[1:], rollout.bootstraps[-1:]])
        next_values = np.where(rollout.truncated, rollout.bootstraps, next_values)
        discounts, ended = controls.gamma * ~rollout.terminated, rollout.terminated | rollout.truncated
        traces = correction.next_traces if correction else 1

        def returns_for(lam: float) -> np.ndarray:
            return losses.lambda_returns(rewards, discounts, next_values, ended, lam * traces)

        returns = returns_for(agent.gae_lambda)
        advantages = returns - baseline
        if agent.value_lambda not in (None, agent.gae_lambda):
            returns = returns_for(agent.value_lambda or 0)
        if correction:
            returns = baseline + correction.traces * (returns - baseline)
        else:
            self._observe(rollout, baseline, returns, advantages)
        scaled = self.tensor(advantages) / self.advantage_size
        if agent.normalize_advantages and not controls.rare_size:
            scaled = losses.standardize(scaled, self.tensor(rollout.valid))
        if correction:
            scaled = self.tensor(correction.weigh(scaled.cpu().numpy(), agent.reuse_clip))
        return scaled * controls.moves_actor, self.tensor(returns)

    def _observe(self, new: Rollout, values: np.ndarray, returns: np.ndarray, advantages: np.ndarray) -> None:
        self.explained = losses.explained_variance(values[new.valid], returns[new.valid])
        if self.replica.gain_search:
            # Until a rare reward is found, every action only costs, and the search would silence them all.
            self.replica.gain_search.observe(new, self.controls.moves_actor and not self.controls.novelty)
        if self.config.agent.scale_advantages:
            self.advantage_scale.observe(new, advantages[new.valid])

    @property
    def advantage_size(self) -> float:
        """Divides the critic's loss as well as the actor's, so that neither takes over the layers that they share."""
        return self.advantage_scale.size if self.config.agent.scale_advantages and not self.controls.rare_size else 1.0

    def objective(
        self, policy: Distribution, policy_loss: Tensor, value_loss: Tensor, valid: Tensor
    ) -> tuple[Tensor, Metrics]:
        """policy_loss + value_coeff * value_loss - entropy_coeff * entropy, in the mean over the valid samples."""
        controls, value_coeff = self.controls, self.config.agent.value_coeff / self.advantage_size
        bound_cost = self.config.shaping.bound_cost
        policy_loss = penalised_loss(policy_loss, policy, controls.log_barrier, controls.action_cost, bound_cost)
        terms = torch.stack([policy_loss, value_loss, policy.entropy()])
        means = terms.flatten(1) @ (valid.flatten() / valid.sum().clamp(min=1))
        loss = means @ self.tensor(np.array([1, value_coeff, -controls.entropy_coeff], np.float32))
        return loss, dict(zip(("policy_loss", "value_loss", "policy_entropy"), means.tolist(), strict=True))
