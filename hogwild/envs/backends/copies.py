"""Ordinary Gymnasium environments, which Python steps one after another."""

import copy
import itertools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.adapters import as_reward, encodable, refuse_batch, unpack_reset, unpack_step
from hogwild.envs.batch import FAILURE, BatchEnv, Step, Watch, close_env
from hogwild.envs.masks import attribute, masked_space, shown_mask, with_mask
from hogwild.envs.spaces import LARGEST_VALUE, MASK, ActionCodec
from hogwild.errors import UnusableEnvironment

MAX_INFO_NUMBERS = 256


def as_number(value: Any) -> float:
    """NaN for anything that is not one usable number."""
    if getattr(value, "size", None) == 1 or getattr(value, "shape", None) in ((), (1,)):
        value = value.item()
    return float(value) if isinstance(value, numbers.Real) and abs(value) <= LARGEST_VALUE else math.nan  # type: ignore[operator]


def usable_rewards(envs: BatchEnv, rewards: np.ndarray) -> np.ndarray:
    """Any that is not a usable number is counted, and becomes minus infinity."""
    if not abs(rewards).max() <= LARGEST_VALUE:
        bad = ~(abs(rewards) <= LARGEST_VALUE)
        rewards[bad] = -np.inf
        envs.bad_rewards += int(bad.sum())
    return rewards


class Copies(BatchEnv):
    def __init__(self, first: Any, make: Callable[[], Any], copies: int, config: Config, watch: Watch) -> None:
        self.first = first
        self.opened = [first, *(make() for _ in range(copies - 1))]
        spaces = self._spaces()
        choosing = {agent: ActionCodec(both[1]) for agent, both in spaces.items() if config.facts.mask_source}
        self.masked = {agent: codec for agent, codec in choosing.items() if codec.choices}
        for agent, codec in self.masked.items():
            spaces[agent] = masked_space(spaces[agent][0], codec), codec.space
        super().__init__(spaces, copies, config, watch)
        self.raw: list[Any] = [None] * self.slots
        self.masks: list[Any] = [None] * self.slots
        self.latest_infos: list[Any] = [{}] * self.slots
        self.everyone = np.ones(copies, bool)
        self.checked = False

    def _spaces(self) -> dict[str, tuple[Any, Any]]:
        return {"agent_0": (encodable(self.first.observation_space), self.first.action_space)}

    def _encode(self, slots: Sequence[int], ended: np.ndarray | None = None) -> np.ndarray:
        """The observations of all slots, with those of `slots` brought up to date."""
        seen = self.raw
        if self.masked:
            seen = list(seen)
            for slot in slots:
                self._read_mask(slot, ended is not None and ended[slot])
                seen[slot] = seen[slot] if self.masks[slot] is None else with_mask(seen[slot], self.masks[slot])
        codecs = self.codecs
        if len(slots) == self.copies == self.slots:
            self.observations = codecs[0][0].encode(seen)
            return self.observations
        self.observations = self.observations.copy()
        for agent, (codec, _) in enumerate(codecs):
            if rows := [slot for slot in slots if slot % len(codecs) == agent]:
                self.observations[rows, : codec.size] = codec.encode([seen[slot] for slot in rows])
        return self.observations

    def _read_mask(self, slot: int, ended: bool) -> None:
        self.masks[slot] = shown_mask(
            self.raw[slot], self.latest_infos[slot], self.opened[slot], self.codecs[0][1], ended
        )

    def reset(self, copies: Sequence[int], seeds: Sequence[int] | None = None) -> np.ndarray:
        for index, seed in zip(copies, seeds or itertools.repeat(None), strict=False):
            with self.watch:
                result = self.opened[index].reset(seed=seed)
            self.raw[index], self.latest_infos[index] = result if self.checked else unpack_reset(result)
            self.lengths[index] = 0
        return self._encode(copies)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        acted = self.everyone if active is None else active.copy()
        rows = range(self.copies) if active is None else np.flatnonzero(active).tolist()
        # These are new arrays on every frame, so an environment may change them.
        moves = self.codecs[0][1].split(actions)
        results: list[Any] = [(0.0, False, False)] * self.copies
        raw = self.raw
        infos = self.latest_infos
        envs = self.opened
        watch = self.watch
        for row in rows:
            with watch:
                result = envs[row].step(moves[row])
            if not self.checked:
                refuse_batch(unpack_step(result))
            raw[row], reward, terminated, truncated, infos[row] = result
            results[row] = reward if isinstance(reward, float) else as_reward(reward), bool(terminated), bool(truncated)
        self.checked = True
        self.frames += len(rows)
        self.lengths += acted
        rewards, terminated, truncated = map(np.array, zip(*results, strict=True))
        over = terminated | truncated
        step = Step(
            self._encode(rows, over), usable_rewards(self, rewards), terminated, truncated & ~terminated, acted, over
        )
        if over.any():
            step.failed = over & (self.read(FAILURE) > 0)
        return step

    def shown(self, slot: int) -> tuple[Any, np.ndarray | None]:
        return self.raw[slot], self.masks[slot]

    def infos(self) -> list[Any]:
        return self.latest_infos

    def read(self, key: str) -> np.ndarray:
        return np.array([as_number(info[key]) if info and key in info else math.nan for info in self.latest_infos])

    def numbers(self, copies: np.ndarray) -> dict[str, np.ndarray]:
        """With several agents, their means."""
        found: dict[str, np.ndarray] = {}
        agents = len(self.agents)
        for (row, index), agent in itertools.product(enumerate(copies.tolist()), range(agents)):
            for key, value in (self.latest_infos[index * agents + agent] or {}).items():
                number = as_number(value)
                if key != MASK and number == number and (len(found) < MAX_INFO_NUMBERS or str(key) in found):
                    found.setdefault(str(key), np.zeros((2, len(copies))))[:, row] += number, 1
        return {key: totals / np.where(counts, counts, np.nan) for key, (totals, counts) in found.items()}

    def call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        for env in self.opened:
            for inner in getattr(env, "agent_copies", [env]):
                if not callable(method := attribute(inner, name)):
                    raise UnusableEnvironment(f"A callback called {name!r}, but the environment has no such method.")
                with self.watch:
                    method(*copy.deepcopy(arguments), **copy.deepcopy(keywords))
                getattr(inner, "calls_to_repeat", []).append((name, arguments, keywords))

    def close(self) -> None:
        while self.opened:
            close_env(self.opened.pop())
