"""The replay buffer: a ring of rows for each environment, which one worker writes and the learner samples."""

import functools
from typing import Any, NamedTuple

import numpy as np

from hogwild.envs.spaces import ActionCodec, ObservationCodec

# Rows this close to being overwritten are not sampled, since a writer takes no lock.
MARGIN = 128


# What a row's two checksums cover: what was seen there, and what was done.
SEEN = ("values", "images")
DONE = ("actions", "rewards", "terminated", "infos")


def buffer_layout(
    observations: ObservationCodec, actions: ActionCodec, slots: int, rows: int, info_size: int = 0
) -> dict[str, tuple[tuple[int, ...], str]]:
    """Values are 64-bit only where the environment's are. Pixels take one byte, or two if they came with more."""
    pixels = observations.size - observations.vector_size
    deep = any(part.image and part.leaf.dtype != np.uint8 for part in observations.parts)
    wide = any(part.leaf.dtype == np.float64 and not part.image for part in observations.parts)
    return {
        "written": ((slots,), "int64"),
        "values": ((slots, rows, observations.vector_size), "float64" if wide else "float32"),
        "images": ((slots, rows, pixels), "uint16" if deep else "uint8"),
        "actions": ((slots, rows, actions.size), "float32"),
        "rewards": ((slots, rows), "float32"),
        "terminated": ((slots, rows), "bool"),
        "acted": ((slots, rows), "bool"),
        "left": ((slots, rows), "int32"),
        "infos": ((slots, rows, info_size), "float32"),
        "checksums": ((slots, rows, 2), "uint32"),
    }


def image_levels(observations: ObservationCodec, dtype: np.dtype) -> np.ndarray:
    """For each image column, the stored number that stands for 1. The whole declared range fits."""
    parts = [(part.image, part.columns.stop - part.columns.start) for part in observations.parts if part.image]
    shares = [image.span / image.declared_span for image, _ in parts]
    return np.repeat(np.iinfo(dtype).max * np.array(shares, np.float32), [size for _, size in parts])


@functools.cache
def _multipliers(count: int) -> np.ndarray:
    """Odd, so that any change to one word changes the sum. They are part of the file's format."""
    return (np.arange(1, count + 1, dtype=np.uint64) ** 3 * np.uint64(0x9E3779B97F4A7C15) >> 32).astype(np.uint32) | 1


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

    def __init__(self, arrays: dict[str, np.ndarray], levels: np.ndarray | float = 255) -> None:
        self.arrays = arrays
        self.written = arrays["written"]
        self.levels = np.asarray(levels, np.float32)
        self.length, self.vector_size = arrays["values"].shape[1:]
        self.first_rows = np.full(len(self.written), -1)
        """Where each episode that this process is writing began, or -1."""

    def checksums(self, names: tuple[str, ...], places: Places) -> np.ndarray:
        """They cover the row's number too, so that one from an earlier turn of the ring is not taken for new."""
        parts = [self.at(name, places).reshape(len(places.rows), -1) for name in names if self.arrays[name].size]
        words = [part.view(np.uint32 if part.itemsize >= 4 else f"u{part.itemsize}") for part in parts]
        row = np.concatenate([(places.rows + 1).astype(np.uint32)[:, None], *words], 1)
        return row @ _multipliers(row.shape[1])

    def _observe(self, slots: np.ndarray, observations: np.ndarray) -> None:
        arrays = self.arrays
        places = Places(slots, self.written[slots])
        cells = slots, places.rows % self.length
        arrays["acted"][cells] = arrays["left"][cells] = 0
        arrays["values"][cells] = observations[:, : self.vector_size]
        images = arrays["images"]
        if images.size:
            stored = np.nan_to_num(self.levels * observations[:, self.vector_size :])
            images[cells] = stored.clip(0, np.iinfo(images.dtype).max).round()
        arrays["checksums"][*cells, 0] = self.checksums(SEEN, places)
        self.written[slots] += 1

    def add_rows(
        self,
        slots: np.ndarray,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        following: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        infos: np.ndarray | None = None,
    ) -> None:
        """One transition in each of these slots."""
        if not len(slots):
            return
        new = self.first_rows[slots] < 0
        if new.any():
            self.first_rows[slots[new]] = self.written[slots[new]]
            self._observe(slots[new], observations[new])
        arrays = self.arrays
        places = Places(slots, self.written[slots] - 1)
        cells = slots, places.rows % self.length
        arrays["actions"][cells] = actions
        arrays["rewards"][cells] = rewards
        arrays["terminated"][cells] = terminated
        if infos is not None:
            arrays["infos"][cells] = infos
        arrays["checksums"][*cells, 1] = self.checksums(DONE, places)
        self._observe(slots, following)
        arrays["acted"][cells] = True  # last, so that a worker that is killed leaves no half row
        ended = terminated | truncated
        if ended.any():
            self.cut(slots[ended])

    def cut(self, slot: np.ndarray | int) -> None:
        """End the episode that is being written in this slot, or in each of these."""
        slots = np.atleast_1d(slot)
        slots = slots[self.first_rows[slots] >= 0]
        last = self.written[slots] - 1
        counts = np.minimum(last - self.first_rows[slots], self.length - 1)
        left = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts) + 1
        self.arrays["left"][slots.repeat(counts), (last.repeat(counts) - left) % self.length] = left
        self.first_rows[slots] = -1

    def sound_transitions(self, slot: int) -> tuple[np.ndarray, Any]:
        """A slot's rows that have `acted` and are as they were written, oldest first. Also counts the damaged ones."""
        end = int(self.written[slot])
        acted = self.arrays["acted"][slot].view(np.uint8)
        if not 0 < end < 2**48:
            return np.arange(0), np.count_nonzero(acted)
        rows = np.arange(max(end - self.length, 0), end)
        pieces = np.split(rows, range(MARGIN, len(rows), MARGIN))  # since all images at once could fill the memory
        seen, done = np.hstack([self._soundness(slot, piece) for piece in pieces])
        flags = acted[rows % self.length]
        sound = seen & (flags <= 1) & (done | (flags == 0))
        # A worker that was killed may have been overwriting the oldest row.
        damaged = np.count_nonzero(~sound[int(len(rows) == self.length) :]) + np.count_nonzero(acted[end:])
        return rows[sound & (flags == 1) & np.append(seen[1:], False)], damaged

    def _soundness(self, slot: int, rows: np.ndarray) -> Any:
        """Of what was seen, and of what was done. Format 2 has no checksums to say."""
        places = Places(np.full_like(rows, slot), rows)
        if "checksums" not in self.arrays:
            return np.ones((2, len(rows)), bool)
        return [self.checksums(SEEN, places), self.checksums(DONE, places)] == self.at("checksums", places).T

    def at(self, name: str, places: Places) -> np.ndarray:
        return self.arrays[name][places.slots, places.rows % self.length]

    def observations(self, places: Places) -> np.ndarray:
        values = self.at("values", places)
        return (
            np.concatenate([values, self.at("images", places) / self.levels], 1)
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
