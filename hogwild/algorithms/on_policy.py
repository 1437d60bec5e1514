"""What A3C, A2C and PPO share: the targets of actor and critic, and the sum of their losses."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms import losses
from hogwild.algorithms.algorithm import Algorithm, Metrics, Rollout
from hogwild.nets.distributions import Distribution

# Advantages are divided by their recent size plus this much. Smaller ones are mostly the critic's errors.
ADVANTAGE_DECAY = 0.97
LEAST_ADVANTAGE = 0.02
# A policy has begun to use an action once its mean varies by this share of its noise.
USED_SHARE = 0.3
# Noise that is too loud shows at once, and noise that is too faint never. So an action without bounds gets this
# entropy bonus for the run's first updates.
GROWTH = 0.12
GROWING_UPDATES = 240


class OnPolicy(Algorithm):
    distribution: Distribution
    valid: Tensor
    """Those of the latest batch, for an extension that adds to its loss."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.noise = np.zeros(0, np.float32)
        self.advantage_size = 1.0
        self.advantage_squares = self.advantage_weight = 0.0
        self.critic_fit = np.zeros(0), np.zeros(0)
        """The values and the returns of the latest rollout."""
        head = self.policy.actor
        self.unused = np.zeros(head.continuous, bool)
        if head.gain is not None:
            self.gain_span = self.engine.span(head.gain)
            self.gain_growth = GROWTH * head.gain_rate * ~head.has_bounds

    def explore(
        self, outputs: np.ndarray, inputs: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        head = self.policy.actor
        earlier = self.noise
        self.noise = head.draw_noise(random, len(outputs))
        if self.controls.held_steps and len(earlier):
            keeps = random.random((len(earlier), 1)) > 1 / self.controls.held_steps
            self.noise = np.where(keeps, earlier, self.noise)
        sample = head.sample(outputs, self.noise)
        return sample, head.action(sample)

    def targets(
        self, rollout: Rollout, values: Tensor, traces: np.ndarray | None = None, is_new: bool = True
    ) -> tuple[np.ndarray, Tensor]:
        """Advantages for the actor, and returns for the critic.

        If an older policy played the rollout, `traces` say how far each step still shows what this one would get.
        """
        agent = self.config.agent
        expected = values.detach().cpu().numpy()
        next_values = np.concatenate([expected[1:], rollout.bootstraps[-1:]])
        next_values = np.where(rollout.truncated, rollout.bootstraps, next_values)
        discounts = self.controls.gamma * ~rollout.terminated
        goes_on = ~(rollout.terminated | rollout.truncated)
        carried = goes_on if traces is None else goes_on * np.roll(traces, -1, 0)

        returns = losses.lambda_returns(rollout.rewards, discounts, next_values, agent.gae_lambda * carried)
        advantages = returns - expected
        if agent.value_lambda is not None:
            returns = losses.lambda_returns(rollout.rewards, discounts, next_values, agent.value_lambda * carried)
        if is_new:
            self._observe(rollout, expected, returns, advantages[rollout.valid])
        if traces is not None:
            returns = expected + traces * (returns - expected)

        advantages = advantages / self.advantage_size
        if agent.normalize_advantages and not self.controls.rare_size:
            advantages = losses.standardize(advantages, rollout.valid)
        return advantages * self.controls.moves_actor, self.tensor(returns)

    def _observe(self, rollout: Rollout, values: np.ndarray, returns: np.ndarray, advantages: np.ndarray) -> None:
        """Takes note of a new rollout."""
        self.critic_fit = values[rollout.valid], returns[rollout.valid]
        # One rollout's own size would belittle exactly those that hold a rare, large cost.
        square = float(advantages @ advantages) / len(advantages)
        if self.config.agent.scale_advantages and math.isfinite(square):
            self.advantage_squares = ADVANTAGE_DECAY * self.advantage_squares + square
            self.advantage_weight = ADVANTAGE_DECAY * self.advantage_weight + 1
            size = math.sqrt(self.advantage_squares / self.advantage_weight) + LEAST_ADVANTAGE
            self.advantage_size = 1.0 if self.controls.rare_size else size
        if self.policy.actor.gain is not None:
            outputs = rollout.outputs[rollout.valid].T.copy()
            count = len(self.unused)
            self.unused = outputs[:count].std(1) < USED_SHARE * np.exp(outputs[count : 2 * count, 0])

    def objective(
        self, policy: Distribution, policy_loss: Tensor, value_loss: Tensor, valid: Tensor
    ) -> tuple[Tensor, Metrics]:
        """policy_loss + value_coeff * value_loss - entropy_coeff * entropy, in the mean over the valid samples."""
        self.distribution = policy
        self.valid = valid
        agent = self.config.agent
        controls = self.controls
        if controls.log_barrier and policy.head.choices:
            policy_loss = policy_loss.add(policy.log_barrier(agent.barrier_below), alpha=controls.log_barrier)
        if agent.bound_cost and policy.head.continuous:
            policy_loss = policy_loss.add(policy.beyond_bounds(), alpha=agent.bound_cost)
        terms = torch.stack([policy_loss, value_loss, policy.entropy()])
        means = terms.flatten(1) @ (valid.flatten() / valid.sum().clamp(min=1))
        # The critic's loss is scaled like the actor's, so that neither takes over the layers that they share.
        weights = 1, agent.value_coeff / self.advantage_size, -controls.entropy_coeff * controls.moves_actor
        metrics = dict(zip(("policy_loss", "value_loss", "policy_entropy"), means.tolist(), strict=True))
        return means @ self.tensor(np.array(weights, np.float32)), metrics

    def gradient(self, loss: Tensor) -> tuple[Tensor, float]:
        gradient = self.engine.backward(loss)
        if self.policy.actor.gain is not None:
            # An action's gain moves fast, and so only while the policy has found no use for that action.
            if self.optimizer.state["step"] < GROWING_UPDATES:
                gradient[self.gain_span] -= self.gain_growth
            gradient[self.gain_span] *= self.tensor(self.unused & self.controls.moves_actor)
        return gradient, self.controls.lr * self.noise_share()

    def noise_share(self) -> float:
        """A step that moves the mean action by more than its noise undoes what was learnt, so steps shrink with it."""
        log_std = self.policy.actor.log_std
        usual = self.config.agent.lr_noise
        return min(math.exp(log_std.data.mean()) / usual, 1) if usual and log_std is not None else 1

    @torch.no_grad()
    def summary(self, rollout: Rollout) -> Metrics:
        """`exploration` is the noise's deviation, or else the entropy's share of the most that choices can have."""
        head = self.policy.actor
        outputs = self.tensor(rollout.outputs[rollout.valid])
        policy = Distribution(head, outputs)
        metrics: Metrics = {"explained_variance": losses.explained_variance(*self.critic_fit)}
        if not head.continuous:
            most = sum(map(math.log, self.policy.actions.choices)) or 1
            return metrics | {"exploration": policy.entropy().mean() / most}
        return metrics | {"exploration": policy.log_std.mean().exp()}
