"""Tasks with goals: an observation with `achieved_goal` and `desired_goal`, and a `compute_reward` for any pair."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hogwild.envs.backends.copies import MAX_INFO_NUMBERS
from hogwild.envs.batch import BatchEnv, Step
from hogwild.envs.batch_kinds import call_copies, copies_have
from hogwild.envs.masks import attribute
from hogwild.envs.spaces import MASK, ObservationCodec
from hogwild.envs.wrappers import Wrapper

GOALS = ("achieved_goal", "desired_goal")
Shapes = dict[str, list[int]]


def goal_parts(observations: ObservationCodec) -> list[Any] | None:
    """The achieved and the desired goal, where both are plain values of one shape."""
    parts = {part.route[bool(observations.mask) :]: part for part in observations.parts if part.route != (MASK,)}
    found = [part for name in GOALS if (part := parts.get((name,))) and not (part.image or part.one_hot)]
    return found if len(found) == 2 and found[0].leaf.shape == found[1].leaf.shape else None


def reward_function(env: Any) -> Any:
    """The `compute_reward` of an environment, or of the copies inside a batch, or None."""
    own = attribute(env, "compute_reward")
    if own or not copies_have(env, "compute_reward"):
        return own
    return lambda *arguments: call_copies(env, "compute_reward", *arguments)[0]


def info_shapes(envs: BatchEnv) -> Shapes:
    """Of the numbers in the latest `info`, which `compute_reward` may read."""
    shapes: Shapes = {}
    info = envs.infos()[0]
    if isinstance(info, Mapping) and reward_function(envs.first):
        for key, value in info.items():
            numeric = (
                isinstance(value, int | float | np.generic | np.ndarray) and np.asarray(value).dtype.kind in "biuf"
            )
            if numeric and isinstance(key, str) and info_size(shapes) + np.size(value) <= MAX_INFO_NUMBERS:
                shapes[key] = list(np.shape(value))
    return shapes


def info_size(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def pack_info(info: Any, shapes: Shapes) -> np.ndarray:
    """An entry that is missing, or has changed its shape, reads as zeros."""
    parts = [(np.ravel((info or {}).get(key, 0)), math.prod(shape)) for key, shape in shapes.items()]
    return np.concatenate([part if part.size == size else np.zeros(size) for part, size in parts])


def unpack_infos(rows: np.ndarray, shapes: Shapes) -> np.ndarray:
    """An array of dictionaries, as the goal interface passes them."""
    columns = np.split(rows, np.cumsum([math.prod(shape) for shape in shapes.values()], dtype=int), axis=1)
    values = {key: part.reshape(-1, *shape) for (key, shape), part in zip(shapes.items(), columns, strict=False)}
    return np.array([{key: column[row] for key, column in values.items()} for row in range(len(rows))])


class KeptInfos(Wrapper):
    """Puts the numbers that `compute_reward` may read into each step's extras."""

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        step = self.envs.step(actions, active)
        shapes = self.config.facts.info_shapes
        step.extras["last_infos"] = np.array([pack_info(info, shapes) for info in self.infos()])
        return step
