"""A batch of environments stepped by EnvPool, which is a separate implementation of each task."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.backends.copies import usable_rewards
from hogwild.envs.batch import BatchEnv, Step, Watch
from hogwild.envs.sources import EnvSource
from hogwild.errors import UnusableEnvironment, refusing


class EnvPoolBatch(BatchEnv):
    """A pool is seeded when it is made, so this one is made at the first reset."""

    def __init__(self, source: EnvSource, spaces: dict[str, Any], copies: int, config: Config, watch: Watch) -> None:
        super().__init__(spaces, copies, config, watch)
        self.source = source
        self.everyone = np.ones(copies, bool)

    def reset(self, copies: Sequence[int], seeds: Sequence[int] | None = None) -> np.ndarray:
        self.first = self.first or make_pool(self.source, list(seeds or ()), *self.spaces.values())
        with self.watch:
            return self._update(copies, self.first.reset(np.array(copies))[0], reset=True)

    def _update(self, rows: Any, seen: np.ndarray, reset: bool) -> np.ndarray:
        encoded = self.codecs[0][0].encode(seen)
        self.lengths[rows] = 0 if reset else self.lengths[rows] + 1
        self.observations = self.observations.copy()
        self.observations[rows] = encoded
        return self.observations

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        (moves,) = self.codecs[0][1].typed_parts(actions)
        rows = slice(None) if active is None else np.flatnonzero(active)
        with self.watch:
            seen, *results, _ = self.first.step(moves) if active is None else self.first.step(moves[rows], rows)
        rewards = np.zeros(self.copies)
        terminated = ~self.everyone
        truncated = ~self.everyone
        rewards[rows], terminated[rows], truncated[rows] = results
        self.frames += len(seen)
        acted = self.everyone if active is None else active
        observations = self._update(rows, seen, reset=False)
        return Step(
            observations,
            usable_rewards(self, rewards),
            terminated,
            truncated & ~terminated,
            acted,
            terminated | truncated,
        )


def make_pool(source: EnvSource, seeds: list[int], spaces: tuple[Any, Any]) -> Any:
    import envpool

    limit = source.spec and source.spec.max_episode_steps
    options = {"max_episode_steps": limit} if limit else {}
    refusal = refusing(f"Use --env-backend gymnasium. EnvPool cannot make {source.id}", refusal=UnusableEnvironment)
    with refusal, warnings.catch_warnings(action="ignore"):  # its spaces warn of their own precision
        pool = envpool.make_gymnasium(
            source.id, num_envs=len(seeds), num_threads=1, seed=seeds, **options | source.kwargs
        )
        if (pool.observation_space.shape, pool.action_space.shape) != tuple(space.shape for space in spaces):
            raise ValueError("it has other spaces there")
    return pool
