"""The action distribution: independent Gaussians for continuous values beside categoricals for choices."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hogwild.config.groups import NetworkConfig
from hogwild.envs.spaces import ActionCodec

# The variance at which a Gaussian's entropy is zero.
LEAST_VARIANCE = 1 / (math.tau * math.e)
IMPOSSIBLE = -1e9
HALF_LOG_TWO_PI = math.log(math.sqrt(math.tau))


def _library(values: Any) -> Any:
    """Acting uses NumPy, whose calls cost a tenth of torch's, and learning uses torch. The formulas are the same."""
    return np if isinstance(values, np.ndarray) else torch


def _like(values: Any, constant: Tensor) -> Any:
    return constant.cpu().numpy() if isinstance(values, np.ndarray) else constant


class ActionHead(nn.Module):
    """Maps features to `outputs`: [means | spreads | logits], before any squashing.

    bounded   tanh of the mean, and a variance that depends on the state and stays in (0.06, 1.06)
    gaussian  a linear mean, and one learnt deviation for each value
    squashed  tanh of a gaussian sample
    """

    has_bounds: Tensor
    origin: Tensor
    logit_columns: Tensor
    logit_padding: Tensor

    def __init__(self, features: int, actions: ActionCodec, config: NetworkConfig, by_state: bool = False) -> None:
        """With `by_state`, the deviation of any kind depends on the state."""
        super().__init__()
        self.kind = config.head
        self.continuous = actions.continuous
        self.choices = len(actions.choices)
        self.all_bounded = all(actions.bounded)
        self.even_choices = len(set(actions.choices)) == 1
        self.size = 2 * self.continuous + sum(actions.choices)
        self.first_scale = config.head_scale
        self.first_log_std = config.log_std_init
        self.noise = 1.0
        """Multiplies every deviation. A worker sets it between rollouts, so that acting and learning agree."""
        self.log_std = None
        if self.kind != "bounded" and self.continuous and not by_state:
            self.log_std = nn.Parameter(torch.full((self.continuous,), config.log_std_init))
        self.gain = None
        self.gain_rate = config.action_gain
        if self.kind == "gaussian" and self.log_std is not None and self.gain_rate:
            self.gain = nn.Parameter(torch.zeros(self.continuous))
        self.register_buffer("origin", torch.tensor(actions.origin, dtype=torch.float32), persistent=False)
        self.linear = nn.Linear(features, self.size - (0 if self.log_std is None else self.continuous))
        # Choices of uneven sizes are padded to one rectangle, so that one softmax serves them all.
        counts = np.array([] if self.even_choices else actions.choices, np.int64)[:, None]
        slots = np.arange(counts.max(initial=0))
        columns = np.where(slots < counts, np.cumsum(counts)[:, None] - counts + slots, 0)
        self.register_buffer("has_bounds", torch.tensor(actions.bounded, dtype=torch.bool), persistent=False)
        self.register_buffer("logit_columns", torch.from_numpy(columns), persistent=False)
        self.register_buffer("logit_padding", torch.from_numpy(slots >= counts), persistent=False)

    def initialise(self) -> None:
        nn.init.zeros_(self.linear.bias)
        if self.kind != "bounded" and self.log_std is None:
            self.linear.bias.data[self.continuous : 2 * self.continuous] = self.first_log_std
        nn.init.orthogonal_(self.linear.weight, 0.01 * self.first_scale)
        if self.kind == "bounded" and self.continuous:
            nn.init.orthogonal_(self.linear.weight[: 2 * self.continuous], 5 / 3 * self.first_scale)

    def forward(self, features: Tensor) -> Tensor:
        outputs = self.linear(features)
        if self.log_std is None:
            return outputs
        mean = outputs[..., : self.continuous] if self.choices else outputs
        log_std: Tensor = self.log_std
        if self.gain is not None:
            log_gain = self.log_gain()
            gain = log_gain.exp()
            mean = mean * gain + (1 - gain) * self.origin
            log_std = log_std + log_gain
        logits = [outputs[..., self.continuous :]] if self.choices else []
        return torch.cat([mean, torch.zeros_like(mean) + log_std, *logits], -1)

    def log_gain(self) -> Tensor:
        """The gain scales an action and its noise about the environment's zero. Within bounds it stays below 2."""
        assert self.gain is not None
        free = self.gain_rate * self.gain
        bounded = math.log(2) + functional.logsigmoid(free)
        return bounded if self.all_bounded else torch.where(self.has_bounds, bounded, free)

    def gains(self) -> np.ndarray:
        return (
            np.ones(self.continuous, np.float32) if self.gain is None else self.log_gain().detach().exp().cpu().numpy()
        )

    def squash(self, values: Any) -> Any:
        squashed = _library(values).tanh(values)
        return (
            squashed if self.all_bounded else _library(values).where(_like(values, self.has_bounds), squashed, values)
        )

    def mean(self, outputs: Any) -> Any:
        mean = outputs[..., : self.continuous]
        return self.squash(mean) if self.kind == "bounded" else mean

    def log_deviation(self, outputs: Any) -> Any:
        spread = outputs[..., self.continuous : 2 * self.continuous]
        if self.kind == "bounded":
            spread = 0.5 * _library(outputs).log(spread / (2 + 2 * abs(spread)) + (0.5 + LEAST_VARIANCE))
        return spread if self.noise == 1 else spread + math.log(self.noise)

    def logits(self, outputs: Any) -> Any:
        """[..., choices, options]"""
        logits = outputs[..., 2 * self.continuous :] if self.continuous else outputs
        if self.even_choices:
            return logits.reshape(*logits.shape[:-1], self.choices, -1)
        columns = _like(outputs, self.logit_columns)
        padding = _like(outputs, self.logit_padding)
        return _library(outputs).where(padding, IMPOSSIBLE, logits[..., columns])

    def draw_noise(self, random: np.random.Generator, rows: int) -> np.ndarray:
        """As wide as the outputs: normal for a continuous value, and Gumbel for a logit."""
        noise = np.empty((rows, self.size), np.float32)
        if self.continuous:
            noise[:, : self.continuous] = random.standard_normal((rows, self.continuous), np.float32)
        if self.choices:
            noise[:, self.continuous :] = random.gumbel(size=(rows, self.size - self.continuous))
        return noise

    def sample(self, outputs: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """Without noise, the most likely one. The largest of the logits plus Gumbel noise is a sampled choice."""
        parts = []
        if self.continuous:
            spread = 0 if noise is None else np.exp(self.log_deviation(outputs)) * noise[:, : self.continuous]
            parts.append(self.mean(outputs) + spread)
        if self.choices:
            parts.append(self.logits(outputs if noise is None else outputs + noise).argmax(-1).astype(np.float32))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 1)

    def action(self, sample: np.ndarray) -> np.ndarray:
        """What a sample does."""
        if self.kind != "squashed":
            return sample
        return np.concatenate([self.squash(sample[:, : self.continuous]), sample[:, self.continuous :]], 1)

    def choose(self, outputs: np.ndarray, random: np.random.Generator | None = None) -> np.ndarray:
        """Actions that are drawn with `random`, or else greedy ones."""
        return self.action(self.sample(outputs, self.draw_noise(random, len(outputs)) if random else None))


