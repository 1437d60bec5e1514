"""A gradient through learnt action values, as in TD3 (Fujimoto, van Hoof and Meger, 2018), beside the policy gradient.

The policy gradient must guess which of many joints made a step good. A critic that is given the action says so itself,
and it can learn from every step that the run has played.
"""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms.algorithm import Algorithm, Rollout
from hogwild.algorithms.collector import Actor, Experience, Steps
from hogwild.algorithms.losses import masked_mean
from hogwild.envs.spaces import ActionCodec
from hogwild.errors import UsageError
from hogwild.extension import Extension
from hogwild.extensions.q_gradient.history import History, Rows
from hogwild.nets.distributions import Distribution
from hogwild.utils import MIB

SIZES = [256, 256]
BATCH_SIZE = 256
SUMMED_STEPS = 3
# New critics lead a policy into a poor gait. So their slope is phased in only after this many updates.
WAITING_UPDATES = 300
TARGET_RATE = 0.1
# The critics find a slope in far less noise than the policy gradient does. Its limit falls while they are phased in.
MOST_NOISE = 0.5, 0.2
KEPT_BYTES = 256 * MIB  # by all workers together
# Values are learnt in units of this many usual rewards.
VALUE_UNIT = 16


class ActionValues:
    """What one worker keeps for one policy. The critics themselves are a part of the shared policy."""

    def __init__(self, algorithm: Any, origin: np.ndarray, most_bytes: float) -> None:
        self.algorithm = algorithm
        self.origin = origin
        """Observations are kept as their distance from this, which 32 bits can hold."""
        self.most_bytes = most_bytes
        self.critics = algorithm.policy.action_critics
        self.target = copy.deepcopy(self.critics).requires_grad_(False)
        self.first_updates = self.target_updates = algorithm.updates
        self.rollouts = 0
        self.mean_square = 0.0
        self.metrics: dict[str, float] = {}

    def remember(self, steps: Steps, rollout: Rollout, actor: Actor) -> None:
        """The scales of observations and rewards will change, so both are kept in the environment's units."""
        self.normalizer = steps.normalizer
        self.reward_unit = actor.scaler.divisor
        inputs = rollout.inputs.copy()
        inputs[..., -len(self.origin) :] = steps.observations - self.origin
        states = np.stack([rollout.state, *(state for _, state in actor.memories[:-1])]).swapaxes(1, 2)
        rewards = rollout.rewards * actor.scaler.divisor + actor.scaler.centres
        rows = Rows(
            inputs, states, rollout.actions.clip(-1, 1), rewards, rollout.starts, rollout.terminated, rollout.valid
        )
        if not self.rollouts:
            self.history = History(rows, self.most_bytes)
        self.history.add(rows)
        self.rollouts += 1
        self.mean_square += (np.square(rewards).mean() - self.mean_square) / self.rollouts

    def _play(self, rows: Rows) -> tuple[Tensor, Tensor, Distribution]:
        """What the critics read of these rows, and actions that today's policy draws there, from its distribution."""
        tensor = self.algorithm.tensor
        frames = rows.inputs[:, -len(self.origin) :]
        frames[:] = self.normalizer(frames + self.origin)
        inputs = tensor(rows.inputs)
        states = tensor(rows.states.swapaxes(0, 1) * ~rows.starts[:, None])
        outputs = self.algorithm.engine.forward(inputs[None], states, tensor(rows.starts[None]))[0][0]
        policy = Distribution(self.algorithm.policy.actor, outputs)
        # Any noise lowers the values, so it is left to the policy gradient to say how much there should be.
        actions = policy.mean + policy.log_std.detach().exp() * torch.randn_like(policy.mean)
        return torch.cat([inputs, states[0]], 1), actions.clamp(-1, 1), policy

    @torch.no_grad()
    def _next_values(self, rows: Rows) -> np.ndarray:
        """By a copy of the critics that trails them. The lower value counts, since the actor seeks their errors."""
        updates = self.algorithm.updates - self.target_updates
        self.target_updates = self.algorithm.updates
        for trailing, learnt in zip(self.target.parameters(), self.critics.parameters(), strict=True):
            trailing.lerp_(learnt, 1 - (1 - TARGET_RATE) ** updates)
        features, actions, _ = self._play(rows)
        return self.target(self.target.see(features), actions).amin(0).cpu().numpy()

    def loss(self, weight: float) -> Tensor | int:
        if not self.mean_square or self.history.written <= SUMMED_STEPS:
            return 0
        algorithm = self.algorithm
        unit = VALUE_UNIT * math.sqrt(self.mean_square)
        rows, rewards, discounts, following = self.history.sample(BATCH_SIZE, SUMMED_STEPS, algorithm.controls.gamma)
        returns = algorithm.tensor((rewards / unit + discounts * self._next_values(following)).astype(np.float32))
        valid = algorithm.tensor(rows.valid)

        features, actions, policy = self._play(rows)
        read = self.critics.see(features)
        critic_loss = masked_mean(
            (self.critics(read, algorithm.tensor(rows.actions)) - returns).square().mean(0), valid
        )
        self.metrics = {"q_loss": critic_loss.item(), "q_value": unit * returns.mean().item()}
        trust = min((algorithm.updates - self.first_updates) / WAITING_UPDATES - 1, 1)
        if trust <= 0 or not algorithm.controls.moves_actor:
            return critic_loss

        # The policy gradient's advantages are in units of their own usual size, and so are these values.
        values = self.critics(read, actions, frozen=True).amin(0) * unit / (self.reward_unit * algorithm.advantage_size)
        actor_loss = algorithm.config.agent.bound_cost * policy.beyond_bounds() - values
        return critic_loss + trust * weight * masked_mean(actor_loss, valid)


