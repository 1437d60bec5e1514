"""The one path by which stored settings and models of an older format become current.

Model files, run folders and configs share one version number. Any new key raises it.
"""

import math
import re
from typing import Any

from hogwild.config.schema import Layer
from hogwild.errors import UsageError

VERSION = 5
OLD_VARIANCE_FLOOR = 1e-24
# What versions 1, 2 and 3 did, and those before each, where they had no key to say so.
EARLIER_BEHAVIOUR: list[Layer] = [
    {"training.adapt": False, "env.action_mask": "off"},
    {"env.scale_images": False},
    {"env.clip_obs": True},
]


class NewerVersion(UsageError):
    """The file is sound, but this release cannot read it."""


def _spent(data: dict[str, Any], frames: int | None) -> tuple[float, float]:
    """The shares of these frames, and of the budget in seconds."""
    counters = data["counters"]
    seconds = data["settings"]["training"].get("max_seconds")
    return counters["steps"] / (frames or math.inf), counters["seconds"] / (seconds or math.inf)


def _add_progress(data: dict[str, Any]) -> dict[str, Any]:
    """Version 1 worked its progress out afresh, and took a rate that did not fall for the schedule's end."""
    agent = data["settings"]["agent"]
    by_frames, by_seconds = _spent(
        data, agent.get("lr_decay_frames") or data["settings"]["collector"].get("total_frames")
    )
    at_floor = agent.get("lr_min") is not None and agent["lr_min"] >= agent["lr"]
    return data | {"progress": 1.0 if at_floor else by_frames or by_seconds}


def _add_facts(data: dict[str, Any]) -> dict[str, Any]:
    """Version 2 had them among the settings, under keys that `renamed` knows."""
    return data | {"facts": {}, "limit_weights": {}}


def _add_trials(data: dict[str, Any]) -> dict[str, Any]:
    """Version 3 kept only the limits' weights."""
    trials = {"limits": {"weights": data["limit_weights"], "frames": data["counters"]["steps"]}}
    spent = max(_spent(data, data["settings"]["collector"].get("total_frames")))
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
    if evaluation:
        for name, limit in evaluation.get("limits", {}).items():
            share = limit["kept"] / limit["episodes"]
            excess = max(limit["excess_sum"] / limit["episodes"], 0) / limit["scale"]
            missing = limit["share"] and limit["share"] - share
            limit["shortfall"] = excess if missing is None else (missing + excess) * (missing > 0)
            limit |= {
                "needed_share": limit["share"],
                "share": share,
                "least_share": 0.0,
                "kept": not limit["shortfall"],
            }
            bound = float(re.split("[<>]=?", name)[1])
            sign = 1 if "<" in name else -1
            limit |= {"bound": bound, "worst": bound + sign * limit["worst_excess"], "confirmed": evaluation["solved"]}
            limit["mean"] = bound + sign * limit["excess_sum"] / limit["episodes"]
    counters = dict(data["counters"])
    counters["attempts"] = counters.pop("limit_attempts", 0)
    return data | {"extensions": data["trials"], "counters": counters}


def check_version(version: Any, name: object) -> None:
    if type(version) is not int or version < 1:
        raise UsageError(f"The format version of {name} is {version!r:.50}, which never existed.")
    if version > VERSION:
        raise NewerVersion(
            f"{name} has the newer format version {version}; this reads up to {VERSION}. Upgrade hogwild."
        )


def migrate_settings(layer: Layer, version: int) -> Layer:
    """For the complete settings that a run saved. A config that someone wrote means what it says."""
    for first, behaviour in enumerate(EARLIER_BEHAVIOUR, 1):
        layer = behaviour | layer if version <= first else layer
    if version == 1 and layer.get("collector.num_envs") == 1:
        layer = {"eval.num_envs": 1} | layer
    return _drop_guesses(layer) if version < 5 else layer


def migrate_model(data: dict[str, Any]) -> dict[str, Any]:
    """For the rest of a model file."""
    for step in (_add_progress, _add_facts, _add_trials, _add_extensions)[data["version"] - 1 :]:
        data = step(data)
    return data
