"""The one path by which stored settings and models of an older format become current.

Model files, run folders and configs share one version number. Any new key raises it.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from hogwild.config.schema import TESTABLE, Layer
from hogwild.errors import UsageError

VERSION = 4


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
    on_trial = [key for key in layer.get("training.on_trial", []) if key in TESTABLE]
    return {"env.clip_obs": True} | layer | {"training.on_trial": on_trial}


def _add_trials(data: dict[str, Any]) -> dict[str, Any]:
    """Version 3 kept only the limits' weights."""
    saved, counters = data["settings"], data["counters"]
    trials: dict[str, Any] = {"limits": {"weights": data["limit_weights"], "frames": counters["steps"]}}
    budgets = saved["collector"].get("total_frames") or math.inf, saved["training"].get("max_seconds") or math.inf
    spent = max(counters["steps"] / budgets[0], counters["seconds"] / budgets[1])
    return data | {"trials": trials, "spent": spent, "outliers": {}, "reward_sizes": []}


MIGRATIONS = {
    1: Migration(_keep_version_1_behaviour, _add_progress),
    # Its facts were among the settings, under keys that `renamed` knows.
    2: Migration(_keep_version_2_behaviour, lambda data: data | {"facts": {}, "limit_weights": {}}),
    3: Migration(_keep_version_3_behaviour, _add_trials),
}


def _steps_from(version: Any, name: object) -> list[Migration]:
    if type(version) is not int or version < 1:
        raise UsageError(f"The format version of {name} is {version!r:.50}, which never existed.")
    if version > VERSION:
        raise NewerVersion(
            f"{name} has the newer format version {version}; this reads up to {VERSION}. Upgrade hogwild."
        )
    return [MIGRATIONS[number] for number in range(version, VERSION)]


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
