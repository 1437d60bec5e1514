"""The squashed Gaussian: tanh of a Gaussian sample, for each action that has bounds. In torch, and in NumPy."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
LOG_STD_RANGE = (-5.0, 1.0)


def log_slope(values: Tensor, bounded: Tensor) -> Tensor:
    """log(1 - tanh(x)^2), in a form that does not underflow."""
    return 2 * (math.log(2) - values - functional.softplus(-2 * values)) * bounded


def sample(outputs: Tensor, bounded: Tensor) -> tuple[Tensor, Tensor]:
    """From [means | log deviations], actions and their log probabilities, both differentiable."""
    mean, log_std = outputs.chunk(2, 1)
    log_std, noise = log_std.clamp(*LOG_STD_RANGE), torch.randn_like(mean)
    values = torch.addcmul(mean, log_std.exp(), noise)
    log_probs = -(0.5 * noise.square() + HALF_LOG_TWO_PI + log_std + log_slope(values, bounded)).sum(1)
    return torch.where(bounded, values.tanh(), values), log_probs


class Draw:
    """`sample` in NumPy, from given standard normal `noise`, with the terms that a gradient by hand needs."""

    def __init__(self, outputs: np.ndarray, noise: np.ndarray, bounded: np.ndarray) -> None:
        self.noise, self.bounded, count = noise, bounded, len(bounded)
        self.log_std = outputs[:, count:].clip(*LOG_STD_RANGE)
        self.unclipped = self.log_std == outputs[:, count:]
        self.offsets = np.exp(self.log_std) * noise
        self.values = outputs[:, :count] + self.offsets
        self.actions = np.where(bounded, np.tanh(self.values), self.values)

    def log_probs(self) -> np.ndarray:
        size = np.abs(self.values)
        slope = 2 * (math.log(2) - size - np.log1p(np.exp(-2 * size))) * self.bounded
        return -(0.5 * self.noise * self.noise + HALF_LOG_TWO_PI + self.log_std + slope).sum(1)
