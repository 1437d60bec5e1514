"""The one table of moved names, which keeps programs written against an earlier release working.

Nothing in the package uses these names. Paths are relative to `hogwild`.
"""

import functools
import importlib
import operator
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# A released module, and those that now hold its names. Where it is gone, its path gives the first of them.
MODULES = {
    "action_mix": "envs.action_mix",
    "arguments": "cli.arguments",
    "benchmark": "benchmark",
    "benchmark.outside": "benchmark.external",
    "benchmark.plots": "benchmark.plots reporting.drawing",
    "benchmark.report": "benchmark.report",
    "benchmark.runner": "benchmark.runner",
    "checkpoint": "storage.checkpoint config.migrations",
    "child": "runtime.child runtime.signals utils",
    "classic": "storage.classic",
    "cluster.launcher": "cluster.launcher",
    "collector": "learning.shaped_collector learning.collector learning.rollout",
    "commands": "cli.playing cli.evaluate cli.play cli.export",
    "config": "config config.schema",
    "console": "reporting.console",
    "crew": "runtime.pool",
    "crowding": "config.worker_scaling",
    "distributions": "nets.distributions",
    "engine": "learning.engine",
    "env_source": "envs.sources envs.user_code",
    "environment": "environment envs.batch envs.envpool_batch",
    "exam": "evaluation.confirmation evaluation.eval_envs",
    "examiner": "evaluation.runner",
    "export": "export export.onnx",
    "flags": "config.flags",
    "game": "envs.multi_agent envs.adapters",
    "job": "shared.job shared.messages",
    "launch": "runtime.launch",
    "learner": "legacy learning.ppo learning.rollout",
    "learning.transitions": "learning.transitions envs.goals",
    "losses": "learning.losses",
    "lstm": "nets.lstm",
    "model": "model nets.encoders",
    "model_store": "storage.model_store storage.publishing",
    "normalizer": "nets.normalizer",
    "plan": "runtime.plan runtime.resume",
    "player_util": "player_util evaluation.episodes",
    "process": "runtime.process runtime.spawning",
    "recorder": "reporting.recorder",
    "resources": "runtime.resources",
    "robustness": "evaluation.robustness",
    "run": "runtime.run trainer",
    "run_folder": "storage.run_folder",
    "scenario": "envs.scenario",
    "scores": "evaluation.scores",
    "settings": "config.loading config.values config.yaml_text config.preset_matching",
    "shared_memory": "shared.block shared.cells",
    "shared_state": "shared.state shared.heartbeat learning.shaping",
    "sinks": "reporting.sinks",
    "space_format": "envs.space_format",
    "spaces": "envs.spaces",
    "store": "shared.stores",
    "supervisor": "runtime.supervisor reporting.outcome runtime.signals",
    "sweep": "cli.sweep config.values",
    "task": "runtime.preflight envs.fit envs.policy_assignment",
    "test": "test",
    "upkeep": "evaluation.averaging",
    "verdict": "evaluation.solve_rule",
    "video": "reporting.video",
    "whitening": "learning.whitening",
}

# A released class, function or constant, and its name now.
NAMES = {
    "Bulletin": "Seqlock",
    "CENSUS_SECONDS": "DESCENDANTS_SECONDS",
    "ClusterCrew": "ClusterPool",
    "Court": "EvalEnvs",
    "Crew": "ProcessPool",
    "Entrant": "AlgorithmRuns",
    "Exam": "Confirmation",
    "Examiner": "EpisodeRunner",
    "Game": "MultiAgentEnv",
    "MAX_GAMES": "MAX_EVAL_ENVS",
    "Memory": "RecurrentState",
    "OutsideTrainer": "ExternalTrainer",
    "Pigeonhole": "Mailbox",
    "Post": "ProcessSlot",
    "Posting": "NodeSlot",
    "Pulse": "Heartbeat",
    "Team": "PolicySet",
    "Track": "RolloutWriter",
    "UPKEEP_SECONDS": "AVERAGING_SECONDS",
    "Upkeep": "Averager",
    "open_game": "open_env",
}

