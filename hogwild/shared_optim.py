"""Flat parameters, and optimizers that update shared memory without locks."""

import math

import torch
from torch import Tensor, nn

from hogwild.config.groups import OptimizerConfig

# An unused weight's moments would decay into denormal numbers, on which a processor is a hundred times slower.
NEGLIGIBLE = 1e-30
CLEARING_STEPS = 16


def flatten_parameters(module: nn.Module) -> Tensor:
    """Make the module's parameters views of one vector, so that loading them all is one copy."""
    flat = nn.utils.parameters_to_vector(module.parameters()).detach()
    nn.utils.vector_to_parameters(flat, module.parameters())
    return flat


def moment_names(config: OptimizerConfig) -> tuple[str, ...]:
    if config.name == "RMSprop":
        return ("square_avg",)
    return ("exp_avg", "exp_avg_sq", *(["max_exp_avg_sq"] if config.amsgrad else []))


class SharedOptimizer:
    """Updates flat weights in place. `state` holds "step" and the moments; any of it may be shared memory."""

    def __init__(self, weights: Tensor, config: OptimizerConfig, state: dict[str, Tensor]) -> None:
        self.weights = weights
        self.config = config
        self.state = state
        self.scratch = torch.empty_like(weights)
        self.long_memory = False
        """Whether the second moment spans the run, so that a rare gradient keeps its weight (Reddi et al., 2018)."""

    def step(self, gradient: Tensor, lr: float) -> None:
        steps = int(self.state["step"].add_(1))
        self._update(gradient, lr, steps, 1 - 2 / steps if self.long_memory else 0)
        if steps % CLEARING_STEPS == 0:
            for name in self.state.keys() - {"step"}:
                torch.ops.aten.hardshrink.out(self.state[name], NEGLIGIBLE, out=self.state[name])

    def _update(self, gradient: Tensor, lr: float, steps: int, least_decay: float) -> None:
        raise NotImplementedError


class SharedAdam(SharedOptimizer):
    """Adam, and AMSGrad, by torch's rule."""

    def _update(self, gradient: Tensor, lr: float, steps: int, least_decay: float) -> None:
        beta1, usual_beta2 = self.config.betas
        beta2 = max(usual_beta2, least_decay)
        first = self.state["exp_avg"].lerp_(gradient, 1 - beta1)
        second = self.state["exp_avg_sq"].mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        if self.config.amsgrad:
            peak = self.state["max_exp_avg_sq"]
            second = torch.maximum(peak, second, out=peak)

        # Both moments began at 0, so at first they are too small by these factors.
        first_bias = 1 - beta1**steps
        second_bias = math.sqrt(1 - usual_beta2**steps)
        divisor = torch.sqrt(second, out=self.scratch).add_(self.config.eps * second_bias)
        direction = torch.div(first, divisor, out=self.scratch)
        if beta1**2 < beta2:  # alone, Adam never passes this bound, but a race between the two moments could
            bound = (1 - beta1) / math.sqrt((1 - beta2) * (1 - beta1**2 / beta2))
            direction.clamp_(-bound, bound)
        self.weights.add_(direction, alpha=-lr * second_bias / first_bias)


class SharedRMSprop(SharedOptimizer):
    """RMSprop by torch's rule, without momentum."""

    def _update(self, gradient: Tensor, lr: float, steps: int, least_decay: float) -> None:
        alpha = max(self.config.alpha, least_decay)
        second = self.state["square_avg"].mul_(alpha).addcmul_(gradient, gradient, value=1 - alpha)
        direction = torch.div(gradient, torch.sqrt(second, out=self.scratch).add_(self.config.eps), out=self.scratch)
        # As in Adam: only a write lost to a race could pass this bound.
        self.weights.add_(direction.clamp_(-((1 - alpha) ** -0.5), (1 - alpha) ** -0.5), alpha=-lr)


OPTIMIZERS: dict[str, type[SharedOptimizer]] = {"Adam": SharedAdam, "RMSprop": SharedRMSprop}
