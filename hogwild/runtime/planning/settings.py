"""Lays presets, a run's own choices and the user's settings over each other."""

from collections.abc import Collection

from hogwild.config import loading
from hogwild.config.algorithms import REGISTRY, users_of
from hogwild.config.derived import DERIVED, GIVEN
from hogwild.config.prerequisites import PREREQUISITES
from hogwild.config.preset_matching import packaged
from hogwild.config.renamed import RETIRED
from hogwild.config.schema import Config, Layer, default_of
from hogwild.errors import UsageError
from hogwild.runtime.planning.planning import Choices
from hogwild.runtime.planning.workers import default_workers, keep_batch


def presets_for(decided: Config, pixels: bool, found: Choices) -> Layer:
    fitting = packaged(decided.algo, decided.env_id, pixels, decided.network.model, found.traits)
    return fitting | found.layer


def sized_for_machine(presets: Layer, decided: Layer, room: int) -> Layer:
    """The presets, changed to suit the number of workers. `decided` is what the user or a loaded model has set."""
    both = loading.build(presets, decided)
    workers = both.collector.workers or default_workers(both, room)
    scaled = keep_batch(both, workers, both.collector.total_envs, decided)
    return loading.combine(presets, scaled, decided, {"collector.workers": workers})


def check_given(config: Config, layer: Layer) -> list[str]:
    """Refuses a setting that would do nothing. Returns a warning for each that is another algorithm's, or retired."""
    saved = GIVEN in layer
    usual = packaged(config.algo, config.env_id, False)
    for names, is_on, needed in () if saved else PREREQUISITES:
        for key in layer.keys() & names.split():
            changed = config.get(key) and config.get(key) != usual.get(key)
            if changed and config.algo in users_of(key) and not is_on(config):
                raise UsageError(f"{key} would do nothing in this run. It needs {needed}.")
    retired = [f"{key} is ignored, since its mechanism has gone." for key in RETIRED if layer.get(key) and not saved]
    return retired + [
        f"{config.algo} ignores {key}, which is for {', '.join(users)}."
        for key in layer
        if config.algo not in (users := users_of(key)) and config.get(key) not in (default_of(key), usual.get(key))
    ]


def shared_by_algorithms(layer: Layer) -> Layer:
    """Where several algorithms are compared, a setting that does nothing for one of them is not refused."""
    return {GIVEN: sorted(layer), DERIVED: {}} | layer


def check_algorithm(config: Config, action_kinds: Collection[str]) -> None:
    """Refuse, before the run, what its algorithm cannot do."""
    algorithm = config.algorithm
    name = config.algo
    if algorithm.actions:
        for kind in set(action_kinds) - {algorithm.actions}:
            others = ", ".join(key for key, other in REGISTRY.items() if other.actions in (None, kind))
            raise UsageError(f"{name} needs {algorithm.actions} actions, and these are {kind}. Use one of {others}.")
    if algorithm.replay and config.network.recurrent:
        raise UsageError(f"{name} replays single steps, so it has no recurrent cell. For memory, set env.frame_stack.")
    if algorithm.replay and config.cluster.address:
        raise UsageError(f"A run of {name} needs one machine. Ray can spread a sweep, benchmark or study of them.")
    if algorithm.action_values and config.network.head != "squashed":
        raise UsageError(f"{name} needs network.head=squashed, not {config.network.head}.")
