"""A batched simulator, which steps many copies in one call, behind one interface over its several conventions."""

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from hogwild.envs.adapters import encodable
from hogwild.envs.batch import UNWATCHED, Watch
from hogwild.envs.inner_copies import call_copies, copies_have, keep_info_exact
from hogwild.envs.masks import attribute, masked_space, read_masks, with_mask
from hogwild.envs.spaces import LARGEST_VALUE, MASK, ActionCodec, leaves, pick, shape_of, size_of
from hogwild.errors import UnusableEnvironment

UNDECLARED_RESETS = (
    "The batch declares no autoreset_mode, and does not wait for the step after an ending to reset a copy. If it "
    "resets in the step that ends it, set metadata['autoreset_mode'] = gymnasium.vector.AutoresetMode.SAME_STEP."
)


def is_batched(env: Any) -> bool:
    return hasattr(env, "num_envs") and (hasattr(env, "single_action_space") or hasattr(env, "step_wait"))


def each_array(function: Callable[[Any], Any], item: Any) -> Any:
    if isinstance(item, Mapping):
        return {key: each_array(function, value) for key, value in item.items()}
    return tuple(each_array(function, value) for value in item) if isinstance(item, tuple) else function(item)


def to_numpy(array: Any) -> np.ndarray:
    return array.detach().cpu().numpy() if hasattr(array, "detach") else np.asarray(array)


def _converter_like(array: Any) -> Callable[[np.ndarray], Any] | None:
    """A simulator takes its actions in the kind of array that it gives."""
    if hasattr(array, "detach"):
        return lambda actions: sys.modules["torch"].as_tensor(actions, device=array.device)
    return sys.modules["jax"].numpy.asarray if type(array).__module__.startswith("jax") else None


def _by_key(infos: list[dict[str, Any]]) -> dict[str, Any]:
    """Undoes Gymnasium's `DictInfoToList`. A copy that lacks a number has NaN."""
    columns: dict[str, Any] = {}
    for key, example in {key: value for info in infos for key, value in info.items()}.items():
        if key == "final_obs":
            columns[key] = [info.get(key) for info in infos]
        elif isinstance(example, Mapping):
            columns[key] = _by_key([info.get(key, {}) for info in infos])
        elif np.asarray(example).dtype.kind in "biuf":
            columns[key] = np.array([info.get(key, np.full(np.shape(example), np.nan)) for info in infos], float)
    return columns


def _with_final(info: dict[str, Any], ended: np.ndarray) -> dict[str, Any]:
    """The copies that `ended` tell of their last step under `final_info`, and the others in `info` itself."""
    merged = dict(info)
    for key, final in info.get("final_info", {}).items():
        both = getattr(info.get(key), "shape", None) == getattr(final, "shape", ()) == ended.shape
        merged[key] = np.where(ended, to_numpy(final), to_numpy(info[key])) if both else final
    return merged


class BatchStep(NamedTuple):
    observations: Any
    """What the next actions are chosen from."""
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    acted: np.ndarray
    """False for a copy that spent this step on its reset. It then has no reward and no ending."""
    finals: Any = None
    """If `observations` already shows the next episodes, the last observations of only those that ended."""


