"""The updates: actor-critic (A3C, A2C, A2C v2) and PPO."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogwild import losses
from hogwild.collector import Rollout
from hogwild.config import Config
from hogwild.distributions import Distribution
from hogwild.losses import masked_mean
from hogwild.store import Replica
from hogwild.utils import Stream, derive_seed

Metrics = dict[str, float]
# PPO trains an LSTM on pieces of episodes this long, each from the state that it started with.
SEQUENCE_LENGTH = 16
# The phase when the rate has done nine tenths of its fall.
LATE_PHASE = 0.9**2
RECENT_EPISODES = 10


class Learner:
    """Turns rollouts into updates. All state that a checkpoint needs is kept by the replica's store."""

    def __init__(self, replica: Replica, config: Config) -> None:
        self.replica, self.config = replica, config
        self.policy, self.forward, self.tensor = replica.engine.policy, replica.engine.forward, replica.engine.tensor
        self.loss_weights = self.tensor(
            np.array([1, config.agent.value_coeff, -config.agent.entropy_coeff], np.float32)
        )
        self.timeouts: deque[bool] = deque(maxlen=RECENT_EPISODES)

    def update(self, rollout: Rollout, lr: float) -> Metrics:
        """Learn from a rollout. The metrics are empty if nothing could be learnt."""
        raise NotImplementedError

    def phase(self, lr: float) -> float:
        """The share of the costs that would stifle a beginner. It grows from 0 to 1 as the rate falls, mostly late."""
        agent = self.config.agent
        fall = agent.lr - (agent.lr if agent.lr_min is None else agent.lr_min)
        return ((agent.lr - lr) / fall) ** 2 if fall > 0 else 1

    def set_noise(self, lr: float) -> None:
        """Quieten exploration as the rate falls. Only for a worker that learns from its own rollouts."""
        self.policy.actor.noise = 1 + (self.config.agent.final_noise - 1) * self.phase(lr)

    def cost_share(self) -> float:
        """The share of the costs that is charged. They favour slowness, so a policy that times out is let off."""
        return 1 - sum(self.timeouts) / RECENT_EPISODES if self.config.agent.waive_on_timeout else 1

    def termination_cost(self, lr: float) -> float:
        agent, phase = self.config.agent, self.phase(lr)
        if agent.late_termination_cost is not None and phase >= LATE_PHASE:
            return agent.late_termination_cost * self.cost_share()
        return agent.termination_cost * phase * self.cost_share()

    def targets(self, rollout: Rollout, values: Tensor, lr: float) -> tuple[Tensor, Tensor]:
        """The advantages for the actor and the returns for the critic."""
        agent, baseline = self.config.agent, values.detach().cpu().numpy()
        next_values = np.concatenate([baseline[1:], rollout.bootstraps[-1:]])
        next_values = np.where(rollout.truncated, rollout.bootstraps, next_values)
        discounts, ended = agent.gamma * ~rollout.terminated, rollout.terminated | rollout.truncated
        rewards = rollout.rewards - np.float32(self.termination_cost(lr)) * rollout.terminated
        returns = losses.lambda_returns(rewards, discounts, next_values, ended, agent.gae_lambda)
        advantages = self.tensor(returns - baseline)
        if agent.value_lambda not in (None, agent.gae_lambda):
            returns = losses.lambda_returns(rewards, discounts, next_values, ended, agent.value_lambda or 0)
        if agent.normalize_advantages:
            advantages = losses.standardize(advantages, self.tensor(rollout.valid))
        return advantages, self.tensor(returns)

    def descend(self, policy: Distribution, policy_loss: Tensor, error: Tensor, valid: Tensor, lr: float) -> Metrics:
        """Take one step on the loss that every algorithm shares. The tensors are per sample."""
        agent = self.config.agent
        if agent.action_cost and policy.head.continuous:
            # Exploration noise hides the cost of small actions from the policy gradient. This term sees it exactly.
            cost = agent.action_cost * self.phase(lr) * self.cost_share()
            policy_loss = policy_loss + cost * policy.mean.abs().sum(-1)
        parts = torch.stack([policy_loss, 0.5 * error.square(), policy.entropy()]).flatten(1)
        parts = parts @ (valid.flatten() / valid.sum().clamp(min=1))
        if not self.replica.apply(parts @ self.loss_weights, lr):
            return {}
        return dict(zip(("policy_loss", "value_loss", "policy_entropy"), parts.tolist(), strict=True))


class ActorCritic(Learner):
    """One policy-gradient step for each rollout."""

    def update(self, rollout: Rollout, lr: float) -> Metrics:
        outputs, values = self.forward(*map(self.tensor, (rollout.inputs, rollout.state, rollout.starts)))
        advantages, returns = self.targets(rollout, values, lr)
        policy = Distribution(self.policy.actor, outputs)
        policy_loss = -policy.log_prob(self.tensor(rollout.actions)) * advantages
        return self.descend(policy, policy_loss, returns - values, self.tensor(rollout.valid), lr)


class Sequences(NamedTuple):
    """A rollout cut into N pieces of L steps, as [L, N, ...]. Without an LSTM, L is 1."""

    inputs: Tensor
    starts: Tensor
    actions: Tensor
    old_outputs: Tensor
    old_log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    valid: Tensor
    state: Tensor


