"""Fits a network into a chip's flash."""

import bisect
import copy

import numpy as np

from hogwild.config.schema import Config
from hogwild.errors import UsageError
from hogwild.export.c_header import flash_bytes
from hogwild.export.program import Program
from hogwild.model import new_policy
from hogwild.runtime.planning.planning import Choices
from hogwild.runtime.preflight import Task
from hogwild.storage.checkpoint import PolicyState

WIDTHS = ("network.hidden_sizes", "network.hidden_size", "network.row_size")


def _flash(config: Config, task: Task) -> int:
    sizes = []
    for spec in task.specs.values():
        policy = new_policy(spec, config, 0)
        # Statistics that all differ, as trained ones do, since a header stores equal ones once.
        first = policy.first_statistics(config)
        varied = first["observations"].of(np.random.default_rng(0).uniform(1, 2, (2, policy.observations.size)))
        sizes.append(flash_bytes(Program(PolicyState(spec, policy.state_dict(), varied, first["returns"]), config)))
    return max(sizes)


def fit_flash(found: Choices, config: Config, task: Task, is_stored: bool) -> None:
    """Narrows, all in proportion, the layers whose widths were not given.

    A header's code may have grown since a config `is_stored`, and that config must still run.
    """
    most = config.network.max_bytes
    if not most:
        return
    if config.network.own_code:
        raise UsageError("--max-bytes is the size of a C header, which cannot hold your own encoder or cell.")

    def narrowed(share: float) -> Config:
        trial = copy.deepcopy(config)
        for key in (key for key in WIDTHS if key not in found.given or (is_stored and not found.has_weights)):
            trial.set(key, np.ceil(share * np.array(config.get(key))).astype(int).tolist())
        return trial

    if _flash(config, task) <= most:
        return
    if is_stored and found.has_weights:
        found.reasons["flash"] = f"the layers that it had, which now take {_flash(config, task):,} bytes of flash"
        return
    shares = np.linspace(1e-6, 1, 512)
    fitting = bisect.bisect(shares, most, key=lambda share: _flash(narrowed(share), task))
    if not fitting:
        remedy = " To distil a model into a smaller one, pass it as --teacher." * bool(config.training.load)
        least = _flash(narrowed(shares[0]), task)
        raise UsageError(f"--max-bytes is {most:,}, and with these settings the header needs {least:,}.{remedy}")
    config.network = network = narrowed(shares[fitting - 1]).network
    widths = network.hidden_sizes + [network.hidden_size] * network.recurrent
    found.reasons["flash"] = (
        f"layers of {', '.join(map(str, widths))}, which take {_flash(config, task):,} bytes of flash"
    )
