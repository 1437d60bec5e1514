"""Moves a policy towards labelled actions. It has an optimizer of its own, and so works beside any learner."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hogwild.algorithms.losses import masked_mean
from hogwild.algorithms.whitening import Whitener
from hogwild.config.groups import OptimizerConfig
from hogwild.config.schema import Config
from hogwild.extensions.imitation.examples import Examples
from hogwild.nets.distributions import Distribution
from hogwild.nets.normalizer import Normalizer
from hogwild.shared.stores import Replica
from hogwild.shared_optim import SharedOptimizer, moment_names

ADAM = OptimizerConfig(betas=[0.8, 0.99])
# A clone must still explore. Its noise is this share of the labels' spread, within bounds, and this share of its
# choices are random.
NOISE_SHARE = 0.3
NOISE_RANGE = (0.05, 0.3)
RANDOM_SHARE = 0.03
NOISE_WEIGHT = 0.05  # in the loss
AT_BOUND = 0.98
# Action values differ far less than logits do.
ACTION_VALUE_SHARPNESS = 10


class Imitator:
    def __init__(self, replica: Replica, config: Config) -> None:
        self.replica = replica
        self.engine = replica.engine
        self.head = replica.engine.policy.actor
        weights = replica.optimizer.weights
        moments = {name: torch.zeros_like(weights) for name in moment_names(ADAM)}
        self.optimizer = SharedOptimizer(weights, ADAM, moments | {"step": torch.tensor(0)})
        self.whitener = Whitener(self.engine.parameters)
        self.sharpness = ACTION_VALUE_SHARPNESS if config.algorithm.replay and self.head.choices else 1
        self.noise_weight = NOISE_WEIGHT

    def fit_noise(self, examples: Examples) -> None:
        most = np.where(self.engine.policy.actions.bounded, NOISE_RANGE[1], np.inf)
        self.noise = (NOISE_SHARE * examples.spread()).clip(NOISE_RANGE[0] * self.head.gains(), most).astype(np.float32)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """For each sample."""
        head = self.head
        count = head.continuous
        noise = self.engine.tensor(self.noise)
        policy = Distribution(head, self.sharpness * outputs)
        loss = outputs.new_zeros(outputs.shape[:-1])
        if count:
            wanted = labels[..., :count]
            if head.kind != "gaussian":  # then tanh bounds the mean, which never quite reaches its bound
                wanted = torch.where(head.has_bounds, wanted.clamp(-AT_BOUND, AT_BOUND), wanted)
            mean = head.squash(policy.mean) if head.kind == "squashed" else policy.mean
            errors = functional.huber_loss(mean / noise, wanted / noise, reduction="none")
            loss = loss + (errors + self.noise_weight * (policy.log_std - noise.log()).square()).sum(-1)
        if head.choices:
            chosen = policy.log_probs.gather(-1, labels[..., count:, None].long()).sum((-2, -1))
            loss = loss - chosen + RANDOM_SHARE * policy.log_barrier()
        return loss

    def update(self, examples: Examples, normalizer: Normalizer, rate: float) -> float:
        """Returns the loss."""
        if self.optimizer.state["step"] % 100 == 0:
            self.fit_noise(examples)
        engine = self.engine
        batch = examples.next_batch(normalizer, self.noise)
        labels = engine.tensor(batch.labels)
        valid = engine.tensor(batch.valid)

        self.replica.pull()
        outputs, _, state = engine.forward(*map(engine.tensor, (batch.inputs, examples.state, batch.starts)))
        examples.state = state.detach().cpu().numpy()
        loss = masked_mean(torch.where(valid, self.loss(outputs, labels), 0), valid)
        gradient = engine.backward(loss).cpu()
        if self.head.gain is not None:  # any other loss than the reward's moves it far too fast
            gradient[engine.span(self.head.gain)] = 0
        if 0 < (norm := float(gradient.norm())) < math.inf:
            self.whitener(gradient.div_(max(norm, 1)))
            self.optimizer.step(gradient.to(self.optimizer.weights.device), rate)
        return loss.item()
