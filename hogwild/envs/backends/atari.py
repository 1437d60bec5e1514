"""A batch of Atari games in ale-py's vector environment, which greys and shrinks the frames in C++."""

from typing import Any

import gymnasium as gym
import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.backends.vector import VectorBatch
from hogwild.envs.batch import Watch
from hogwild.envs.sources import EnvSource

# The screen's width. Up to here, `env.resize` gives a square image.
LARGEST_SIDE = 160


class AtariBatch(VectorBatch):
    """The game has the rules of its Gymnasium id, sticky actions included, so that a policy plays both alike."""

    def __init__(self, source: EnvSource, config: Config, watch: Watch) -> None:
        from ale_py.vector_env import AtariVectorEnv

        games = AtariVectorEnv(
            num_envs=config.num_envs,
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
        super().__init__(games, config, watch)

    def _encode(self, raw: Any, masks: Any) -> np.ndarray:
        planes = np.moveaxis(raw, -1, 1) if raw.ndim == 5 else raw
        return planes.reshape(len(raw), -1) / np.float32(255)
