"""A file for each algorithm: its batches and its loss. `config/algorithms.py` is the table of them."""

import importlib

from hogwild.config.schema import Config
from hogwild.learning.learner import Learner


def learner_class(config: Config) -> type[Learner]:
    name = config.algorithm.learner
    return getattr(importlib.import_module(f"{__name__}.{name}"), name.upper())
