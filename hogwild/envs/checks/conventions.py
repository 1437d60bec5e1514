"""Refuses wrappers and batches whose conventions would make a model differ from what was trained and scored."""

import time
from typing import Any, NamedTuple

import numpy as np

from hogwild.envs.backends.vector import VectorBatch
from hogwild.envs.checks.probes import LONG_PLAY_SECONDS, LONG_PLAY_STEPS
from hogwild.envs.inner_copies import call_copies, copies_have
from hogwild.envs.simulator import UNDECLARED_RESETS, is_batched
from hogwild.envs.spaces import pick
from hogwild.errors import UsageError

# Of the copies, and of the resets.
COMPARED = 64
# How much nearer to the first observations those at an ending must be than the next ones, to be taken for first ones.
NEARER = 10
# Where Gymnasium's and Stable-Baselines3's wrappers keep their running statistics.
STATISTICS = {"obs_rms": "observations", "return_rms": "rewards", "ret_rms": "rewards"}

# And where wrappers, theirs and ours, keep what they wrap.
INNER = ("env", "venv", "current")


def _updates(layer: Any, kind: str) -> bool:
    """Statistics that are frozen or unused are a fixed part of the environment."""
    used = vars(layer).get("norm_obs" if kind == "observations" else "norm_reward", True)
    return bool(used and vars(layer).get("training", True) and getattr(layer, "update_running_mean", True))


def _copies_update(batch: Any) -> bool:
    has_switch = copies_have(batch, "update_running_mean")
    return not has_switch or any(call_copies(batch, "get_wrapper_attr", "update_running_mean"))


def refuse_running_statistics(env: Any) -> None:
    found, layer = [], env
    while own := getattr(layer, "__dict__", None):
        for name, kind in STATISTICS.items():
            if name in own and _updates(layer, kind):
                found.append((type(layer).__name__, kind))
            elif is_batched(layer) and copies_have(layer, name) and _copies_update(layer):
                found.append(("A wrapper of each copy", kind))
        layer = next((own[name] for name in INNER if own.get(name, layer) is not layer), None)
    for name, kind in found:
        raise UsageError(
            f"{name} normalises {kind} by running statistics, which would be in neither the model nor its scores. "
            "Remove that wrapper: hogwild normalises by itself, and saves its statistics in the model."
        )


class _Play(NamedTuple):
    seen: list[np.ndarray]
    rewards: list[np.ndarray]
    ended: list[np.ndarray]


def _play(envs: VectorBatch, steps: int, other_actions_on_resets: bool = False) -> _Play:
    simulator = envs.simulator

    def flat() -> np.ndarray:
        parts = [np.reshape(pick(simulator.raw, route), (simulator.size, -1)) for route, _ in simulator.leaves]
        return np.hstack(parts, dtype=np.float32)[:COMPARED]

    envs.reset([0], [0])
    play, draws, deadline = _Play([flat()], [], []), np.random.default_rng(0), time.monotonic() + LONG_PLAY_SECONDS
    while len(play.ended) < steps and time.monotonic() < deadline:
        actions, others = (envs.random_actions(draws) for _ in range(2))
        step = envs.step(np.where(simulator.resetting[:, None] & other_actions_on_resets, others, actions))
        play.seen.append(flat())
        play.rewards.append(step.rewards)
        play.ended.append(simulator.resetting[:COMPARED].copy())
    return play


def _alike(first: _Play, second: _Play) -> bool:
    pairs = (*zip(first.seen, second.seen, strict=False), *zip(first.rewards, second.rewards, strict=False))
    return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)


def check_undeclared_resets(envs: VectorBatch) -> None:
    """Its steps after an ending are taken to be resets, so they must ignore their actions and begin the episodes."""
    play = _play(envs, LONG_PLAY_STEPS)
    if not (ended := np.array(play.ended[:-1])).any():
        return
    steps, seen = len(play.ended), np.array(play.seen)
    heeds_action = _alike(play, _play(envs, steps)) and not _alike(play, _play(envs, steps, True))

    def distance(observations: np.ndarray) -> float:
        return float(np.mean([np.abs(seen[0] - row).sum(1).min() for row in observations[:COMPARED]]))

    if heeds_action or NEARER * distance(seen[1:-1][ended]) < distance(seen[2:][ended]):
        raise UsageError(UNDECLARED_RESETS)
