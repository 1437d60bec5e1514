"""EnvPool, which is a separate implementation of each task, as a batched simulator."""

import warnings
from typing import Any

from hogwild.envs.sources import EnvSource
from hogwild.errors import UnusableEnvironment, refusing


class Pool:
    """A pool is seeded when it is made, so each reset makes a new one. Its `info` is not the task's."""

    def __init__(self, source: EnvSource, spaces: dict[str, Any], copies: int) -> None:
        self.source = source
        self.num_envs = copies
        self.metadata = {"autoreset_mode": "NextStep"}
        ((self.single_observation_space, self.single_action_space),) = spaces.values()

    def reset(self, seed: int) -> tuple[Any, ...]:
        import envpool

        source = self.source
        limit = source.spec and source.spec.max_episode_steps
        options = {"max_episode_steps": limit} if limit else {}
        refusal = refusing(f"Use --env-backend gymnasium. EnvPool cannot make {source.id}", refusal=UnusableEnvironment)
        with refusal, warnings.catch_warnings(action="ignore"):  # its spaces warn of their own precision
            self.pool = envpool.make_gymnasium(
                source.id, num_envs=self.num_envs, num_threads=1, seed=seed, **options | source.kwargs
            )
        return self.pool.reset()[0], {}

    def step(self, actions: Any) -> tuple[Any, ...]:
        return *self.pool.step(actions)[:4], {}
