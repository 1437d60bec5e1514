"""Which actions a greedy policy takes: counts for choices, and a histogram for each continuous value."""

from dataclasses import dataclass

import numpy as np

from hogwild.config.groups import TaskFacts
from hogwild.envs.spaces import ActionCodec
from hogwild.envs.spaces.signals import signal_names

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


def count_actions(codec: ActionCodec, taken: list[np.ndarray], prefix: str) -> list[Dimension]:
    """`taken` are in the environment's units. Values beyond the nominal range count towards the outer bins."""
    actions = codec.from_units(np.array(taken)) if taken else np.zeros((0, codec.size))
    names = signal_names(codec.space, "action", TaskFacts())
    found = []
    columns = [column for part in codec.parts for column in range(part.columns.start, part.columns.stop)]
    for name, column in zip(names, columns, strict=True):
        continuous = column < codec.continuous
        edges = (
            np.linspace(-1, 1, BINS + 1)
            if continuous
            else np.arange(codec.choices[column - codec.continuous] + 1) - 0.5
        )
        counts = np.histogram(actions[:, column].clip(edges[0], edges[-1]), edges)[0]
        values = codec.centre[column] + codec.radius[column] * (edges[:-1] + edges[1:]) / 2
        found.append(Dimension(name.replace("action", prefix, 1), continuous, values.tolist(), counts.tolist()))
    return found
