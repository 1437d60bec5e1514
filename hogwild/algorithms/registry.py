"""The algorithms, by the store that their entries in `config.algorithms` name."""

from hogwild.algorithms.base import Algorithm
from hogwild.algorithms.off_policy import Replay
from hogwild.algorithms.on_policy import Hogwild, Synchronous
from hogwild.config.schema import Config

ALGORITHMS: dict[str, type[Algorithm]] = {"hogwild": Hogwild, "synchronous": Synchronous, "replay": Replay}


def algorithm_of(config: Config) -> type[Algorithm]:
    return ALGORITHMS[config.algorithm.store]
