"""A batch of Atari games in ale-py's vector environment, which greys and shrinks the frames in C++."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.batch import BatchEnv, Step, Watch
from hogwild.envs.sources import EnvSource

# The screen's width. Up to here, `env.resize` gives a square image.
LARGEST_SIDE = 160


class AtariBatch(BatchEnv):
    """The game has the rules of its Gymnasium id, sticky actions included, so that a policy plays both alike."""

    can_pause = False

    def __init__(self, source: EnvSource, spaces: dict[str, Any], copies: int, config: Config, watch: Watch) -> None:
        import gymnasium as gym
        from ale_py.vector_env import AtariVectorEnv

        super().__init__(spaces, copies, config, watch)
        self.first = AtariVectorEnv(
            num_envs=copies,
            num_threads=1,
            autoreset_mode="SameStep",
            img_height=config.env.resize,
            img_width=config.env.resize,
            grayscale=config.env.grayscale,
            stack_num=1,
            maxpool=False,
            reward_clipping=False,
            use_fire_reset=False,
            **gym.spec(source.id.rpartition(":")[2]).kwargs,
        )

    def _encode(self, frames: np.ndarray) -> np.ndarray:
        planes = np.moveaxis(frames, -1, 1) if frames.ndim == 5 else frames
        return planes.reshape(len(frames), -1) / 255

    def reset(self, copies: Sequence[int], seeds: Sequence[int] | None = None) -> np.ndarray:
        """A game that has ended has begun again by itself."""
        if seeds:
            with self.watch:
                self.observations = self._encode(self.first.reset(seed=seeds[0] // 2)[0])
        self.lengths[copies] = 0
        return self.observations

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        with self.watch:
            frames, rewards, terminated, truncated, info = self.first.step(actions[:, 0].astype(int))
        self.frames += len(frames)
        self.lengths += 1
        self.observations = last = self._encode(frames)
        if (over := terminated | truncated).any():
            last = np.where(over[:, None], self._encode(info["final_obs"]), last)
        return Step(last, rewards.astype(float), terminated, truncated & ~terminated, self.playing, over)
