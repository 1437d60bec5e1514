"""Training from Python."""

import contextlib
import dataclasses
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hogwild.cluster.placement import RayPlacement
from hogwild.config import loading
from hogwild.config.flags import FLAGS
from hogwild.config.schema import KEYS, Layer
from hogwild.envs.user_code import Code, code_name, env_name
from hogwild.envs.varying import as_variations
from hogwild.errors import RunFailed, UsageError, suggestion
from hogwild.machine import usable_cores
from hogwild.reporting.callbacks import Callback
from hogwild.runtime.check_process import CheckProcess
from hogwild.runtime.planning.request import Request
from hogwild.runtime.planning.rules import Given
from hogwild.runtime.run import run_request
from hogwild.runtime.spawning import spares
from hogwild.storage.run_folder import Result

MAX_SPARES = 65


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


def _built_in_name_of(code: Code) -> str:
    return built_in_name(code.load())


def with_own_algorithm(request: Request) -> Request:
    """`--algo file.py:Name` stands for that class as the `learner`, and for its parent as the `algo`."""
    if ":" not in (name := str(request.layer.get("algo"))):
        return request
    with CheckProcess(name) as call:  # so that none of the user's code runs in this process
        parent = call(_built_in_name_of, Code.of(name, "algorithm"))
    return dataclasses.replace(request, layer=request.layer | {"algo": parent, "learner": name})


def execute(request: Request, resume: bool, fork: bool = False) -> Result:
    """Train on this machine or a cluster. `fork` starts faster, if none of the user's code has run in this process."""
    request = with_own_algorithm(request)
    given = loading.build(request.layer)
    if given.cluster.address:
        return run_request(dataclasses.replace(request, placement=RayPlacement()), resume)
    children = (given.collector.workers or usable_cores()) + 1 + given.dedicated_learner
    with spares(min(children, MAX_SPARES)) if fork else contextlib.nullcontext():
        return run_request(request, resume)


def _keyword_layer(keywords: dict[str, Any]) -> Layer:
    layers = []
    for name, value in keywords.items():
        flag = FLAGS.get(name.replace("_", "-"))
        value = as_variations(value) if name == "vary" and value is not None else value
        if flag and not (name in loading.SECTIONS and isinstance(value, Mapping)):
            if flag.options.get("const") == "auto" and isinstance(value, bool):
                value = "auto" if value else None
            layers.append({} if value is None else {flag.key: value})
        elif name in KEYS or name.partition(".")[0] in loading.SECTIONS:
            layers.append(loading.flatten({name: value}))
        else:
            known = [flag.replace("-", "_") for flag in FLAGS]
            raise UsageError(f"Trainer has no argument {name!r}.{suggestion(name, known)}")
    return loading.combine(*layers)


def _objects(
    wrappers: Any, encoder: Any, opponent: Any, extensions: Any, keywords: dict[str, Any]
) -> dict[str, Sequence[Any]]:
    if hasattr(encoder, "state_dict") and not isinstance(encoder, type):
        raise UsageError("encoder must be a class, or a function of the observation space: each process needs its own.")
    given = {"env.wrappers": wrappers, "network.encoder": encoder, "env.opponent": opponent, "extensions": extensions}
    if callable(keywords.get("algo")):
        given["learner"], keywords["algo"] = keywords["algo"], built_in_name(keywords["algo"])
    if callable(keywords.get("cell")):
        given["network.cell"] = keywords.pop("cell")
    return {key: item if isinstance(item, list | tuple) else [item] for key, item in given.items() if item is not None}


class Trainer:
    """One training run.

    env             an id as for --env, or a function that returns an environment
    config          a YAML file, or settings as a nested or dotted mapping
    config_name     a packaged preset
    resume          a run folder, or True for `run_dir`; a folder with no run yet starts one
    policy_mapping  agent names (or globs) to policy names, as a mapping or a function
    wrappers        classes or functions that wrap the environment, in order, or their names as for --wrapper
    encoder         an `nn.Module` class that takes the observation space, or its name
    opponent        a function from an observation to an action, for the other seats of a turn-based game
    baseline        the rule to beat: a function, a class, an Agent or a name
    teacher         the same, to learn from first
    eval_env        the validation task, given like `env`
    extensions      subclasses of `Extension`, or their names as for --extension
    algo, cell      a name, or a class of your own
    callbacks       functions that are given an `Event` for each record
    keywords        any flag, with underscores (timesteps=100_000), or a section (agent={"lr": 3e-4})
    """

    def __init__(
        self,
        env: str | Callable[..., Any] | None = None,
        *,
        config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        config_name: str | None = None,
        resume: str | os.PathLike[str] | bool | None = None,
        policy_mapping: Mapping[str, str] | Callable[[str], str] | None = None,
        wrappers: Sequence[str | Callable[..., Any]] | None = None,
        encoder: str | Callable[..., Any] | None = None,
        opponent: str | Callable[[Any], Any] | None = None,
        callbacks: Sequence[Callback] = (),
        extensions: Sequence[str | Callable[..., Any]] | None = None,
        baseline: Given | None = None,
        teacher: Given | None = None,
        eval_env: str | Callable[..., Any] | None = None,
        **keywords: Any,
    ) -> None:
        layers = [loading.read_file(loading.preset_path(config_name))] if config_name else []
        if config is not None:
            layers.append(loading.read_tree(config) if isinstance(config, Mapping) else loading.read_file(Path(config)))
        objects = _objects(wrappers, encoder, opponent, extensions, keywords)
        layers.append(_keyword_layer(keywords | {"env": env_name(env)}))
        if isinstance(policy_mapping, Mapping):
            layers.append({"multi_agent.policies": dict(policy_mapping)})
        if resume and resume is not True:
            layers.append({"run_dir": resume})
        callbacks = [callbacks] if callable(callbacks) else callbacks
        if not all(map(callable, callbacks)):
            raise UsageError("callbacks must be functions that take an event.")
        layers += [
            {key: [*map(code_name, items)] if key in ("env.wrappers", "extensions") else code_name(items[0])}
            for key, items in objects.items()
        ]
        for key, given in (("eval.baseline", baseline), ("imitation.teacher", teacher), ("eval.env", eval_env)):
            if given is not None:
                objects[key] = [given]
                layers.append({key: env_name(given) if key == "eval.env" else code_name(given)})
        factory, mapping = env if callable(env) else None, policy_mapping if callable(policy_mapping) else None
        self._request = Request(loading.override(*layers), factory, mapping, objects=objects, callbacks=callbacks)
        self._resume = bool(resume)
        self._request = with_own_algorithm(self._request)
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
