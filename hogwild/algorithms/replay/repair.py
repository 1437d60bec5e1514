"""Makes a stored replay buffer fit to learn from again: finds damaged rows, and shares the rows among new workers."""

from collections.abc import Iterator

import numpy as np

from hogwild.algorithms.replay.buffer import DONE, SEEN, Places, ReplayBuffer
from hogwild.utils import MIB


def _chunks(buffer: ReplayBuffer, places: Places) -> Iterator[Places]:
    size = max(MIB // (buffer.arrays["values"][0, 0].nbytes + buffer.arrays["images"][0, 0].nbytes), 1)
    return (Places(*(array[at : at + size] for array in places)) for at in range(0, len(places.rows), size))


def _soundness(buffer: ReplayBuffer, places: Places) -> np.ndarray:
    """[N, 2]: whether what was seen, and what was done, is as it was written. Format 2 has no checksums to say."""
    if "checksums" not in buffer.arrays:
        return np.ones((len(places.rows), 2), bool)
    return np.stack([buffer.checksums(names, places) for names in (SEEN, DONE)], 1) == buffer.at("checksums", places)


def _link(buffer: ReplayBuffer, places: Places, acted: np.ndarray) -> None:
    """Set which of a slot's rows have acted, and count each one's distance to its episode's last row."""
    index = np.arange(len(acted))
    ends = np.minimum.accumulate(np.where(acted, len(acted), index)[::-1])[::-1]
    cells = places.slots, places.rows % buffer.length
    buffer.arrays["acted"][places.slots[0]] = False
    buffer.arrays["acted"][cells] = acted
    buffer.arrays["left"][cells] = ends - index


def drop_damaged(buffer: ReplayBuffer) -> int:
    """Take damaged rows out of use, and return how many there were."""
    damaged = 0
    for slot in range(len(buffer.written)):
        if not 0 <= buffer.written[slot] < 2**48:
            damaged = damaged + 1
            buffer.written[slot] = 0
        if not len((places := buffer.held(slot)).rows):
            damaged += int(np.count_nonzero(buffer.arrays["acted"][slot].view(np.uint8)))
            buffer.arrays["acted"][slot] = False
            continue
        seen, done = np.concatenate([_soundness(buffer, part) for part in _chunks(buffer, places)]).T
        flags = buffer.at("acted", places).view(np.uint8)
        sound = seen & (flags <= 1) & (done | (flags == 0))
        # A worker that was killed may have been overwriting the oldest row.
        damaged += int((~sound[int(len(sound) == buffer.length) :]).sum())
        _link(buffer, places, sound & (flags == 1) & np.append(seen[1:], False))
    return damaged


def share_out(old: ReplayBuffer, new: ReplayBuffer) -> None:
    """Deal the old rows evenly among the slots of an empty buffer. If they do not all fit, the oldest are left."""
    held = [old.held(slot) for slot in range(len(old.written))]
    kept = min(len(new.written) * (new.length - 1) / max(sum(len(item.rows) for item in held), 1), 1)
    newest = [np.stack(item)[:, len(item.rows) - int(kept * len(item.rows)) :] for item in held]
    slots, rows = np.concatenate(newest, 1)
    edges = np.linspace(0, len(rows), len(new.written) + 1).astype(int)
    for slot in range(len(new.written)):
        # One row more, which is what the last action led to.
        piece = slice(edges[slot], edges[slot + 1] + 1)
        for part in _chunks(old, Places(slots[piece], rows[piece])):
            new.copy_rows(slot, old, part)
        if len((places := new.held(slot)).rows):
            _link(new, places, np.append(new.at("acted", places)[:-1], False))
