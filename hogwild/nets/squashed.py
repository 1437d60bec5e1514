"""The squashed Gaussian: tanh of a Gaussian sample, for each action that has bounds."""

import math

import torch
from torch import Tensor
from torch.nn import functional

HALF_LOG_TWO_PI = math.log(math.sqrt(math.tau))
LOG_STD_RANGE = (-5.0, 1.0)


def log_slope(values: Tensor, bounded: Tensor) -> Tensor:
    """log(1 - tanh(x)^2), in a form that does not underflow."""
    return 2 * (math.log(2) - values - functional.softplus(-2 * values)) * bounded


def sample(outputs: Tensor, bounded: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """From [means | log deviations], actions and their log probabilities, both differentiable."""
    mean, log_std = outputs.chunk(2, 1)
    log_std, noise = log_std.clamp(*LOG_STD_RANGE), torch.randn_like(mean) if noise is None else noise
    values = torch.addcmul(mean, log_std.exp(), noise)
    log_probs = -(0.5 * noise.square() + HALF_LOG_TWO_PI + log_std + log_slope(values, bounded)).sum(1)
    return torch.where(bounded, values.tanh(), values), log_probs