class Simulator:
    """Observations are NumPy arrays with a row for each copy, in their space's nesting. They last for one step."""

    def __init__(self, env: Any, masked: bool = False, watch: Watch = UNWATCHED) -> None:
        self.env, self.size, self.watch, self.masked = env, int(env.num_envs), watch, masked
        self.is_sb3 = not hasattr(env, "single_action_space")
        prefix = "" if self.is_sb3 else "single_"
        self.raw_space, self.action_space = (
            getattr(env, f"{prefix}observation_space"),
            getattr(env, f"{prefix}action_space"),
        )
        self.actions, seen = ActionCodec(self.action_space), encodable(self.raw_space)
        self.leaves = list(leaves(seen, "observation space"))
        self.observation_space = masked_space(seen, self.actions) if masked else seen
        declared = (getattr(env, "metadata", None) or {}).get("autoreset_mode")
        self.declares_mode, mode = bool(declared or self.is_sb3), declared or "NextStep"
        self.mode = "samestep" if self.is_sb3 else str(getattr(mode, "value", mode)).lower().replace("_", "")
        if self.mode not in ("nextstep", "samestep", "disabled"):
            raise UnusableEnvironment(f"metadata['autoreset_mode'] must be one of Gymnasium's three, not {mode!r}.")
        self.resetting, self.bad_rewards = np.zeros(self.size, bool), 0
        self.info: Any = {}
        """That of the last step, before any reset."""
        self.masks: np.ndarray | None = None
        keep_info_exact(env)

    def _rows(self, values: Any, role: str, dtype: type) -> np.ndarray:
        if (array := to_numpy(values)).shape not in ((self.size,), (self.size, 1)):
            raise UnusableEnvironment(f"A batch of {self.size} copies gave {role} of shape {array.shape}.")
        return array.reshape(-1).astype(dtype)

    def _observe(self, observations: Any, info: Any, over: np.ndarray) -> Any:
        """A copy whose episode is `over` chooses nothing, so its mask may be empty."""
        self.raw, self.shown_info = each_array(to_numpy, observations), info
        for route, leaf in self.leaves:
            try:
                shape = np.shape(pick(self.raw, route))
            except (LookupError, TypeError):
                raise UnusableEnvironment(f"A batch's observations lack {route}, which their space has.") from None
            if shape[:1] != (self.size,) or math.prod(shape) != self.size * size_of(leaf):
                raise UnusableEnvironment(
                    f"A batch of {self.size} copies gave observations of shape {shape}, "
                    f"where its space needs {(self.size, *shape_of(leaf))}."
                )
        if not self.masked:
            return self.raw
        self.masks = read_masks(self.shown_mask(), self.actions, over)
        return with_mask(self.raw, self.masks)

    def shown_mask(self) -> Any:
        """Wherever the simulator shows one now, or None."""
        for holder in (self.raw, self.shown_info):
            if isinstance(holder, Mapping) and MASK in holder:
                return each_array(to_numpy, holder[MASK])
        if self.is_sb3 and MASK in self.shown_info[0]:
            return [info[MASK] for info in self.shown_info]
        if callable(method := attribute(self.env, "action_masks")):
            return each_array(to_numpy, method())
        return self.call("action_masks") if self.copies_have_masks else None

    @functools.cached_property
    def copies_have_masks(self) -> bool:
        return copies_have(self.env, "action_masks")

    @property
    def reset_infos(self) -> list[dict[str, Any]]:
        """Stable-Baselines3's wrappers have a list of their own, which stays empty."""
        return getattr(self.env, "unwrapped", self.env).reset_infos

    def reset(self, seed: int | None) -> Any:
        with self.watch:
            if self.is_sb3 and seed is not None:
                self.env.seed(seed)
            result = (self.env.reset(), self.reset_infos) if self.is_sb3 else self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise UnusableEnvironment("A VectorEnv's reset must return (observations, info).")
        self.info = _by_key(result[1]) if isinstance(result[1], list) and not self.is_sb3 else result[1]
        self.resetting = np.zeros(self.size, bool)
        observations = self._observe(result[0], self.info, self.resetting)
        self.convert = _converter_like(pick(result[0], self.leaves[0][0]))
        return observations

    def step(self, actions: Any) -> BatchStep:
        """`actions` have a row for each copy, in the space's nesting."""
        with self.watch:
            result = self.env.step(each_array(self.convert, actions) if self.convert else actions)
        if not self.is_sb3 and isinstance(result[-1], list):
            result = *result[:-1], _by_key(result[-1])
        if len(result) != 5 - self.is_sb3:
            raise UnusableEnvironment(
                "A VectorEnv's step must return (observations, rewards, terminated, truncated, info)."
            )
        observations, rewards, info, acted = (
            result[0],
            self._rows(result[1], "rewards", float),
            result[-1] or {},
            ~self.resetting,
        )
        terminated = self._rows(result[2], "terminated", bool)
        if not self.declares_mode and ((terminated | (rewards != 0))[self.resetting].any() or "final_obs" in info):
            raise UnusableEnvironment(UNDECLARED_RESETS)
        terminated &= acted
        if self.is_sb3:
            truncated = terminated.copy()
            truncated[terminated] = [info[row].get("TimeLimit.truncated", False) for row in np.flatnonzero(terminated)]
            terminated &= ~truncated
        else:
            truncated = self._rows(result[3], "truncated", bool) & acted & ~terminated
        rewards[self.resetting], ended, finals, self.info = 0, terminated | truncated, None, info
        if not np.abs(rewards).max() <= LARGEST_VALUE:
            bad = ~(np.abs(rewards) <= LARGEST_VALUE)
            rewards[bad], self.bad_rewards = -np.inf, self.bad_rewards + int(bad.sum())
        if self.mode == "nextstep":
            self.resetting = ended
        elif ended.any():
            observations, info, finals = self._next_episodes(observations, info, ended, truncated)
        return BatchStep(
            self._observe(observations, info, self.resetting), rewards, terminated, truncated, acted, finals
        )

    def _next_episodes(self, observations: Any, info: Any, ended: np.ndarray, truncated: np.ndarray) -> tuple[Any, ...]:
        """What the copies see and are told now, and the last observations of those that `ended`."""
        rows = np.flatnonzero(ended)
        if self.is_sb3:
            given = [info[row].get("terminal_observation") for row in rows]
            info = (
                [self.reset_infos[row] or own if ended[row] else own for row, own in enumerate(info)]
                if self.masked
                else info
            )
        elif self.mode == "samestep":
            given, self.info = info.get("final_obs"), _with_final(info, ended)
            one_by_one = isinstance(given, list) or getattr(given, "dtype", None) == object  # noqa: E721
            given = [given[row] for row in rows] if one_by_one else given
        else:
            given = observations
        if given is None or (isinstance(given, list) and given[0] is None):
            if truncated.any():
                name = "terminal_observation" if self.is_sb3 else "final_obs"
                raise UnusableEnvironment(
                    f"A copy ran out of time and was reset, but info has no {name!r} to bootstrap from."
                )
            given = observations
        finals = _stack(given) if isinstance(given, list) else each_array(lambda array: to_numpy(array)[rows], given)
        if self.mode == "disabled":
            self.info = each_array(lambda array: to_numpy(array).copy(), info)
            with self.watch:
                observations, fresh = self.env.reset(
                    options={"reset_mask": self.convert(ended) if self.convert else ended}
                )
            fresh = _by_key(fresh) if isinstance(fresh, list) else fresh
            if MASK in info and MASK in fresh:  # a partial reset speaks only of the copies that it reset
                fresh = {MASK: np.where(ended[:, None], to_numpy(fresh[MASK]), self.info[MASK])}
            info = fresh
        masks = np.ones((len(rows), sum(self.actions.choices)), bool)
        return observations, info, with_mask(finals, masks) if self.masked else finals

    def numbers(self, rows: np.ndarray, only: str | None = None) -> dict[str, np.ndarray]:
        """The numbers in these copies' latest `info`, or `only` one of them, with NaN where a copy has none."""
        if not isinstance(self.info, Mapping):
            keys = dict.fromkeys(key for row in rows for key, value in self.info[row].items() if np.isscalar(value))
            columns = {key: np.array([self.info[row].get(key, np.nan) for row in rows]) for key in keys}
        else:
            arrays = {key: to_numpy(value) for key, value in self.info.items() if hasattr(value, "shape")}
            columns = {
                key: array[rows] for key, array in arrays.items() if array.shape in ((self.size,), (self.size, 1))
            }
        found = {}
        for key, column in columns.items():
            if only and key != only:
                continue
            if column.dtype == object:  # as Gymnasium holds NumPy's booleans
                with contextlib.suppress(TypeError, ValueError):
                    column = column.astype(float)
            if (
                column.dtype.kind in "biuf"
                and key not in (MASK, "TimeLimit.truncated")
                and not str(key).startswith("_")
            ):
                known = (np.abs(column.ravel().astype(float)) <= LARGEST_VALUE) & columns.get(f"_{key}", True)
                found[str(key)] = np.where(known, column.ravel(), np.nan)
        return found

    def call(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        """A method of the batch, or else of each of its copies."""
        with self.watch:
            if callable(method := attribute(self.env, name)):
                return method(*arguments, **keywords)
            try:
                return call_copies(self.env, name, *arguments, **keywords)
            except (AttributeError, NotImplementedError):
                raise UnusableEnvironment(
                    f"A callback called {name!r}, but the environment has no such method."
                ) from None


def _stack(items: list[Any]) -> Any:
    if isinstance(items[0], Mapping):
        return {key: _stack([item[key] for item in items]) for key in items[0]}
    if isinstance(items[0], tuple):
        return tuple(_stack(list(parts)) for parts in zip(*items, strict=True))
    return np.stack([to_numpy(item) for item in items])
