"""Collects for an off-policy learner: explores, and puts every transition into the replay buffer."""

from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.batch import BatchEnv, Step
from hogwild.learning.collector import RolloutWriter
from hogwild.learning.engine import Engine
from hogwild.learning.replay import ReplayBuffer
from hogwild.learning.rollout import Rollout
from hogwild.learning.shaped_collector import Collector

LOG_STD_RANGE = (-5.0, 1.0)


class ReplayWriter(RolloutWriter):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.frames = 0
        """Those of the whole run, which the worker sets."""
        self.steps: list[tuple[np.ndarray, np.ndarray, Step]] = []

    def _with_noise(self, outputs: np.ndarray) -> np.ndarray:
        mean, log_std = np.split(outputs, 2, 1)
        values = mean + np.exp(log_std.clip(*LOG_STD_RANGE)) * self.random.standard_normal(mean.shape, np.float32)
        return np.where(self.sampler.has_bounds, np.tanh(values), values)

    def _epsilon_greedy(self, outputs: np.ndarray) -> np.ndarray:
        replay = self.config.replay
        epsilon = 1 + (replay.epsilon - 1) * min(self.frames / replay.epsilon_frames, 1)
        greedy = self.sampler(outputs, None)[1]
        return np.where(self.random.random((len(outputs), 1)) < epsilon, super().act_randomly(), greedy)

    def choose(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.actions = (self._with_noise if self.policy.actions.continuous else self._epsilon_greedy)(outputs)
        return self.actions, self.actions

    def act_randomly(self) -> np.ndarray:
        self.actions = super().act_randomly()
        return self.actions

    def record(self, t: int, step: Step) -> None:
        self.steps.append((self.observations, self.actions, step))
        super().record(t, step)

    def bootstrap(self, rollout: Rollout) -> None:
        """The learner does that for itself, with the weights that it has then."""


class ReplayCollector(Collector):
    writer = ReplayWriter
    writers: dict[str, Any]

    def __init__(
        self,
        envs: BatchEnv,
        engines: dict[str, Engine],
        config: Config,
        seed: int,
        buffers: dict[str, ReplayBuffer],
        position: int,
    ) -> None:
        """`position` is this worker's among those that collect."""
        super().__init__(envs, engines, config, seed)
        self.buffers, self.position = buffers, position

    def note_frames(self, frames: int) -> None:
        super().note_frames(frames)
        for writer in self.writers.values():
            writer.frames = frames

    def keep(self, name: str, shaped: Rollout, spoilt: np.ndarray) -> None:
        writer, buffer, rewards = self.writers[name], self.buffers[name], np.where(spoilt, -np.inf, shaped.rewards)
        slots = self.position * len(writer.ended) + np.arange(len(writer.ended))
        for t, (observations, actions, step) in enumerate(writer.steps):
            valid, terminated, truncated = shaped.valid[t], shaped.terminated[t], shaped.truncated[t]
            following = np.where((terminated | truncated)[:, None], step.final_observations, step.observations)
            rows = [slots, observations, actions, rewards[t], following, terminated, truncated, step.infos]
            if not valid.all():
                buffer.cut(slots[~valid])
                rows = [None if array is None else array[valid] for array in rows]
            buffer.add_rows(*rows)
        writer.steps.clear()
