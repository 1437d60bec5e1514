"""Labelled steps, kept in order so that a policy with a memory can learn from them."""

from typing import NamedTuple

import numpy as np

from hogwild.model import Policy
from hogwild.nets.normalizer import Normalizer

# A batch's steps and cursors. A memory, such as a PID's integral, is learnt better from longer sequences.
SHAPE = (16, 32)
RECURRENT_SHAPE = (32, 8)
# A memory must be built up from an episode's start. Only in a long episode may a cursor also enter this often.
ENTRY_STEPS = 512


class Batch(NamedTuple):
    inputs: np.ndarray
    starts: np.ndarray
    labels: np.ndarray
    valid: np.ndarray


class Examples:
    """A ring of rows for each slot. Cursors read on from batch to batch, and carry the policy's memory with them."""

    def __init__(self, policy: Policy, slots: int, rows: int, seed: int, blur: bool = False) -> None:
        """In a log, the last action gives the next one away. `blur` adds noise to it, so that it is not copied."""
        self.policy = policy
        self.blur = blur
        self.random = np.random.default_rng(seed)
        self.steps, self.cursors = RECURRENT_SHAPE if policy.lstm else SHAPE
        self.observations = np.zeros((rows, slots, policy.observations.size))
        self.labels, self.taken = np.zeros((2, rows, slots, policy.actions.size), np.float32)
        self.starts, self.valid = np.zeros((2, rows, slots), bool)
        self.written = 0
        self.ages = np.zeros(slots, int)
        self.entries = np.zeros((0, 2), int)
        self.entry_steps = ENTRY_STEPS
        self.rows, self.slots = np.full((2, self.cursors), -1)
        self.state = np.zeros((2, self.cursors, policy.state_size), np.float32)
        self.inputs = np.zeros((self.cursors, policy.input_size), np.float32)

    def add(
        self, observations: np.ndarray, labels: np.ndarray, taken: np.ndarray, starts: np.ndarray, valid: np.ndarray
    ) -> None:
        """Arrays of [steps, slots, ...]. `taken` are the actions that were really taken."""
        rows = self.written + np.arange(len(starts))
        places = rows % len(self.starts)
        self.observations[places] = observations
        self.labels[places] = labels
        self.taken[places] = taken
        self.starts[places] = starts
        self.valid[places] = valid
        self.written = rows[-1] + 1
        ages = rows[:, None] - np.maximum.accumulate(np.where(starts, rows[:, None], rows[0] - self.ages))
        self.ages = ages[-1] + 1
        new = np.argwhere((ages % self.entry_steps == 0) & valid) + np.array([rows[0], 0])
        self.entries = np.concatenate([self.entries[self.entries[:, 0] >= self.oldest], new])

    @property
    def oldest(self) -> int:
        return max(self.written - len(self.starts), 0)

    def spread(self) -> np.ndarray:
        """The deviation of each continuous label."""
        labels = self.labels[: self.written][self.valid[: self.written]]
        return labels[:, : self.policy.actions.continuous].std(0)

    def _move_cursors(self) -> None:
        chance = self.steps / ENTRY_STEPS if self.policy.lstm else 1
        moved = (self.rows < self.oldest) | (self.rows >= self.written) | (self.random.random(self.cursors) < chance)
        count = int(moved.sum())
        if self.policy.lstm and len(self.entries):
            self.rows[moved], self.slots[moved] = self.random.choice(self.entries, count).T
        else:
            self.rows[moved] = self.random.integers(self.oldest, self.written, count)
            self.slots[moved] = self.random.integers(self.starts.shape[1], size=count)
        self.state[:, moved] = self.inputs[moved] = 0

    def next_batch(self, normalizer: Normalizer, noise: np.ndarray) -> Batch:
        """It starts from `state`, which the caller then moves on. `noise` is that of continuous actions."""
        self._move_cursors()
        rows = self.rows + np.arange(self.steps)[:, None]
        policy = self.policy
        places = (rows % len(self.starts), self.slots)
        self.rows = self.rows + self.steps
        inputs = normalizer(self.observations[places])
        starts = self.starts[places]
        taken = self.taken[places]
        valid = self.valid[places] & (rows < self.written)
        if self.blur:
            taken[..., : len(noise)] += noise * self.random.standard_normal((self.steps, self.cursors, len(noise)))
        if policy.input_size > policy.observations.size:
            frames = inputs
            inputs = np.empty((self.steps, self.cursors, policy.input_size), np.float32)
            for t in range(self.steps):
                inputs[t] = self.inputs = policy.with_frame(self.inputs * ~starts[t, :, None], frames[t])
                policy.recall(self.inputs, taken[t])
        if not policy.lstm:  # a cursor that enters in mid-episode lacks its first steps' history
            history = min(policy.stack - 1 + bool(policy.recalled), self.steps - 1)
            valid[:history] &= np.logical_or.accumulate(starts[:history])
        return Batch(inputs, starts, self.labels[places], valid)


class Demos(NamedTuple):
    """A log, with a row for each step, encoded as a policy reads and writes them."""

    observations: np.ndarray
    actions: np.ndarray
    starts: np.ndarray
    description: str = ""
    """How the log was read, for the user to check."""

    def examples(self, policy: Policy, seed: int) -> Examples:
        examples = Examples(policy, 1, len(self.starts), seed, blur=True)
        # A memory that always starts from the same few rows would learn those rows, and not the rule.
        if self.starts.sum() < examples.cursors:
            examples.entry_steps = min(examples.entry_steps, max(len(self.starts) // examples.cursors, 1))
        columns = self.observations, self.actions, self.actions, self.starts, np.ones_like(self.starts)
        examples.add(*(column[:, None] for column in columns))
        return examples
