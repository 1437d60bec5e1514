"""Lets A3C learn again from its recent rollouts, which a slightly older policy played."""

from typing import NamedTuple

import numpy as np

from hogwild.learning.rollout import Rollout

# Older rollouts than these were played by too different a policy, and scaled by other statistics.
KEPT_ROLLOUTS, KEPT_BYTES, LEAST_ROLLOUTS = 48, 2**26, 4
MOST_RATIO = 2.0


def kept_rollouts(bytes_each: int) -> int:
    return min(KEPT_ROLLOUTS, max(KEPT_BYTES // bytes_each, LEAST_ROLLOUTS))


class RecentRollouts:
    """A ring of sequences, each one slot's share of a rollout."""

    def __init__(self, seed: int) -> None:
        self.random, self.added = np.random.default_rng(seed), 0
        self.arrays: list[np.ndarray] = []

    def add(self, rollout: Rollout, log_probs: np.ndarray) -> None:
        # The value that follows the last step would go stale, so that step only lends its own value to the others.
        valid = rollout.valid.copy()
        valid[-1] &= rollout.terminated[-1] | rollout.truncated[-1]
        parts = [*rollout._replace(valid=valid, outputs=rollout.outputs[..., :0]), log_probs]
        if not self.arrays:
            self.slots = valid.shape[1]
            self.size = kept_rollouts(sum(part.nbytes for part in parts))
            self.arrays = [np.repeat(part, self.size, 1) for part in parts]
        first, self.added = self.added % self.size * self.slots, self.added + 1
        for array, part in zip(self.arrays, parts, strict=True):
            array[:, first : first + self.slots] = part

    @property
    def ready(self) -> bool:
        return self.added >= LEAST_ROLLOUTS

    def sample(self) -> tuple[Rollout, np.ndarray]:
        """As many sequences as a rollout has, and the log probabilities that their actions had when taken."""
        chosen = self.random.integers(min(self.added, self.size) * self.slots, size=self.slots)
        *parts, log_probs = (array.take(chosen, 1) for array in self.arrays)
        return Rollout(*parts), log_probs


class Correction(NamedTuple):
    """For actions that another policy chose, after V-trace (Espeholt et al., 2018)."""

    ratios: np.ndarray
    """Each action's probability now, over what it was."""
    traces: np.ndarray
    """How far what followed a step still says what this policy would get."""

    @classmethod
    def between(cls, log_probs: np.ndarray, old_log_probs: np.ndarray, valid: np.ndarray) -> "Correction":
        ratios = np.exp(np.minimum(log_probs - old_log_probs, np.log(MOST_RATIO, dtype=np.float32)))
        # Over many action values, the ratio itself would cut returns to a step or two.
        return cls(ratios, np.sqrt(np.minimum(ratios, 1)) * valid)

    @property
    def next_traces(self) -> np.ndarray:
        return np.roll(self.traces, -1, 0)

    def weigh(self, advantages: np.ndarray, clip: float | None) -> np.ndarray:
        """With a `clip`, as in PPO, an action stops counting once it has moved that far the way that it should."""
        if clip is None:
            return advantages * np.minimum(self.ratios, 1)
        trusted = np.where(advantages > 0, self.ratios < 1 + clip, self.ratios > 1 / (1 + clip))
        return advantages * self.ratios * trusted
