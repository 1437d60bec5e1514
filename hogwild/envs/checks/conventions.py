"""Refuses wrappers and batches whose conventions would make a model differ from what was trained and scored."""

import itertools
from typing import Any

import numpy as np

from hogwild.envs.backends.vector import UNDECLARED_RESETS
from hogwild.envs.batch import BatchEnv
from hogwild.envs.batch_kinds import call_copies, copies_have, is_batched
from hogwild.envs.checks.probes import LONG_PLAY_SECONDS, LONG_PLAY_STEPS, random_play, trace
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
    found = []
    layer = env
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


def check_undeclared_resets(envs: BatchEnv) -> None:
    """Its steps after an ending are taken to be resets, so they must ignore their actions and begin the episodes."""
    seen = []
    ended = []
    plain = []
    for played in itertools.islice(random_play(envs, 0, LONG_PLAY_SECONDS), LONG_PLAY_STEPS):
        seen.append(played.before[:COMPARED].astype(np.float32))
        ended.append(played.step.over[:COMPARED])
        plain += trace([played], 1)
    endings = np.array(ended[:-2])
    if not endings.any():
        return

    def other_on_resets(actions: np.ndarray) -> np.ndarray:
        return np.where(envs.playing[:, None], actions, envs.random_actions(np.random.default_rng(envs.frames)))

    def distance(observations: list[np.ndarray]) -> float:
        return float(
            np.mean([np.abs(seen[0] - row).sum(1).min() for row in np.array(observations)[endings][:COMPARED]])
        )

    again, changed = (trace(random_play(envs, change=change), len(plain)) for change in (np.asarray, other_on_resets))
    if plain == again != changed or NEARER * distance(seen[1:-1]) < distance(seen[2:]):
        raise UsageError(UNDECLARED_RESETS)
