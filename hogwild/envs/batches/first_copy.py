"""A batched simulator's first copy as an ordinary environment, to play, draw and check."""

from typing import Any

import gymnasium as gym
import numpy as np

from hogwild.envs.batches.inner_copies import call_copies, copies_have
from hogwild.envs.batches.simulator import Simulator, each_array, to_numpy
from hogwild.envs.masks import attribute, read_masks
from hogwild.envs.spaces import MASK, leaves, pick, shape_of


class FirstCopy(gym.Env):
    """If the batch has a size of its own, the other copies get the same action, or a legal one."""

    def __init__(self, env: Any) -> None:
        self.simulator, self.spec, self.metadata = (
            Simulator(env),
            getattr(env, "spec", None),
            getattr(env, "metadata", {}),
        )
        self.observation_space, self.action_space = self.simulator.raw_space, self.simulator.action_space
        self.draws = np.random.default_rng(0)

    def _seen(self, observations: Any) -> Any:
        return each_array(lambda array: array[0].copy() if hasattr(array[0], "copy") else array[0], observations)

    def _info(self, ended: bool) -> dict[str, Any]:
        simulator = self.simulator
        info = simulator.info[0] if simulator.is_sb3 else simulator.info
        if not simulator.is_sb3:
            columns = {
                key: to_numpy(value)
                for key, value in info.items()
                if getattr(value, "shape", ())[:1] == (simulator.size,)
            }
            info = {
                key: column[0]
                for key, column in columns.items()
                if str(key)[0] != "_" and columns.get(f"_{key}", [1])[0]
            }
        shown = simulator.shown_mask() if simulator.actions.choices and not ended else None
        info = {key: value for key, value in info.items() if key not in (MASK, "TimeLimit.truncated")}
        return info if shown is None else info | {MASK: each_array(lambda masks: masks[0], shown)}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        return self._seen(self.simulator.reset(seed)), self._info(ended=False)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        simulator, codec = self.simulator, self.simulator.actions
        shown = simulator.shown_mask() if codec.choices and simulator.size > 1 else None
        masks = None if shown is None else read_masks(shown, codec, np.ones(simulator.size, bool))
        parts = codec.decode_parts(codec.sample(self.draws, simulator.size, masks))
        for part, (route, leaf) in zip(parts, leaves(self.action_space), strict=True):
            part[: None if masks is None else 1] = np.reshape(pick(action, route), shape_of(leaf))
        step = simulator.step_decoded(codec.assemble_batch(parts))
        terminated, truncated = bool(step.terminated[0]), bool(step.truncated[0])
        seen = step.finals if (terminated or truncated) and step.finals is not None else step.observations
        return self._seen(seen), float(step.rewards[0]), terminated, truncated, self._info(terminated or truncated)

    def __getattr__(self, name: str) -> Any:
        """A goal's reward is the simulator's."""
        if name == "compute_reward" and (own := attribute(self.simulator.env, name)):
            return own
        if name == "compute_reward" and copies_have(self.simulator.env, name):
            return lambda *arguments: call_copies(self.simulator.env, name, *arguments)[0]
        raise AttributeError(name)

    def render(self) -> Any:
        frames = self.simulator.env.render()
        return frames[0] if isinstance(frames, tuple | list) or np.ndim(frames) == 4 else frames

    def close(self) -> None:
        self.simulator.close()
