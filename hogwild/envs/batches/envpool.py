"""A batch of environments stepped by EnvPool, which is a separate implementation of each task."""

import warnings
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.batches.interface import NativeBatch, Step, policy_codecs
from hogwild.envs.multi_agent import Watch
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import PolicySpec
from hogwild.errors import UsageError, one_line
from hogwild.utils import derive_seed


class EnvPoolBatch(NativeBatch):
    def __init__(
        self, source: EnvSource, specs: dict[str, PolicySpec], config: Config, seed: int, watch: Watch
    ) -> None:
        super().__init__(config)
        ((self.name, spec),) = specs.items()
        self.observations, self.actions = policy_codecs(spec, config)
        self.pool = make_pool(source, config, [derive_seed(seed, index) >> 32 for index in range(config.num_envs)])
        self.frame_skip, self.watch = config.env.frame_skip, watch

    def reset(self) -> dict[str, np.ndarray]:
        with self.watch:
            return {self.name: self.observations.encode(self.pool.reset()[0])}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        (moves,) = self.actions.decode_parts(actions[self.name])
        with self.watch:
            raw, rewards, terminated, truncated, _ = self.pool.step(moves)
            self.frames += len(moves)
            self.lengths += 1
            for _ in range(self.frame_skip - 1):
                if not len(rows := np.flatnonzero(~(terminated | truncated))):
                    break
                raw[rows], more, terminated[rows], truncated[rows], _ = self.pool.step(moves[rows], rows)
                rewards[rows] += more
                self.frames += len(rows)
                self.lengths[rows] += 1
            observations = finals = self.observations.encode(raw)
            if len(ended := np.flatnonzero(terminated | truncated)):
                self.note_endings(ended)
                observations = finals.copy()
                observations[ended] = self.observations.encode(self.pool.reset(ended)[0])
        if not (finite := np.isfinite(rewards)).all():
            self.bad_rewards += int((~finite).sum())
            rewards = np.where(finite, rewards, -np.inf)
        return {self.name: Step(observations, rewards.astype(float), terminated, truncated, finals, self.everyone)}

    def close(self) -> None:
        self.pool.close()


def make_pool(source: EnvSource, config: Config, seeds: list[int]) -> Any:
    import envpool

    if source.id not in envpool.list_all_envs():
        raise UsageError(f"EnvPool does not have {source.id}. Use --env-backend gymnasium.")
    limits = [config.collector.max_frames_per_traj, source.spec and source.spec.max_episode_steps]
    options = {"max_episode_steps": min(limit for limit in limits if limit)} if any(limits) else {}
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # its spaces warn of their own precision
            pool = envpool.make_gymnasium(
                source.id, num_envs=len(seeds), num_threads=1, seed=seeds, **options | source.kwargs
            )
            _ = pool.observation_space, pool.action_space
    except TypeError as error:
        raise UsageError(f"EnvPool refuses env.kwargs ({one_line(error)}). Use --env-backend gymnasium.") from None
    return pool
