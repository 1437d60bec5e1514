"""A batched simulator, which steps all copies in one call. Nothing in a step runs once for each copy."""

import contextlib
import copy
import functools
import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.adapters import encodable
from hogwild.envs.backends.copies import MAX_INFO_NUMBERS, usable_rewards
from hogwild.envs.batch import FAILURE, BatchEnv, Step, Watch
from hogwild.envs.batch_kinds import (
    FromStableBaselines,
    by_key,
    call_copies,
    converter_like,
    copies_have,
    each_array,
    keep_info_exact,
    to_numpy,
    with_final,
)
from hogwild.envs.masks import attribute, find_mask, masked_space, read_masks, with_mask
from hogwild.envs.spaces import LARGEST_VALUE, MASK, ActionCodec, leaves, pick, shape_of, size_of
from hogwild.errors import UnusableEnvironment

UNDECLARED_RESETS = (
    "The batch declares no autoreset_mode, and does not wait for the step after an ending to reset a copy. If it "
    "resets in the step that ends it, set metadata['autoreset_mode'] = gymnasium.vector.AutoresetMode.SAME_STEP."
)


class VectorBatch(BatchEnv):
    """Its copies begin again by themselves, and cannot wait. One that is not active plays on unseen.

    A copy that is not `playing` spends its next step on its reset.
    """

    can_pause = False

    def __init__(self, env: Any, config: Config, watch: Watch) -> None:
        self.first = env
        self.env = env if hasattr(env, "single_action_space") else FromStableBaselines(env)
        seen = encodable(self.env.single_observation_space)
        actions = self.env.single_action_space
        self.leaves = list(leaves(seen, "observation space"))
        self.masked = bool(config.facts.mask_source)
        spaces = masked_space(seen, ActionCodec(actions)) if self.masked else seen, actions
        super().__init__({"agent_0": spaces}, int(env.num_envs), config, watch)
        self.declares_mode = mode = (getattr(self.env, "metadata", None) or {}).get("autoreset_mode")
        self.mode = str(getattr(mode, "value", mode or "NextStep")).lower().replace("_", "")
        if self.mode not in ("nextstep", "samestep", "disabled"):
            raise UnusableEnvironment(f"metadata['autoreset_mode'] must be one of Gymnasium's three, not {mode!r}.")
        keep_info_exact(env)
        self.random = np.random.default_rng(0)
        self.began_again = np.zeros(self.copies, bool)
        self.info: dict[str, Any] = {}
        """That of the last step, before any reset."""

    def _rows(self, values: Any, role: str, dtype: type) -> np.ndarray:
        array = to_numpy(values)
        if array.shape not in ((self.copies,), (self.copies, 1)):
            raise UnusableEnvironment(f"A batch of {self.copies} copies gave {role} of shape {array.shape}.")
        return array.reshape(-1).astype(dtype)

    def _observe(self, observations: Any, info: dict[str, Any]) -> None:
        self.raw = each_array(to_numpy, observations)
        self.shown_info = info
        for route, leaf in self.leaves:
            try:
                shape = np.shape(pick(self.raw, route))
            except (LookupError, TypeError):
                raise UnusableEnvironment(f"A batch's observations lack {route}, which their space has.") from None
            if shape[:1] != (self.copies,) or math.prod(shape) != self.copies * size_of(leaf):
                needed = f"where its space needs {(self.copies, *shape_of(leaf))}"
                raise UnusableEnvironment(
                    f"A batch of {self.copies} copies gave observations of shape {shape}, {needed}."
                )
        self.masks = read_masks(self.shown_mask(), self.codecs[0][1], ~self.playing) if self.masked else None
        self.observations = self._encode(self.raw, self.masks)

    def _encode(self, raw: Any, masks: Any) -> np.ndarray:
        return self.codecs[0][0].encode_batch(with_mask(raw, masks) if self.masked else raw)

    def shown_mask(self) -> Any:
        """Wherever the simulator shows one now, or None."""
        source, given = find_mask(self.raw, self.shown_info, self.first)
        if source:
            return each_array(to_numpy, given)
        return call_copies(self.first, "action_masks") if self.copies_have_masks else None

    @functools.cached_property
    def copies_have_masks(self) -> bool:
        return copies_have(self.first, "action_masks")

    def reset(self, copies: Sequence[int], seeds: Sequence[int] | None = None) -> np.ndarray:
        """With seeds, or for a copy whose episode has not ended, all are reset. The first seed is the batch's."""
        if seeds or not self.began_again[copies].all():
            # Below 2^31 with room for each copy's, because home-made simulators hand it to numpy.random.seed.
            seed = seeds[0] if seeds else int(self.random.integers(2**30))
            with self.watch:
                result = self.env.reset(seed=seed)
            if not (isinstance(result, tuple) and len(result) == 2):
                raise UnusableEnvironment("A VectorEnv's reset must return (observations, info).")
            self.random = np.random.default_rng(seed)
            self.info = by_key(result[1])
            self.playing = np.ones(self.copies, bool)
            self.lengths[:] = 0
            self._observe(result[0], self.info)
            self.convert = converter_like(pick(result[0], self.leaves[0][0]))
        self.lengths[copies] = self.began_again[copies] = 0
        return self.observations

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        if active is not None and self.masked:
            actions = np.where(active[:, None], actions, self.random_actions(self.random))
        with self.watch:
            result = self.env.step(each_array(self.convert, self.codecs[0][1].batch(actions)))
        if len(result) != 5:
            raise UnusableEnvironment(
                "A VectorEnv's step must return (observations, rewards, terminated, truncated, info)."
            )
        observations = result[0]
        acted = self.playing
        self.info = (info := by_key(result[4]))
        rewards = self._rows(result[1], "rewards", float)
        terminated = self._rows(result[2], "terminated", bool)
        if not self.declares_mode and ((terminated | (rewards != 0))[~acted].any() or "final_obs" in info):
            raise UnusableEnvironment(UNDECLARED_RESETS)
        truncated = self._rows(result[3], "truncated", bool) & ~terminated
        rewards = usable_rewards(self, np.where(acted, rewards, 0))
        ended = (terminated | truncated) & acted
        finals = None
        if self.mode == "nextstep":
            self.playing = ~ended
        elif ended.any():
            observations, info, finals = self._next_episodes(observations, info, ended, truncated)
        self._observe(observations, info)
        self.frames += int(np.count_nonzero(acted))

        if active is not None:
            acted = acted & active
            rewards = np.where(acted, rewards, 0)
        self.lengths += acted
        step = Step(self.observations, rewards, terminated & acted, truncated & acted, acted, ended & acted)
        if step.over.any():
            self.began_again |= step.over
            step.failed = step.over & (self.read(FAILURE) > 0)
            if finals is not None:
                step.observations = self.observations.copy()
                step.observations[ended] = finals
        return step

    def _next_episodes(self, observations: Any, info: Any, ended: np.ndarray, truncated: np.ndarray) -> tuple[Any, ...]:
        """What the copies see and are told now, and the encoded last observations of those that `ended`."""
        rows = np.flatnonzero(ended)
        given = info.get("final_obs") if self.mode == "samestep" else observations
        if isinstance(given, list) or getattr(given, "dtype", None) == object:  # noqa: E721
            given = (
                None
                if given[rows[0]] is None
                else each_array(lambda *own: np.stack([*map(to_numpy, own)]), *(given[row] for row in rows))
            )
        elif given is not None:
            given = each_array(lambda array: to_numpy(array)[rows], given)
        if given is None and truncated.any():
            name = "final_obs" if self.env is self.first else "terminal_observation"
            raise UnusableEnvironment(
                f"A copy ran out of time and was reset, but info has no {name!r} to bootstrap from."
            )
        finals = None if given is None else self._encode(given, np.ones((len(rows), sum(self.codecs[0][1].choices))))
        self.info = with_final(info, ended)
        if self.mode == "disabled":
            self.info = each_array(lambda array: to_numpy(array).copy(), info)
            with self.watch:
                observations, info = self.env.reset(options={"reset_mask": self.convert(ended)})
            if MASK in (info := by_key(info)) and MASK in self.info:  # it speaks only of the copies that it reset
                info = {MASK: np.where(ended[:, None], to_numpy(info[MASK]), self.info[MASK])}
        return observations, info, finals

    def shown(self, slot: int) -> tuple[Any, np.ndarray | None]:
        return each_array(operator.itemgetter(slot), self.raw), None if self.masks is None else self.masks[slot]

    def _columns(self, keys: Iterable[str]) -> dict[str, np.ndarray]:
        """Those entries of `info` that have a row for each copy."""
        own = (key for key in keys if getattr(self.info.get(key), "shape", ())[:1] == (self.copies,))
        return {key: to_numpy(self.info[key]) for key in own if key not in (MASK, "final_obs", "TimeLimit.truncated")}

    def infos(self) -> list[Any]:
        columns = self._columns(self.info)
        return [{key: array[row] for key, array in columns.items() if str(key)[0] != "_"} for row in range(self.copies)]

    def read(self, key: str) -> np.ndarray:
        # Gymnasium holds NumPy's booleans as objects, and says under _key which copies have the key.
        with contextlib.suppress(KeyError, TypeError, ValueError):
            values = self._columns([key])[key].astype(float).reshape(self.copies)
            return np.where((np.abs(values) <= LARGEST_VALUE) & self.info.get(f"_{key}", True), values, np.nan)
        return super().read(key)

    def numbers(self, copies: np.ndarray) -> dict[str, np.ndarray]:
        found = ((str(key), self.read(key)[copies]) for key in self.info if not str(key).startswith("_"))
        return dict(itertools.islice((item for item in found if not np.isnan(item[1]).all()), MAX_INFO_NUMBERS))

    def call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """A method of the batch, or else of each of its copies."""
        method = attribute(self.first, name)
        if not (callable(method) or copies_have(self.first, name)):
            raise UnusableEnvironment(f"A callback called {name!r}, but the environment has no such method.")
        with self.watch:
            (method or functools.partial(call_copies, self.first, name))(
                *copy.deepcopy(arguments), **copy.deepcopy(keywords)
            )

    def render(self) -> Any:
        frames = self.first.render()
        return frames[0] if isinstance(frames, tuple | list) or np.ndim(frames) == 4 else frames
