"""Running statistics of observations and returns, and the scaling that follows from them."""

from dataclasses import dataclass, field, replace

import numpy as np
from gymnasium import spaces

from hogwild.config.schema import Config, EnvConfig
from hogwild.envs.spaces import LARGEST_VALUE, ObservationCodec, ObservationPart, shape_of

# In standard deviations: where squashing begins, and where `env.clip_obs` cuts off.
LINEAR_RANGE, CLIP = 2.0, 10.0
LEAST_IMAGE_VARIANCE, KERNEL_VALUES = 1e-7, 64
NO_EXTREMES = np.array([[LARGEST_VALUE], [-LARGEST_VALUE]])


@dataclass(frozen=True)
class Moments:
    count: float
    mean: np.ndarray
    var: np.ndarray
    extremes: np.ndarray = field(default_factory=lambda: NO_EXTREMES)
    """The lowest and the highest of all samples, however old, as [2, size]."""

    def __post_init__(self) -> None:
        if self.extremes is NO_EXTREMES:
            object.__setattr__(self, "extremes", NO_EXTREMES.repeat(len(self.mean), 1))

    @property
    def has_extremes(self) -> bool:
        return bool((self.extremes[0] <= self.extremes[1]).all())

    @classmethod
    def empty(cls, size: int) -> "Moments":
        return cls(0.0, np.zeros(size), np.ones(size))

    @classmethod
    def of(cls, samples: np.ndarray) -> "Moments":
        """The moments of [N, size] samples, leaving out rows that are not finite."""
        if not np.isfinite(samples.sum()):
            samples = samples[np.isfinite(samples).all(1)]
        if not (count := len(samples)):
            return cls.empty(samples.shape[1])
        # NumPy sums a few long columns far faster as products than along an axis.
        centred = samples - samples[0]
        shift = (shares := np.full(count, 1 / count)) @ centred
        return cls(
            count, samples[0] + shift, shares @ np.square(centred - shift), np.array([samples.min(0), samples.max(0)])
        )

    def merge(self, other: "Moments", max_count: float = np.inf) -> "Moments":
        """Chan's parallel update. Capping the count makes old samples fade."""
        if not other.count:
            return self
        share = other.count / (self.count + other.count)
        shift = other.mean - self.mean
        var = (1 - share) * self.var + share * other.var + share * (1 - share) * shift**2
        count = min(self.count + other.count, max_count)
        return Moments(count, self.mean + share * shift, var, self.widened(other).extremes)

    def widened(self, other: "Moments") -> "Moments":
        """Only the extremes take the other's samples in."""
        (low, high), (other_low, other_high) = self.extremes, other.extremes
        return replace(self, extremes=np.array([np.minimum(low, other_low), np.maximum(high, other_high)]))

    @staticmethod
    def packed_size(size: int) -> int:
        return 1 + 4 * size

    def pack(self) -> np.ndarray:
        return np.concatenate([[self.count], self.mean, self.var, *self.extremes])

    @classmethod
    def unpack(cls, packed: np.ndarray) -> "Moments":
        rows = packed[1:].reshape(4, -1).copy()
        return cls(float(packed[0]), rows[0], rows[1], rows[2:])


def pool_images(moments: Moments, codec: ObservationCodec) -> Moments:
    """Give all pixels of an image the largest variance among them, so that a shape looks the same anywhere in it."""
    mean, var = moments.mean.copy(), moments.var.copy()
    for part in codec.parts:
        if part.image and part.image.planes:  # whose zeros stay zeros, which the kernel skips
            square = (var[part.columns] + mean[part.columns] ** 2).mean()
            mean[part.columns], var[part.columns] = 0, max(square, LEAST_IMAGE_VARIANCE)
        elif part.image:
            var[part.columns] = max(var[part.columns].max(), LEAST_IMAGE_VARIANCE)
        elif not isinstance(part.leaf, spaces.Box):  # one-hot values and masks stay as they are
            mean[part.columns], var[part.columns] = 0, 1
    return replace(moments, mean=mean, var=var)


def squash(values: np.ndarray) -> np.ndarray:
    """Unchanged near 0, and logarithmic beyond. Outliers stay apart, and do not saturate the network."""
    near = np.minimum(np.maximum(values, -LINEAR_RANGE), LINEAR_RANGE)
    return near + np.copysign(np.log1p(np.abs(values - near)), values)


class Normalizer:
    """A frozen scaling of encoded observations."""

    def __init__(self, moments: Moments, size: int, config: EnvConfig) -> None:
        self.mean, self.scale = np.zeros(size), np.ones(size)
        self.clip = CLIP if config.normalize_obs and config.clip_obs else LARGEST_VALUE
        measured = len(moments.mean)
        self.squashed = measured if config.normalize_obs and not config.clip_obs else 0
        """The number of columns, from the first."""
        if config.normalize_obs:
            variance = np.maximum(moments.var, config.variance_floor)
            # Nothing was learnt of an input that never varied by more than rounding, so it must not count when it does.
            varies = variance > np.maximum(EnvConfig.variance_floor, (1e-12 * moments.mean) ** 2)
            self.mean[:measured], self.scale[:measured] = moments.mean, varies * variance**-0.5
        self.scale[config.keep_obs or measured : measured] = 0

    def __call__(self, encoded: np.ndarray) -> np.ndarray:
        """Standardise and squash. A missing (NaN) value reads as its mean."""
        scaled = np.minimum(np.maximum((encoded - self.mean) * self.scale, -self.clip), self.clip)
        scaled[np.isnan(scaled)] = 0
        scaled[..., : self.squashed] = squash(scaled[..., : self.squashed])
        return scaled.astype(np.float32)


def reward_divisor(returns: Moments, config: EnvConfig) -> float:
    """What rewards are divided by in training. A tenth of the mean stands in where returns never vary."""
    if not config.normalize_reward or not returns.count:
        return 1.0
    return float(np.sqrt(returns.var[0] + 0.01 * returns.mean[0] ** 2 + (1e-6 * mean_value(returns)) ** 2)) or 1.0


def return_columns(config: Config) -> int:
    """The statistics of returns are those of the discounted return; for centring, also of r and of 1 - discount."""
    return 3 if config.centres_rewards else 1


def mean_value(returns: Moments) -> float:
    """The value of an average state, which centring takes away: V = r + discount * V, in the mean."""
    return float(returns.mean[1] / max(returns.mean[2], 1e-4)) if len(returns.mean) > 1 else 0.0


def pool_rows(moments: Moments, table: ObservationPart) -> Moments:
    """Give each column of a table one mean and variance, so that a row looks the same wherever it stands."""
    mean, var = moments.mean.copy(), moments.var.copy()
    means, variances = (array[table.columns].reshape(shape_of(table.leaf)) for array in (mean, var))
    variances[:], means[:] = variances.mean(0) + means.var(0), means.mean(0)
    return replace(moments, mean=mean, var=var)
