"""Lays presets, a run's own choices and the user's settings over each other."""

from hogwild.config import loading, worker_scaling
from hogwild.config.algorithms import users_of
from hogwild.config.preset_matching import packaged
from hogwild.config.schema import KEYS, Config, Layer
from hogwild.runtime.adapting import Adaptation


def presets_for(decided: Config, pixels: bool, adaptation: Adaptation) -> Layer:
    fitting = packaged(decided.algo, decided.env_id, pixels, decided.network.model, adaptation.traits)
    return fitting | adaptation.layer


def sized_for_machine(presets: Layer, decided: Layer, room: int) -> Layer:
    """The presets, changed to suit the number of workers. `decided` is what the user or a loaded model has set."""
    both = loading.build(presets, decided)
    workers = both.collector.workers or worker_scaling.default_workers(both, room)
    scaled = worker_scaling.for_workers(loading.build(presets), workers, decided)
    scaled |= worker_scaling.keep_batch(both, workers, both.collector.total_envs, decided)
    return loading.combine(presets, scaled, decided, {"collector.workers": workers})


def ignored_settings(config: Config, layer: Layer) -> list[str]:
    """A warning for each given setting that this algorithm has no use for. A saved config gives all their defaults."""
    usual = packaged(config.algo, config.env_id, False)
    return [
        f"{config.algo} ignores {key}, which is for {', '.join(users)}."
        for key in layer
        if config.algo not in (users := users_of(key))
        and config.get(key) not in (KEYS[key].default, usual.get(key, KEYS[key].default))
    ]
