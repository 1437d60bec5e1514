"""A batched simulator, which steps all copies in one call. Nothing in a step runs once for each copy."""

import copy
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.backends.copies import MAX_INFO_NUMBERS
from hogwild.envs.batch import FAILURE, BatchEnv, Step, Watch
from hogwild.envs.simulator import Simulator, each_array, to_numpy


class VectorBatch(BatchEnv):
    """Its copies begin again by themselves, and cannot wait. One that is not active plays on unseen."""

    can_pause = False

    def __init__(self, env: Any, config: Config, watch: Watch) -> None:
        self.first, self.simulator = env, Simulator(env, bool(config.facts.mask_source), watch)
        spaces = self.simulator.observation_space, self.simulator.action_space
        super().__init__({"agent_0": spaces}, self.simulator.size, config, watch)
        self.random = np.random.default_rng(0)
        self.began_again = np.zeros(self.copies, bool)
        self.unpaid = np.zeros(self.copies)
        """What a new episode earned before its copy was active again."""

    @property
    def bad_rewards(self) -> int:
        return self.simulator.bad_rewards

    @bad_rewards.setter
    def bad_rewards(self, count: int) -> None:
        self.simulator.bad_rewards = count

    def reset(self, copies: Sequence[int], seeds: Sequence[int] | None = None) -> np.ndarray:
        """With seeds, or for a copy whose episode has not ended, all are reset. The first seed is the batch's."""
        if seeds or not self.began_again[copies].all():
            # Below 2^31 with room for each copy's, because home-made simulators hand it to numpy.random.seed.
            seed = seeds[0] if seeds else int(self.random.integers(2**30))
            self.random = np.random.default_rng(seed)
            self.observations = self.codecs[0][0].encode_batch(self.simulator.reset(seed))
            self.lengths[:] = self.unpaid[:] = 0
            self.playing = ~self.simulator.resetting
        self.lengths[copies] = self.began_again[copies] = 0
        return self.observations

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        seen, codec = self.codecs[0]
        if active is not None and seen.mask:
            actions = np.where(active[:, None], actions, self.random_actions(self.random))
        raw = self.simulator.step(codec.batch(actions))
        self.observations = last = seen.encode_batch(raw.observations)
        self.playing = ~self.simulator.resetting
        self.frames += int(np.count_nonzero(raw.acted))
        ended, acted, rewards = raw.terminated | raw.truncated, raw.acted, raw.rewards
        if active is not None or self.unpaid.any():
            acted = acted if active is None else acted & active
            rewards, self.unpaid = (
                np.where(acted, rewards + self.unpaid, 0),
                np.where(acted | ended, 0, self.unpaid + rewards),
            )
        self.lengths += acted
        step = Step(last, rewards, raw.terminated & acted, raw.truncated & acted, acted, ended & acted)
        if step.over.any():
            self.began_again |= step.over
            step.failed = step.over & (self.read(FAILURE) > 0)
            if raw.finals is not None:
                step.observations = last.copy()
                step.observations[ended] = seen.encode_batch(raw.finals)
        return step

    def shown(self, slot: int) -> tuple[Any, np.ndarray | None]:
        masks = self.simulator.masks
        return each_array(operator.itemgetter(slot), self.simulator.raw), None if masks is None else masks[slot]

    def infos(self) -> list[Any]:
        if not isinstance(info := self.simulator.info, Mapping):
            return info
        arrays = {
            key: to_numpy(value) for key, value in info.items() if getattr(value, "shape", ())[:1] == (self.copies,)
        }
        return [{key: array[row] for key, array in arrays.items() if str(key)[0] != "_"} for row in range(self.copies)]

    def read(self, key: str) -> np.ndarray:
        return self.simulator.numbers(np.arange(self.copies), key).get(key, np.full(self.copies, np.nan))

    def numbers(self, copies: np.ndarray) -> dict[str, np.ndarray]:
        return dict(list(self.simulator.numbers(copies).items())[:MAX_INFO_NUMBERS])

    def call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.simulator.call(name, *copy.deepcopy(arguments), **copy.deepcopy(keywords))

    def render(self) -> Any:
        frames = self.first.render()
        return frames[0] if isinstance(frames, tuple | list) or np.ndim(frames) == 4 else frames

    def close(self) -> None:
        getattr(self.first, "close", lambda: None)()
