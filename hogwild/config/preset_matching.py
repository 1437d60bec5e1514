"""Finds the packaged presets that fit a run. Each says what it fits under `match:`."""

import fnmatch
import functools
from dataclasses import dataclass
from pathlib import Path

from hogwild.config.loading import PRESETS, combine, read_file
from hogwild.config.schema import Layer
from hogwild.config.yaml_text import read_mapping


@dataclass(frozen=True)
class Match:
    """What is left out fits anything."""

    algo: str | None = None
    env: str = "*"
    """Ids or globs, with spaces between them."""
    images: bool = False
    model: str | None = None
    trait: str | None = None
    """What the task must show; see runtime/planning/adapting.py."""

    def fits(self, algo: str, env_id: str, pixels: bool, model: str | None, traits: tuple[str, ...]) -> bool:
        listed = any(fnmatch.fnmatchcase(env_id, pattern) for pattern in self.env.split())
        named = self.algo in (None, algo) and self.model in (None, model) and listed
        return named and (pixels or not self.images) and self.trait in (None, *traits)

    @property
    def specificity(self) -> tuple[int, ...]:
        return "*" not in self.env, self.env != "*", self.images, self.trait is not None, self.model is not None


@functools.cache
def _matches() -> list[tuple[Match, Path]]:
    trees = {path: read_mapping(path, "preset") for path in sorted(PRESETS.glob("*.yaml"))}
    found = [(Match(**tree["match"]), path) for path, tree in trees.items() if "match" in tree]
    return sorted(found, key=lambda item: item[0].specificity)


@functools.cache
def packaged(algo: str, env_id: str, pixels: bool, model: str | None = None, traits: tuple[str, ...] = ()) -> Layer:
    """Every preset that fits, with the more specific laid over the more general."""
    fitting = (path for match, path in _matches() if match.fits(algo, env_id, pixels, model, traits))
    return combine(*map(read_file, fitting))
