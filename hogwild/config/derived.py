"""A run's saved settings hold what the user gave, and what the run derived from that and from its task.

When such a file starts another run, the derived settings hold only as long as nothing that they rest on has changed.
"""

import zlib

from hogwild.config import loading
from hogwild.config.schema import KEYS, Config, Layer, default_of

GIVEN = "facts.given"
DERIVED = "facts.derived"
CHECKSUM = "facts.checksum"
THRESHOLD = "eval.solved_reward"
# Nothing is derived from the keys that begin so, and runs that differ only in them are one experiment.
INCIDENTAL_KEYS = ("seed", "run_dir", "output", "wandb")


def _checksum(config: Config) -> int:
    """Of the settings that anything is derived from. Defaults are left out, so that a new key changes nothing."""
    causes = (key for key in sorted(KEYS) if not key.startswith(INCIDENTAL_KEYS))
    return zlib.crc32(repr([(key, config.get(key)) for key in causes if config.get(key) != default_of(key)]).encode())


def note_derived(config: Config) -> None:
    """Records which of a run's final settings are its own."""
    own = (key for key in KEYS if key not in config.facts.given and config.get(key) != default_of(key))
    config.facts.derived = {key: config.get(key) for key in own}
    config.facts.checksum = _checksum(config)


def given_keys(layer: Layer) -> list[str]:
    """In a saved config, those are the keys that the user gave then, and those that they have changed since."""
    if GIVEN not in layer:
        return sorted(layer.keys() & KEYS.keys())
    config = loading.build(layer)
    facts = config.facts
    return sorted(
        key
        for key in layer.keys() & KEYS.keys()
        if key in facts.given or config.get(key) != facts.derived.get(key, default_of(key))
    )


def to_derive_again(layer: Layer) -> Layer:
    """The settings of a new run. The threshold is always read anew, since the environment's code may have changed."""
    if GIVEN not in layer:
        return layer
    given = given_keys(layer)
    unchanged = layer.get(CHECKSUM) == _checksum(loading.build(layer))
    # Older formats did not record all that they derived. Any other value of theirs counts as given.
    kept = layer.keys() - {THRESHOLD} if unchanged else set() if layer.get(CHECKSUM) else layer.keys() - layer[DERIVED]
    return {key: value for key, value in layer.items() if key in given or key in kept} | {GIVEN: given}
