"""Flat parameters, and an optimizer that updates shared memory without locks."""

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
    """Adam, AMSGrad or RMSprop, by torch's rules, on flat weights.

    `state` holds "step" and the moments; any of it may be shared memory.
    """

    def __init__(self, weights: Tensor, config: OptimizerConfig, state: dict[str, Tensor]) -> None:
        self.weights = weights
        self.config = config
        self.state = state
        self.scratch = torch.empty_like(weights)

    def step(self, gradient: Tensor, lr: float, long_memory: bool = False) -> None:
        """With a `long_memory`, the second moment spans the run, so that a rare gradient keeps its weight."""
        config = self.config
        state = self.state
        steps = int(state["step"].add_(1))
        is_adam = config.name == "Adam"
        # RMSprop is Adam without momentum, and without the correction for moments that began at 0.
        beta1, usual_beta2 = config.betas if is_adam else (0, config.alpha)
        beta2 = max(usual_beta2, 1 - 2 / steps) if long_memory else usual_beta2
        first_bias = 1 - beta1**steps
        second_bias = math.sqrt(1 - usual_beta2**steps) if is_adam else 1
        first = state["exp_avg"].lerp_(gradient, 1 - beta1) if is_adam else gradient
        second = state["exp_avg_sq" if is_adam else "square_avg"]
        second.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        if (peak := state.get("max_exp_avg_sq")) is not None:  # AMSGrad
            torch.maximum(peak, second, out=peak)
            second = torch.lerp(second, peak, config.amsgrad_mix, out=self.scratch)
        divisor = torch.sqrt(second, out=self.scratch).add_(config.eps * second_bias)
        direction = torch.div(first, divisor, out=self.scratch)
        if beta1**2 < beta2:  # alone, no worker ever passes this bound, but a race between the two moments could
            bound = (1 - beta1) / math.sqrt((1 - beta2) * (1 - beta1**2 / beta2))
            direction.clamp_(-bound, bound)
        self.weights.add_(direction, alpha=-lr * second_bias / first_bias)
        if steps % CLEARING_STEPS == 0:
            for name in state.keys() - {"step"}:
                torch.ops.aten.hardshrink.out(state[name], NEGLIGIBLE, out=state[name])
