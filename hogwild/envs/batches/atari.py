"""A batch of Atari games in ale-py's vector environment, which greys and shrinks the frames in C++."""

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.batches.interface import NativeBatch, Step
from hogwild.envs.multi_agent import Watch
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import PolicySpec

# The screen's width. Up to here, `env.resize` gives a square image.
LARGEST_SIDE = 160


class AtariBatch(NativeBatch):
    """The game has the rules of its Gymnasium id, sticky actions included, so that a policy plays both alike."""

    def __init__(
        self, source: EnvSource, specs: dict[str, PolicySpec], config: Config, seed: int, watch: Watch
    ) -> None:
        import gymnasium as gym
        from ale_py.vector_env import AtariVectorEnv

        super().__init__(config)
        (self.name,), self.watch, self.seed = specs, watch, seed % 2**30
        rules = dict(gym.spec(source.id.rpartition(":")[2]).kwargs)
        if limit := config.collector.max_frames_per_traj:
            rules["max_num_frames_per_episode"] = limit * rules["frameskip"]
        self.pool = AtariVectorEnv(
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
            **rules,
        )

    def _encode(self, frames: np.ndarray) -> np.ndarray:
        planes = np.moveaxis(frames, -1, 1) if frames.ndim == 5 else frames
        return planes.reshape(len(frames), -1) / 255

    def reset(self) -> dict[str, np.ndarray]:
        with self.watch:
            return {self.name: self._encode(self.pool.reset(seed=self.seed)[0])}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        with self.watch:
            frames, rewards, terminated, truncated, info = self.pool.step(actions[self.name][:, 0].astype(int))
        self.frames += len(frames)
        self.lengths += 1
        observations = finals = self._encode(frames)
        if len(ended := np.flatnonzero(terminated | truncated)):
            self.note_endings(ended)
            finals = self._encode(info["final_obs"])
        truncated &= ~terminated
        return {self.name: Step(observations, rewards.astype(float), terminated, truncated, finals, self.everyone)}

    def close(self) -> None:
        self.pool.close()
