"""Format 2's collector for replay, which is now the one collector with an explorer and a destination."""

from typing import Any

from hogwild.config.schema import Config
from hogwild.envs.batches.interface import BatchEnv
from hogwild.learning.collector import Collector
from hogwild.learning.engines.plain import Engine
from hogwild.learning.exploration import EpsilonGreedy, Explorer, SquashedNoise
from hogwild.learning.off_policy.buffer import ReplayBuffer
from hogwild.learning.off_policy.feeding import BufferFeeder
from hogwild.learning.rollout import Rollout
from hogwild.learning.rollout_writer import RolloutWriter


def _explorer(engine: Engine) -> type[Explorer]:
    return SquashedNoise if engine.policy.actions.continuous else EpsilonGreedy


class ReplayWriter(RolloutWriter):
    def __init__(self, engine: Engine, observations: Any, config: Config, seed: int) -> None:
        super().__init__(engine, observations, config, seed, _explorer(engine))

    def bootstrap(self, rollout: Rollout) -> None: ...


class ReplayCollector(Collector):
    def __init__(
        self,
        envs: BatchEnv,
        engines: dict[str, Engine],
        config: Config,
        seed: int,
        buffers: dict[str, ReplayBuffer],
        position: int,
    ) -> None:
        feeders = {name: BufferFeeder(buffer, position) for name, buffer in buffers.items()}
        super().__init__(envs, engines, config, seed, _explorer(next(iter(engines.values()))), feeders)
        self.buffers, self.position = buffers, position
