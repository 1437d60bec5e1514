"""The replay buffer: a ring of rows for each environment, which one worker writes and the learner samples."""

from typing import NamedTuple

import numpy as np

from hogwild.envs.spaces import ActionCodec, ObservationCodec

# Rows this close to being overwritten are not sampled, since a writer takes no lock.
MARGIN = 128


def buffer_layout(
    observations: ObservationCodec, actions: ActionCodec, slots: int, rows: int
) -> dict[str, tuple[tuple[int, ...], str]]:
    """Values are 64-bit only where the environment's are, and images are bytes."""
    wide = any(part.leaf.dtype == np.float64 and not part.image for part in observations.parts)
    return {
        "written": ((slots,), "int64"),
        "values": ((slots, rows, observations.vector_size), "float64" if wide else "float32"),
        "images": ((slots, rows, observations.size - observations.vector_size), "uint8"),
        "actions": ((slots, rows, actions.size), "float32"),
        "rewards": ((slots, rows), "float32"),
        "terminated": ((slots, rows), "bool"),
        "acted": ((slots, rows), "bool"),
        "left": ((slots, rows), "int32"),
    }


class Places(NamedTuple):
    slots: np.ndarray
    rows: np.ndarray
    """Counted from the slot's first row ever, so they may lie beyond the ring's length."""

    def later(self, steps: np.ndarray | int) -> "Places":
        return Places(self.slots, self.rows + steps)


class ReplayBuffer:
    """A row is an observation, and if `acted`, what was done there. The next row is then what followed.

    So an observation is held once, and an episode ends, or is cut off by a worker's death, in a row that has not
    `acted`. `left` counts the rows to that one, and is 0 until the episode has ended.
    """

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays, self.written = arrays, arrays["written"]
        self.length, self.vector_size = arrays["values"].shape[1:]
        self.begun: dict[int, int] = {}
        """The first row of each episode that this process is writing."""

    def _observe(self, slot: int, observation: np.ndarray) -> None:
        arrays, row = self.arrays, self.written[slot] % self.length
        arrays["acted"][slot, row] = arrays["left"][slot, row] = 0
        arrays["values"][slot, row] = observation[: self.vector_size]
        if len(images := observation[self.vector_size :]):
            arrays["images"][slot, row] = np.nan_to_num(255 * images).clip(0, 255).round()
        self.written[slot] += 1

    def add(
        self,
        slot: int,
        observation: np.ndarray,
        action: np.ndarray,
        reward: float,
        following: np.ndarray,
        terminated: bool,
        truncated: bool,
    ) -> None:
        if slot not in self.begun:
            self.begun[slot] = int(self.written[slot])
            self._observe(slot, observation)
        arrays, row = self.arrays, (self.written[slot] - 1) % self.length
        arrays["actions"][slot, row], arrays["rewards"][slot, row], arrays["terminated"][slot, row] = (
            action,
            reward,
            terminated,
        )
        self._observe(slot, following)
        arrays["acted"][slot, row] = True  # last, so that a worker that is killed leaves no half row
        if terminated or truncated:
            self.cut(slot)

    def cut(self, slot: int) -> None:
        if slot in self.begun:
            last = self.written[slot] - 1
            rows = np.arange(max(self.begun.pop(slot), last + 1 - self.length), last)
            self.arrays["left"][slot, rows % self.length] = last - rows

    def extend(self, slot: int, other: "ReplayBuffer", other_slot: int) -> None:
        """Take over the newest rows of a buffer of another shape."""
        count = min(other.written[other_slot], other.length, self.length)
        source, target = np.arange(-count, 0) + other.written[other_slot], np.arange(count) + self.written[slot]
        for name in self.arrays.keys() - {"written"}:
            self.arrays[name][slot, target % self.length] = other.arrays[name][other_slot, source % other.length]
        self.written[slot] += count

    def at(self, name: str, places: Places) -> np.ndarray:
        return self.arrays[name][places.slots, places.rows % self.length]

    def observations(self, places: Places) -> np.ndarray:
        values = self.at("values", places)
        return (
            np.concatenate([values, self.at("images", places) / np.float32(255)], 1)
            if self.arrays["images"].size
            else values
        )

    def draw(self, count: int, random: np.random.Generator) -> Places | None:
        """Rows that have `acted`, each as likely as any other. None if there are none yet."""
        written = self.written.copy()
        held = np.minimum(written, self.length - MARGIN)
        ends = held.cumsum()
        if not ends[-1]:
            return None
        picks = random.integers(ends[-1], size=3 * count)
        slots = ends.searchsorted(picks, "right")
        places = Places(slots, written[slots] - ends[slots] + picks)
        if not len(usable := np.flatnonzero(self.at("acted", places))):
            return None
        return Places(*(array[np.resize(usable, count)] for array in places))
