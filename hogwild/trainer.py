"""Training from Python."""

import dataclasses
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hogwild.cluster.launcher import ClusterPool
from hogwild.config import loading
from hogwild.config.flags import FLAGS
from hogwild.config.schema import KEYS, Layer
from hogwild.envs.user_code import Code, Named, code_name, env_name
from hogwild.envs.varying import as_variations
from hogwild.errors import RunFailed, UsageError, suggestion
from hogwild.machine import usable_cores
from hogwild.reporting.callbacks import Callback
from hogwild.runtime.planning.request import Request
from hogwild.runtime.process import CheckProcess
from hogwild.runtime.run import run_request
from hogwild.runtime.spawning import forking
from hogwild.storage.run_folder import Result

MAX_SPARES = 260


def built_in_name(algorithm: Any) -> str:
    """Of the algorithm that a user's own class is derived from. It has that one's presets."""
    from hogwild.algorithms import BUILT_IN

    names = {kind: name for name, kind in BUILT_IN.items()}
    for parent in getattr(algorithm, "__mro__", ()):
        if parent in names:
            return names[parent]
    raise UsageError(
        f"An algorithm must be a subclass of hogwild.algorithms.A3C, A2C, PPO, SAC or DQN, not {algorithm}."
    )


def with_own_algorithm(request: Request) -> Request:
    """`--algo file.py:Name` stands for that class as the `learner`, and for its parent as the `algo`."""
    if ":" not in (name := str(request.layer.get("algo"))):
        return request
    with CheckProcess(name) as call:  # so that none of the user's code runs in this process
        parent = call(lambda: built_in_name(Code.of(name, "algorithm").load()))
    return dataclasses.replace(request, layer=request.layer | {"algo": parent, "learner": name})


def execute(request: Request, resume: bool, fork: bool = False) -> Result:
    """Train on this machine or a cluster. `fork` starts faster, if none of the user's code has run in this process."""
    request = with_own_algorithm(request)
    given = loading.build(request.layer)
    if given.cluster.address:
        return run_request(dataclasses.replace(request, pool=ClusterPool), resume)
    given.collector.workers = given.collector.workers or usable_cores()
    with forking(min(given.ranks + 1, MAX_SPARES), is_clean=fork):
        return run_request(request, resume)


def _named(key: str, given: Any) -> str | None:
    return env_name(given) if key in ("env.id", "eval.env") else code_name(given)


def _read_keywords(keywords: dict[str, Any]) -> tuple[Layer, dict[str, Any]]:
    """The settings that they give, and by key the objects among those."""
    layer = Layer()
    objects = {}
    if callable(keywords.get("algo")):
        keywords |= {"learner": keywords["algo"], "algo": built_in_name(keywords["algo"])}
    if hasattr(encoder := keywords.get("encoder"), "state_dict") and not isinstance(encoder, type):
        raise UsageError("encoder must be a class, or a function of the observation space: each process needs its own.")
    for name, value in keywords.items():
        key = (FLAGS | {"wrappers": "env.wrappers"}).get(name.replace("_", "-"))
        if not key and name not in KEYS and name.partition(".")[0] not in loading.SECTIONS:
            known = [flag.replace("-", "_") for flag in FLAGS]
            raise UsageError(f"Trainer has no argument {name!r}.{suggestion(name, known)}")
        if name in loading.SECTIONS and isinstance(value, Mapping):
            key = None
        if key and value is None:
            continue
        key = key or name
        if key in loading.CODE_KEYS and value is not None:
            objects[key] = value if isinstance(value, list | tuple) else [value]
            names = [_named(key, item) for item in objects[key]]
            value = names if KEYS[key].type == list[str] else names[0]
        elif key.startswith("training.load") and isinstance(value, bool):
            value = "auto" if value else None
        layer = loading.combine(layer, loading.flatten({key: as_variations(value) if name == "vary" else value}))
    return layer, objects


class Trainer:
    """One training run.

    env             an id as for --env, or a function that returns an environment
    config          a YAML file, or settings as a nested or dotted mapping
    config_name     a packaged preset
    resume          a run folder, or True for `run_dir`; a folder with no run yet starts one
    policy_mapping  agent names (or globs) to policy names, as a mapping or a function
    callbacks       functions that are given an `Event` for each record
    keywords        any flag, with underscores (timesteps=100_000), or a section (agent={"lr": 3e-4})

    These keywords also take the objects themselves, in place of their names:

    wrappers        classes or functions that wrap the environment, in order, or their names as for --wrapper
    encoder         an `nn.Module` class that takes the observation space, or its name
    opponent        a function from an observation to an action, for the other seats of a turn-based game
    baseline        the rule to beat: a function, a class, an Agent or a name
    teacher         the same, to learn from first
    eval_env        the validation task, given like `env`
    extensions      subclasses of `Extension`, or their names as for --extension
    algo, cell      a class of your own
    """

    def __init__(
        self,
        env: Named | None = None,
        *,
        config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        config_name: str | None = None,
        resume: str | os.PathLike[str] | bool | None = None,
        policy_mapping: Mapping[str, str] | Callable[[str], str] | None = None,
        callbacks: Sequence[Callback] = (),
        **keywords: Any,
    ) -> None:
        given, objects = _read_keywords(keywords | {"env": env})
        layers = [*loading.named_layers(config_name, config), given]
        if isinstance(policy_mapping, Mapping):
            layers.append({"multi_agent.policies": dict(policy_mapping)})
        if resume and resume is not True:
            layers.append({"run_dir": resume})
        callbacks = [callbacks] if callable(callbacks) else callbacks
        if not all(map(callable, callbacks)):
            raise UsageError("callbacks must be functions that take an event.")
        mapping = policy_mapping if callable(policy_mapping) else None
        self._request = with_own_algorithm(
            Request(loading.override(*layers), mapping, objects=objects, callbacks=callbacks)
        )
        self._resume = bool(resume)
        loading.build(self._request.layer)
        self.result: Result | None = None
        """How the last `run` ended, even if it raised."""

    def run(self) -> Result:
        """Train to the end.

        Raises UsageError for bad input and RunFailed for a failed run. Ctrl-C and SIGTERM save the run first,
        and then have their usual effect.
        """
        self.result = execute(self._request, self._resume)
        if self.result.status == "failed":
            raise RunFailed(self.result)
        if self.result.signal:
            signal.raise_signal(self.result.signal)
        return self.result
