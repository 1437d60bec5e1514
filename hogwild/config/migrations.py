"""The one path by which stored settings and models of an older format become current.

Model files, run folders and configs share one version number. Any new key raises it.
"""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from hogwild.config.schema import Layer
from hogwild.errors import UsageError

VERSION = 5
OLD_VARIANCE_FLOOR = 1e-24


class NewerVersion(UsageError):
    """The file is sound, but this release cannot read it."""


class Migration(NamedTuple):
    """From one version to the next."""

    settings: Callable[[Layer], Layer]
    """For the complete settings that a run saved. A config that someone wrote means what it says."""
    model: Callable[[dict[str, Any]], dict[str, Any]]
    """For the rest of a model file."""


def _keep_version_1_behaviour(layer: Layer) -> Layer:
    one_copy = {"eval.num_envs": 1} if layer.get("collector.num_envs") == 1 else {}
    return {"training.adapt": False, "env.action_mask": "off"} | one_copy | layer


def _add_progress(data: dict[str, Any]) -> dict[str, Any]:
    """Version 1 worked its progress out afresh, and took a rate that did not fall for the schedule's end."""
    saved, counters = data["settings"], data["counters"]
    agent = saved["agent"]
    frames = agent.get("lr_decay_frames") or saved["collector"].get("total_frames")
    spent = (
        counters["steps"] / frames
        if frames
        else counters["seconds"] / (saved["training"].get("max_seconds") or math.inf)
    )
    at_floor = agent.get("lr_min") is not None and agent["lr_min"] >= agent["lr"]
    return data | {"progress": 1.0 if at_floor else min(spent, 1.0)}


def _keep_version_2_behaviour(layer: Layer) -> Layer:
    return {"env.scale_images": False} | layer


def _keep_version_3_behaviour(layer: Layer) -> Layer:
    return {"env.clip_obs": True} | layer


def _add_trials(data: dict[str, Any]) -> dict[str, Any]:
    """Version 3 kept only the limits' weights."""
    saved, counters = data["settings"], data["counters"]
    trials: dict[str, Any] = {"limits": {"weights": data["limit_weights"], "frames": counters["steps"]}}
    budgets = saved["collector"].get("total_frames") or math.inf, saved["training"].get("max_seconds") or math.inf
    spent = max(counters["steps"] / budgets[0], counters["seconds"] / budgets[1])
    return data | {"trials": trials, "spent": spent, "outliers": {}, "reward_sizes": []}


def _drop_guesses(layer: Layer) -> Layer:
    """Version 4 guessed which endings were failures and which rewards needed a bonus, unless it was told."""
    on_trial = layer.get("training.on_trial", [])
    guessed = {key: 0.0 for key in ("shaping.novelty", "shaping.termination_cost") if key in on_trial}
    layer = layer | guessed
    layer["facts.baseline"] = layer.get("eval.baseline") or layer.get("imitation.teacher")
    if "env.detect_failures" not in layer.get("facts.given", []):
        layer["env.detect_failures"] = False
    if layer.get("env.variance_floor") == OLD_VARIANCE_FLOOR:
        layer["env.variance_floor"] = 0.0
    layer["facts.given"] = given = layer.get("facts.given", [])
    derived = ["imitation.gamma", *["eval.solved_reward"] * bool(given)]
    layer["facts.derived"] = {key: layer[key] for key in derived if key in layer and key not in given}
    return layer


def _add_extensions(data: dict[str, Any]) -> dict[str, Any]:
    """Version 4 had trials, kept sums for each limit, and ignored an input with less than a fixed variance."""
    if data["settings"]["env"].get("variance_floor", OLD_VARIANCE_FLOOR) == OLD_VARIANCE_FLOOR:
        for policy in data["policies"].values():
            variance = policy["observations"]["var"]
            variance[(variance > 0) & (variance <= OLD_VARIANCE_FLOOR)] = 0
    evaluation = data["evaluation"]
    for name, limit in evaluation.get("limits", {}).items() if evaluation else ():
        share, excess = (
            limit["kept"] / limit["episodes"],
            max(limit["excess_sum"] / limit["episodes"], 0) / limit["scale"],
        )
        missing = limit["share"] and limit["share"] - share
        limit["shortfall"] = excess if missing is None else (missing + excess) * (missing > 0)
        limit |= {"needed_share": limit["share"], "share": share, "least_share": 0.0, "kept": not limit["shortfall"]}
        bound, sign = float(re.split("[<>]=?", name)[1]), 1 if "<" in name else -1
        limit |= {"bound": bound, "worst": bound + sign * limit["worst_excess"], "confirmed": evaluation["solved"]}
        limit["mean"] = bound + sign * limit["excess_sum"] / limit["episodes"]
    counters = dict(data["counters"])
    counters["attempts"] = counters.pop("limit_attempts", 0)
    return data | {"extensions": data["trials"], "counters": counters}


MIGRATIONS = [
    Migration(_keep_version_1_behaviour, _add_progress),
    # Its facts were among the settings, under keys that `renamed` knows.
    Migration(_keep_version_2_behaviour, lambda data: data | {"facts": {}, "limit_weights": {}}),
    Migration(_keep_version_3_behaviour, _add_trials),
    Migration(_drop_guesses, _add_extensions),
]
"""The first is from version 1."""


def _steps_from(version: Any, name: object) -> list[Migration]:
    if type(version) is not int or version < 1:
        raise UsageError(f"The format version of {name} is {version!r:.50}, which never existed.")
    if version > VERSION:
        raise NewerVersion(
            f"{name} has the newer format version {version}; this reads up to {VERSION}. Upgrade hogwild."
        )
    return MIGRATIONS[version - 1 :]


def check_version(version: Any, name: object) -> None:
    _steps_from(version, name)


def migrate_settings(layer: Layer, version: Any, name: object) -> Layer:
    for step in _steps_from(version, name):
        layer = step.settings(layer)
    return layer


def migrate_model(data: dict[str, Any], name: object) -> dict[str, Any]:
    for step in _steps_from(data.get("version"), name):
        data = step.model(data)
    return data
