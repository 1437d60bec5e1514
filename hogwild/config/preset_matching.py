"""Finds the packaged presets that fit a run. Each says what it fits under `match:`."""

import fnmatch
import functools
from pathlib import Path
from typing import Any

from hogwild.config.loading import PRESETS, combine, read_file
from hogwild.config.schema import Layer
from hogwild.config.yaml_text import read_mapping


def _fits(match: dict[str, Any], shown: dict[str, Any]) -> bool:
    """`env` has ids or globs, with spaces between them. What is left out fits anything."""
    listed = any(fnmatch.fnmatchcase(shown["env"], pattern) for pattern in match.get("env", "*").split())
    return listed and all(match[key] in shown[key] for key in match.keys() - {"env"})


def _specificity(match: dict[str, Any]) -> list[bool]:
    return ["*" not in match.get("env", "*"), *(key in match for key in ("env", "images", "trait", "model"))]


@functools.cache
def _matches() -> list[tuple[dict[str, Any], Path]]:
    found = ((read_mapping(path, "preset").get("match"), path) for path in sorted(PRESETS.glob("*.yaml")))
    return sorted(((match, path) for match, path in found if match), key=lambda item: _specificity(item[0]))


@functools.cache
def packaged(algo: str, env_id: str, pixels: bool, model: str | None = None, traits: tuple[str, ...] = ()) -> Layer:
    """Every preset that fits, with the more specific laid over the more general. `adapting.py` finds the traits."""
    shown = {"algo": [algo], "env": env_id, "images": [pixels], "model": [model], "trait": traits}
    return combine(*(read_file(path) for match, path in _matches() if _fits(match, shown)))