# By today's module and class: a released attribute or method, and the way to it now.
ATTRIBUTES = {
    "cluster.launcher:ClusterPool": {
        "postings": "node_slots",
        "mail": "inbox",
        "shunned_until": "avoided_until",
        "deserted": "no_workers",
    },
    "cluster.node:Relay": {"crew": "pool"},
    "config.schema:Config": {"synchronous": "algorithm.shared_batch"},
    "envs.multi_agent:MultiAgentEnv": {"env": "adapter"},
    "environment:GymnasiumBatch": {"games": "envs"},
    "evaluation.confirmation:Confirmation": {"hand_in": "submit", "handed_in": "submitted"},
    "evaluation.eval_envs:EvalEnvs": {"games": "envs"},
    "evaluation.runner:EpisodeRunner": {"court": "eval_envs", "exam": "confirmation", "pulse": "heartbeat"},
    "learning.collector:RawCollector": {"tracks": "writers"},
    "runtime.pool:ProcessPool": {"posts": "slots", "tend": "poll", "tended_at": "polled_at"},
    "runtime.pool:ProcessSlot": {"pulse": "heartbeat"},
    "runtime.supervisor:Supervisor": {"crew": "pool"},
    "shared.state:SharedPolicy": {
        "bulletins": "seqlocks",
        "pigeonholes": "mailboxes",
        "exam_weights": "confirmation_weights",
        "exam_statistics": "confirmation_statistics",
    },
    "shared.stores:Outbox": {"holes": "mailboxes"},
    "shared.stores:Store": {"pulse": "heartbeat"},
    "test:Evaluator": {"examiner": "runner", "upkeep": "averager"},
}

# By today's module and function: a released keyword argument, and its name now.
KEYWORDS = {
    "benchmark.report:summarise": {"entrant": "runs"},
    "benchmark.report:write_report": {"entrants": "results"},
    "envs.fit:check_fit": {"game_spaces": "env_spaces"},
    "evaluation.confirmation:Confirmation.assist": {"court": "eval_envs"},
    "evaluation.episodes:play_episodes": {"team": "policy_set", "games": "envs"},
    "player_util:GreedyPolicy.__init__": {"games": "envs"},
    "player_util:GreedyPolicy.reset": {"game": "env"},
    "player_util:PolicySet.__init__": {"games": "envs"},
    "player_util:PolicySet.reset": {"game": "env"},
    "runtime.pool:ProcessSlot.__init__": {"pulse": "heartbeat"},
    "runtime.supervisor:Supervisor.__init__": {"hire": "make_pool"},
}

_HOMES = {homes.split()[0]: homes.split() for homes in MODULES.values()}
_TOUCHED = {*_HOMES, *(place.partition(":")[0] for place in (*ATTRIBUTES, *KEYWORDS))}


def _look_up(path: str, name: str) -> Any:
    # `from package import module` asks for the attribute before it imports the module.
    if not name.startswith("__") and not PathFinder.find_spec(
        name, getattr(sys.modules[f"hogwild.{path}"], "__path__", [])
    ):
        for home in _HOMES[path]:
            if (found := vars(importlib.import_module(f"hogwild.{home}")).get(NAMES.get(name, name))) is not None:
                return found
    if f"{path}.{name}" in MODULES:
        return importlib.import_module(f"hogwild.{path}.{name}")
    raise AttributeError(f"module 'hogwild.{path}' has no attribute {name!r}")


def _alias(new: str) -> property:
    return property(operator.attrgetter(new), lambda self, value: setattr(self, new, value))


def _with_keywords(function: Any, renamed: dict[str, str]) -> Any:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **{renamed.get(name, name): value for name, value in keywords.items()})

    return call


class _AddOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        path = module.__name__.removeprefix("hogwild.")
        if path in _HOMES:
            vars(module)["__getattr__"] = functools.partial(_look_up, path)
        for place, renamed in ATTRIBUTES.items():
            for old, new in renamed.items() if place.startswith(f"{path}:") else ():
                setattr(vars(module)[place.partition(":")[2]], old, _alias(new))
        for place, renamed in KEYWORDS.items():
            if place.startswith(f"{path}:"):
                *owners, name = place.partition(":")[2].split(".")
                owner = functools.reduce(getattr, owners, module)
                setattr(owner, name, _with_keywords(getattr(owner, name), renamed))


class _Finder:
    """Also the loader of a path that is gone."""

    def find_spec(self, name: str, search: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        package, _, path = name.partition(".")
        if package != "hogwild":
            return None
        if path in _TOUCHED and (spec := PathFinder.find_spec(name, search)) and spec.origin:
            spec.loader = _AddOldNames(name, spec.origin)
            return spec
        return ModuleSpec(name, self) if path in MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = MODULES[module.__name__.removeprefix("hogwild.")].split()[0]
        sys.modules[module.__name__] = importlib.import_module(f"hogwild.{home}")


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
