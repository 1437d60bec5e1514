"""Which actions a greedy policy takes: counts for choices, and a histogram for each continuous value."""

from dataclasses import dataclass

import numpy as np

from hogwild.envs.spaces import ActionCodec, route_name

# Odd, so that a policy that does nothing falls in one bin.
BINS = 21
COLLAPSED_SHARE = 0.98


@dataclass
class Dimension:
    """One element of an action. `values` are the choices, or the bins' centres, in the environment's units."""

    name: str
    continuous: bool
    values: list[float]
    counts: list[int]

    @property
    def shares(self) -> np.ndarray:
        return np.array(self.counts) / max(sum(self.counts), 1)


def collapsed(dimensions: list[Dimension]) -> bool:
    """Whether nearly every step took the same action, in every dimension."""
    return bool(dimensions) and all(dimension.shares.max() >= COLLAPSED_SHARE for dimension in dimensions)


class ActionTally:
    def __init__(self, codec: ActionCodec, prefix: str) -> None:
        self.codec, self.prefix = codec, prefix
        self.counts = np.zeros((codec.size, max([BINS, *codec.choices])), np.int64)

    def add(self, actions: np.ndarray) -> None:
        """Continuous values beyond the nominal range count towards the outer bins."""
        cells, count = np.nan_to_num(actions), self.codec.continuous
        cells[:, :count] = ((cells[:, :count] + 1) * (BINS / 2)).clip(0, BINS - 1)
        np.add.at(self.counts, (np.arange(self.codec.size), cells.astype(int)), 1)

    def dimensions(self) -> list[Dimension]:
        found, centres = [], (np.arange(BINS) + 0.5) * (2 / BINS) - 1
        for route, _, columns, centre, radius in self.codec.parts:
            for index, column in enumerate(range(columns.start, columns.stop)):
                name = route_name(self.prefix, route) + (f"[{index}]" if len(centre) > 1 else "")
                if radius is None:
                    values = centre[index] + np.arange(self.codec.choices[column - self.codec.continuous])
                else:
                    values = centre[index] + radius[index] * centres
                counts = self.counts[column, : len(values)].tolist()
                found.append(Dimension(name, radius is not None, values.tolist(), counts))
        return found