class PPO(Learner):
    """Epochs of minibatch steps on the clipped surrogate, with an optional adaptive KL penalty."""

    def update(self, rollout: Rollout, lr: float) -> Metrics:
        sequences, target_kl = self._cut(rollout, lr), self.config.training.target_kl
        # Seeded by the update count, so that a restored learner shuffles as the original would have.
        shuffler = np.random.default_rng(derive_seed(self.config.seed, Stream.MINIBATCHES, self.replica.updates))
        steps: list[Metrics] = []
        for epoch in range(1, self.config.training.num_epochs + 1):  # noqa: B007
            latest = [step for batch in self._minibatches(sequences, shuffler) if (step := self._step(batch, lr))]
            if not latest:
                return {}
            steps += latest
            kl = float(np.mean([step["kl_approx"] for step in latest]))
            if target_kl and kl > 1.5 * target_kl:
                break
        if coefficient := self.replica.kl_coeff:
            self.replica.kl_coeff = losses.adapt_kl_coefficient(coefficient, kl, self.config.agent.kl_target)
        metrics = {key: float(np.mean([step[key] for step in steps])) for key in steps[0]}
        return metrics | {"kl_approx": kl, "kl_coeff": self.replica.kl_coeff, "epochs_done": epoch}

    def _step(self, batch: Sequences, lr: float) -> Metrics:
        epsilon = self.config.agent.clip_epsilon
        outputs, values = self.forward(batch.inputs, batch.state, batch.starts)
        policy = Distribution(self.policy.actor, outputs)
        # The cap keeps one wildly improbable sample from overflowing the whole gradient.
        log_ratio = (policy.log_prob(batch.actions) - batch.old_log_probs).clamp(max=20)
        ratio = log_ratio.exp()
        policy_loss = losses.clipped_surrogate(ratio, batch.advantages, epsilon)
        if coefficient := self.replica.kl_coeff:
            policy_loss = policy_loss + coefficient * Distribution(self.policy.actor, batch.old_outputs).kl(policy)
        metrics = self.descend(policy, policy_loss, batch.returns - values, batch.valid, lr)
        if metrics:
            self.replica.pull()
            metrics["kl_approx"] = masked_mean(losses.approximate_kl(log_ratio.detach()), batch.valid).item()
            metrics["clip_fraction"] = masked_mean((ratio.detach() - 1).abs() > epsilon, batch.valid).item()
        return metrics

    @torch.no_grad()
    def _cut(self, rollout: Rollout, lr: float) -> Sequences:
        inputs, starts, actions, outputs, valid, state = map(
            self.tensor,
            (rollout.inputs, rollout.starts, rollout.actions, rollout.outputs, rollout.valid, rollout.state),
        )
        steps = len(inputs)
        length = math.ceil(steps / math.ceil(steps / SEQUENCE_LENGTH)) if self.policy.lstm else 1
        first_states, values = [], []
        for begin in range(0, steps, stride := length if self.policy.lstm else SEQUENCE_LENGTH):
            first_states.append(state)
            _, value, state = self.policy(inputs[begin : begin + stride], state, starts[begin : begin + stride])
            values.append(value)
        advantages, returns = self.targets(rollout, torch.cat(values), lr)
        log_probs = Distribution(self.policy.actor, outputs).log_prob(actions)

        def cut(tensor: Tensor) -> Tensor:
            if padding := -steps % length:
                tensor = torch.cat([tensor, tensor.new_zeros(padding, *tensor.shape[1:])])
            return tensor.unflatten(0, (-1, length)).transpose(0, 1).flatten(1, 2)

        state = torch.cat(first_states, 1) if self.policy.lstm else self.policy.initial_state(valid.numel())
        pieces = map(cut, (inputs, starts, actions, outputs, log_probs, advantages, returns, valid.float()))
        return Sequences(*pieces, state=state)  # type: ignore[misc]

    def _minibatches(self, sequences: Sequences, shuffler: np.random.Generator) -> Iterator[Sequences]:
        useful = np.flatnonzero(sequences.valid.sum(0).cpu().numpy())
        count = round(len(useful) * len(sequences.valid) / self.config.training.sub_batch_size)
        for indices in np.array_split(shuffler.permutation(useful), max(1, min(count, len(useful)))):
            chosen = self.tensor(indices)
            yield Sequences(*(tensor.index_select(1, chosen) for tensor in sequences))


def create_learner(replica: Replica, config: Config) -> Learner:
    return (PPO if config.algo == "ppo" else ActorCritic)(replica, config)


def learning_rate(config: Config, frames: int, seconds: float, recent_return: float | None = None) -> float:
    """Linear from lr to lr_min over `lr_decay_frames`, or else over whichever budget is set."""
    agent = config.agent
    if agent.lr_min is None or agent.lr_min >= agent.lr:
        return agent.lr
    if horizon := agent.lr_decay_frames or config.collector.total_frames:
        progress = frames / horizon
    else:
        progress = seconds / (config.training.max_seconds or math.inf)
    if agent.lr_decay_reward and recent_return is not None:
        # A run that is stuck needs its large steps, and none of the costs that are phased in, to get out.
        progress = min(progress, max(recent_return, 0) / agent.lr_decay_reward)
    return agent.lr + (agent.lr_min - agent.lr) * min(progress, 1.0)
