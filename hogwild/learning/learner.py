"""What learners share: the state that they keep, and for those on-policy, the targets and one step down the loss."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild.config.schema import Config
from hogwild.learning import losses
from hogwild.learning.engines.agreement import Agreement
from hogwild.learning.engines.compiled import CompiledEngine
from hogwild.learning.on_policy.horizon import stretched
from hogwild.learning.on_policy.reuse import Correction
from hogwild.learning.penalties import Penalties
from hogwild.learning.replica import Replica
from hogwild.learning.rewards.rare import SteadyRate
from hogwild.learning.rewards.scaling import AdvantageScale
from hogwild.learning.rollout import Rollout
from hogwild.learning.schedule import scheduled_rate
from hogwild.nets.distributions import Distribution

RARE_ENTROPY = 100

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
        self.explained, self.agreement, engine = 0.0, Agreement(), replica.engine
        as_written = type(self).optimise is not Learner.optimise
        self.compiled = engine if isinstance(engine, CompiledEngine) and engine.has_loss and not as_written else None
        """An engine that has the on-policy losses built in."""
        self.advantage_scale = AdvantageScale()
        self.step_seconds = math.inf
        """What the worker has spent in its environments."""
        self.correction: Correction | None = None
        """Set while the rollout is one that an older policy played."""
        self.moves_actor, self.rate_share = True, 1.0
        """While a policy imitates, only its critic learns from rewards. Then the learning rate comes back slowly."""
        self.gamma, self.stretch = config.agent.gamma, 1.0
        """Multiplies the horizon."""
        self.rare_size = 0.0
        self.notices: list[str] = []
        """What the user should be told. The reader empties it."""
        weights = [1, config.agent.value_coeff, -config.agent.entropy_coeff]
        self.loss_weights = self.tensor(np.array(weights, np.float32))

    def update(self, rollout: Rollout, progress: float) -> Metrics:
        """Learn from a rollout. The metrics are empty if nothing could be learnt."""
        raise NotImplementedError

    def heed_rare_rewards(self, size: float) -> None:
        """`size` is theirs as a multiple of the common ones, or 0."""
        if bool(size) != bool(self.rare_size):
            optimizer = self.config.optimizer
            decay = optimizer.betas[1] if optimizer.name == "Adam" else optimizer.alpha
            self.replica.steady_rate = SteadyRate(decay) if size else None
        self.rare_size = size
        if isinstance(self.penalise, Penalties):
            # A choice may have been ruled out before that reward was seen.
            self.penalise.least_barrier = self.config.agent.entropy_coeff * self.entropy_share * bool(size)

    @property
    def entropy_share(self) -> float:
        """Rare rewards widen the spread that all are divided by, and the bonus must not then outweigh the rest."""
        return self.moves_actor * (RARE_ENTROPY / self.rare_size if self.rare_size else 1)

    def state_dict(self) -> dict[str, np.ndarray]:
        return {}

    def publish(self) -> None:
        """Leave the state with the master, where a checkpoint or a replacement finds it."""
        for name, value in self.state_dict().items():
            self.replica.master.learner[name][:] = value

    def fast_agrees(self, fast: Callable[[], object], loss: Callable[[], Tensor]) -> bool:
        """Whether to use `fast`, which fills the engine's gradient, in place of the loss as it is written."""
        if self.agreement.lost:
            return False

        def by_engine() -> Tensor:
            fast()
            return self.replica.engine.gradient

        agrees = self.agreement.holds(by_engine, lambda: self.backward(loss()))
        if self.agreement.lost:
            self.notices.append(f"{type(self).__name__}'s loss differs from its fast engine's, so it runs as written.")
        return agrees

    def backward(self, loss: Tensor) -> Tensor:
        return self.replica.engine.backward(loss)

    def coefficients(self, progress: float) -> dict[str, float]:
        """For the compiled loss."""
        barrier, cost = self.penalise.weights(progress) if isinstance(self.penalise, Penalties) else (0, 0)
        agent = self.config.agent
        return {
            "value_coeff": agent.value_coeff / self.advantage_size,
            "entropy_coeff": agent.entropy_coeff * self.entropy_share,
            "barrier": barrier,
            "action_cost": cost,
            "bound_cost": self.config.shaping.bound_cost * isinstance(self.penalise, Penalties),
        }

    @property
    def advantage_size(self) -> float:
        """Divides the critic's loss as well as the actor's, so that neither takes over the layers that they share."""
        return self.advantage_scale.size if self.config.agent.scale_advantages and not self.rare_size else 1.0

    def rate(self, progress: float) -> float:
        return scheduled_rate(self.config, progress) * self.rate_share * self._noise_share()

    def _noise_share(self) -> float:
        """A step that moves the mean action by more than its noise undoes what was learnt, so steps shrink with it."""
        head, usual = self.policy.actor, self.config.agent.lr_noise
        if not usual or head.log_std is None:
            return 1.0
        return min(math.exp(float(head.log_std.data.mean())) / usual, 1)

    def targets(self, rollout: Rollout, values: Tensor) -> tuple[Tensor, Tensor]:
        """The advantages for the actor and the returns for the critic."""
        agent, baseline, correction = self.config.agent, values.detach().cpu().numpy(), self.correction
        next_values = np.concatenate([baseline[1:], rollout.bootstraps[-1:]])
        next_values = np.where(rollout.truncated, rollout.bootstraps, next_values)
        discounts = stretched(self.gamma, self.stretch) * ~rollout.terminated
        ended = rollout.terminated | rollout.truncated
        traces = correction.next_traces if correction else 1

        def returns_for(lam: float) -> np.ndarray:
            lams = stretched(lam, self.stretch) * traces
            return losses.lambda_returns(rollout.rewards, discounts, next_values, ended, lams)

        returns = returns_for(agent.gae_lambda)
        advantages = self.tensor(gains := returns - baseline)
        if agent.value_lambda not in (None, agent.gae_lambda):
            returns = returns_for(agent.value_lambda or 0)
        if correction:
            returns = baseline + correction.traces * (returns - baseline)
        else:
            self.explained = losses.explained_variance(baseline[rollout.valid], returns[rollout.valid])
            if self.replica.gain_search:
                # Until a rare reward is found, every action only costs, and the search would silence them all.
                self.replica.gain_search.observe(rollout, self.moves_actor and not self.config.shaping.novelty)
            if agent.scale_advantages:
                self.advantage_scale.observe(rollout, gains[rollout.valid])
        if agent.scale_advantages:
            advantages = advantages / self.advantage_size
        if agent.normalize_advantages and not self.rare_size:
            advantages = losses.standardize(advantages, self.tensor(rollout.valid))
        if correction:
            advantages = self.tensor(correction.weigh(advantages.cpu().numpy(), agent.reuse_clip))
        return advantages * self.moves_actor, self.tensor(returns)

    def objective(
        self, policy: Distribution, policy_loss: Tensor, error: Tensor, valid: Tensor, progress: float
    ) -> tuple[Tensor, Metrics]:
        """Policy loss + value_coeff * error^2 / 2 - entropy_coeff * entropy, over the valid samples."""
        terms = [self.penalise(policy_loss, policy, progress), 0.5 * error.square(), policy.entropy()]
        weights = self.loss_weights * self.tensor(
            np.array([1, 1 / self.advantage_size, self.entropy_share], np.float32)
        )
        means = torch.stack(terms).flatten(1) @ (valid.flatten() / valid.sum().clamp(min=1))
        metrics = dict(zip(("policy_loss", "value_loss", "policy_entropy"), means.tolist(), strict=True))
        return means @ weights, metrics

    def optimise(
        self, policy: Distribution, policy_loss: Tensor, error: Tensor, valid: Tensor, progress: float
    ) -> Metrics:
        """One step down the objective."""
        loss, metrics = self.objective(policy, policy_loss, error, valid, progress)
        return metrics | {"explained_variance": self.explained} if self.replica.apply(loss, self.rate(progress)) else {}

    def follow_engine(self, metrics: Metrics, progress: float) -> Metrics:
        """One step down the gradient that the engine has been filled with."""
        moved = self.replica.descend(self.replica.engine.gradient, sum(metrics.values()), self.rate(progress))
        return metrics | {"explained_variance": self.explained} if moved else {}
