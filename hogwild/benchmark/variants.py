"""A variant: a name, and the settings in which it differs from the others."""

import shlex
from collections.abc import Mapping
from typing import Any

from hogwild.config import loading
from hogwild.config.schema import Config, Layer
from hogwild.envs.checks.code_contents import contents
from hogwild.envs.task_id import digest
from hogwild.envs.user_code import Code
from hogwild.errors import UsageError

Variants = Mapping[str, Mapping[str, Any]]
FIXED = "env.id", "seed", "run_dir"


def read_variants(variants: Variants) -> dict[str, Layer]:
    layers = {name: loading.expanded(loading.read_tree(settings)) for name, settings in variants.items()}
    for name, layer in layers.items():
        for key in layer.keys() & FIXED:
            raise UsageError(f"The variant {shlex.quote(name)} sets {key}, which must be the same for all.")
    return layers


def definition(layer: Layer, config: Config) -> dict[str, Any]:
    """What must stay as it is for a variant's runs to count: its settings, and the user's code that it runs."""
    named = config.learner, *config.extensions
    return {"settings": layer, "code": digest([contents(Code.of(name, "variant").id) for name in named if name])}