class QGradient(Extension):
    adds_signal = False

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        self.learners: dict[Algorithm, ActionValues] = {}

    def plan(self, planning: Any) -> None:
        config = planning.settings()
        if not config.algorithm.local_updates:  # the run has said that it ignores this setting
            planning.source.extensions.remove(self)
            return
        codecs = [ActionCodec(spec.action_space) for spec in planning.task.specs.values()]
        if any(codec.choices or not all(codec.bounded) for codec in codecs):
            raise UsageError("agent.q_gradient needs actions that are all continuous, and have bounds.")
        if config.network.head == "squashed" or config.learners:
            raise UsageError("agent.q_gradient works neither with network.head=squashed nor with --gpu-ids.")
        if not (config.network.q_sizes or planning.found.has_weights):
            planning.found.require({"network.q_sizes": SIZES}, "agent.q_gradient needs critics of actions")
        if not planning.settings().network.q_sizes:
            raise UsageError("agent.q_gradient needs the critics of network.q_sizes, and this network has none.")

    def adjust(self, controls: Any) -> None:
        for algorithm in self.learners:
            head = algorithm.policy.actor
            if head.log_std is not None:
                usual = math.exp(head.log_std.data.mean() + np.log(head.gains()).mean())
                most = float(np.interp(algorithm.updates, [0, 2 * WAITING_UPDATES], MOST_NOISE))
                controls.noise = min(controls.noise, most / usual)

    def after_update(self, experience: Experience) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for name, steps in experience.steps.items():
            if steps.algorithm not in self.learners:
                most_bytes = KEPT_BYTES / self.config.workers / len(experience.steps)
                self.learners[steps.algorithm] = ActionValues(steps.algorithm, steps.normalizer.mean, most_bytes)
            learner = self.learners[steps.algorithm]
            learner.remember(steps, experience.rollouts[name], self.process.actors[name])
            metrics |= learner.metrics
        return metrics

    def add_to_loss(self, algorithm: Algorithm, batch: Any) -> Tensor | int:
        learner = self.learners.get(algorithm)
        return learner.loss(self.settings.q_gradient) if learner and not algorithm.controls.rare_size else 0