class Distribution:
    """The distribution that a head's outputs describe. Results are summed over the parts of an action."""

    def __init__(self, head: ActionHead, outputs: Tensor) -> None:
        self.head = head
        if head.continuous:
            self.mean = head.mean(outputs)
            self.log_std = head.log_deviation(outputs)
        if head.choices:
            self.log_probs = head.logits(outputs).log_softmax(-1)

    def log_prob(self, sample: Tensor) -> Tensor:
        head = self.head
        terms = []
        if head.continuous:
            values = sample[..., : head.continuous]
            distance = (values - self.mean) / self.log_std.exp()
            terms.append(torch.addcmul(-HALF_LOG_TWO_PI - self.log_std, distance, distance, value=-0.5))
            if head.kind == "squashed":
                terms.append(-log_slope(values, head.has_bounds))
        if head.choices:
            terms.append(self.log_probs.gather(-1, sample[..., head.continuous :, None].long()).squeeze(-1))
        return _total(terms)

    def entropy(self) -> Tensor:
        """Before any squashing, after which it has no closed form."""
        head = self.head
        terms = []
        if head.continuous:
            terms.append(self.log_std + (0.5 + HALF_LOG_TWO_PI))
        if head.choices:
            terms.append(-(self.log_probs.exp() * self.log_probs).sum(-1))
        return _total(terms)

    def log_barrier(self, below: float | None = None) -> Tensor:
        """The legal choices' mean negative log probability, without any part above `below` times an even chance.

        Entropy's pull on a choice vanishes with its probability, so a penalty can rule it out. This one's stays.
        """
        logs = self.log_probs
        if logs.detach().min() > IMPOSSIBLE / 2:
            count = logs.shape[-1]
            return -_total([(logs.clamp(max=math.log(below / count)) if below else logs).flatten(-2)]) / count
        legal = logs > IMPOSSIBLE / 2
        counts = legal.sum(-1, keepdim=True).clamp(min=1)
        return -((logs.minimum((below / counts).log()) if below else logs) * legal / counts).sum((-2, -1))

    def beyond_bounds(self) -> Tensor:
        """Far past a bound, every sample is clipped to the same action, and nothing else would bring the mean back."""
        excess = functional.softshrink(self.mean, 1).square()
        return _total([excess if self.head.all_bounded else excess * self.head.has_bounds])


def log_slope(values: Tensor, bounded: Tensor) -> Tensor:
    """log(1 - tanh(x)^2), in a form that does not underflow."""
    return 2 * (math.log(2) - values - functional.softplus(-2 * values)) * bounded


def _total(terms: list[Tensor]) -> Tensor:
    """Torch is far quicker to multiply by ones than to sum along a short axis."""
    joined = terms[0] if len(terms) == 1 else torch.cat(terms, -1)
    return joined.squeeze(-1) if joined.shape[-1] == 1 else joined @ joined.new_ones(joined.shape[-1])
