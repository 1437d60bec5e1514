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

# A released module, and those that then held its names, which may have moved again. Where it is gone, its path gives
# the first of them.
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
    "cli.playing": "cli.playing playback.request",
    "cluster.launcher": "cluster.launcher",
    "collector": "learning.shaped_collector learning.collector learning.rollout",
    "commands": "cli.playing cli.evaluate cli.play cli.export evaluation.episodes",
    "config": "config config.schema",
    "console": "reporting.console",
    "crew": "runtime.pool",
    "config.schema": "config.schema config.validation",
    "crowding": "config.worker_scaling",
    "distributions": "nets.distributions",
    "engine": "learning.engine",
    "env_source": "envs.sources envs.user_code",
    "environment": "environment envs.batch envs.envpool_batch envs.creation",
    "envs.action_mix": "envs.spaces.action_mix",
    "envs.atari_batch": "envs.batches.atari",
    "envs.batch": "envs.batches.interface",
    "envs.dynamics": "legacy.dynamics envs.checks.dynamics",
    "envs.envpool_batch": "envs.batches.envpool",
    "envs.fingerprint": "envs.checks.fingerprint",
    "envs.fit": "envs.spaces.fit",
    "envs.probes": "envs.checks.probes",
    "envs.restarts": "envs.batches.restarts",
    "envs.space_format": "envs.spaces.stored",
    "envs.spaces": "envs.spaces envs.spaces.parts",
    "exam": "evaluation.confirmation evaluation.eval_envs",
    "examiner": "evaluation.runner",
    "export": "export export.onnx",
    "flags": "config.flags",
    "game": "envs.multi_agent envs.adapters",
    "job": "shared.job shared.messages",
    "launch": "runtime.launch",
    "learner": "legacy learning.ppo learning.rollout",
    "learning.actor_critic": "learning.on_policy.actor_critic",
    "learning.behaviour": "learning.on_policy.behaviour",
    "learning.collector": "learning.collector learning.rollout_writer",
    "learning.dense_sac": "learning.engines.dense_sac",
    "learning.dqn": "learning.off_policy.dqn",
    "learning.engine": "learning.engines.dense learning.engines.plain learning.engines",
    "learning.novelty": "learning.rewards.novelty",
    "learning.off_policy": "learning.off_policy learning.off_policy.learner",
    "learning.ppo": "learning.on_policy.ppo",
    "learning.replay": "learning.off_policy.buffer",
    "learning.replay_collector": "legacy.collectors nets.squashed",
    "learning.reward_normalizer": "learning.rewards.scaling",
    "learning.sac": "learning.off_policy.sac",
    "learning.shaped_collector": "learning.collector",
    "learning.shaping": "legacy.shaping learning.rewards.shaping",
    "learning.transitions": "learning.off_policy.transitions envs.goals",
    "learning.whitening": "learning.engines.whitening",
    "legacy": "legacy legacy.learners",
    "losses": "learning.losses",
    "lstm": "nets.lstm",
    "model": "model nets.encoders",
    "model_store": "storage.model_store storage.publishing",
    "normalizer": "nets.normalizer",
    "plan": "runtime.plan runtime.resume",
    "player_util": "player_util evaluation.episodes agent",
    "process": "runtime.process runtime.spawning",
    "recorder": "reporting.recorder",
    "resources": "runtime.resources",
    "robustness": "evaluation.robustness",
    "run": "runtime.run trainer",
    "run_folder": "storage.run_folder",
    "runtime.adapting": "runtime.adapting legacy.constants",
    "runtime.preflight": "runtime.preflight legacy.dynamics",
    "runtime.plan": "runtime.plan runtime.planning.start",
    "runtime.supervisor": "runtime.supervisor shared.state",
    "scenario": "envs.scenario",
    "scores": "evaluation.scores",
    "settings": "config.loading config.values config.yaml_text config.preset_matching",
    "shared.state": "shared.state shared.run_cells",
    "shared_memory": "shared.block shared.cells",
    "shared_state": "shared.state shared.heartbeat learning.shaping",
    "sinks": "reporting.sinks",
    "space_format": "envs.space_format",
    "spaces": "envs.spaces",
    "store": "shared.stores",
    "supervisor": "runtime.supervisor reporting.outcome runtime.signals",
    "sweep": "cli.sweep config.values",
    "task": "runtime.preflight envs.fit envs.policy_assignment",
    "test": "test evaluation.solving",
    "tuning.study": "tuning.study tuning.finalists tuning.runs",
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
    "RawCollector": "Collector",
    "Team": "PolicySet",
    "Track": "RolloutWriter",
    "UPKEEP_SECONDS": "AVERAGING_SECONDS",
    "Upkeep": "Averager",
    "open_game": "open_env",
}

# By today's module and class: a released attribute or method, and the way to it now, or a `module:function` of it.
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
    "envs.batches.copies:GymnasiumBatch": {"games": "envs"},
    "evaluation.confirmation:Confirmation": {"hand_in": "submit", "handed_in": "submitted"},
    "evaluation.eval_envs:EvalEnvs": {"games": "envs"},
    "evaluation.runner:EpisodeRunner": {"court": "eval_envs", "exam": "confirmation", "pulse": "heartbeat"},
    "learning.collector:Collector": {"tracks": "writers"},
    "learning.replica:Replica": {"kl_coeff": "legacy.learners:kl_coeff"},
    "learning.rollout_writer:RolloutWriter": {"sampler": "explorer.sampler", "frames": "explorer.frames"},
    "shared.state:SharedState": {"__getitem__": "arrays.__getitem__", "shaping": "legacy.shaping:of_shared_state"},
    "train:Worker": {
        "collector": "algorithm.collector",
        "learners": "algorithm.learners",
        "advice": "algorithm.advice",
        "shapings": "legacy.shaping:of_worker",
    },
    "tuning.study:Tuner": {"seed": "runs.seed", "address": "runs.address", "workers": "runs.workers"},
    "runtime.pool:ProcessPool": {"posts": "slots", "tend": "poll", "tended_at": "polled_at"},
    "runtime.pool:ProcessSlot": {"pulse": "heartbeat"},
    "runtime.supervisor:Supervisor": {"crew": "pool"},
    "shared.state:SharedPolicy": {
        "bulletins": "seqlocks",
        "kl_coeff": "legacy.learners:kl_cell",
        "pigeonholes": "mailboxes",
        "exam_weights": "confirmation_weights",
        "exam_statistics": "confirmation_statistics",
    },
    "shared.stores:Outbox": {"holes": "mailboxes"},
    "shared.stores:Store": {"pulse": "heartbeat"},
    "test:Evaluator": {
        "examiner": "runner",
        "upkeep": "averager",
        "threshold": "search.threshold",
        "marginal_since": "search.marginal_since",
    },
}

# By today's module and function: a released keyword argument, and its name now.
KEYWORDS = {
    "benchmark.report:summarise": {"entrant": "runs"},
    "benchmark.report:write_report": {"entrants": "results"},
    "envs.spaces.fit:check_fit": {"game_spaces": "env_spaces"},
    "evaluation.confirmation:Confirmation.assist": {"court": "eval_envs"},
    "evaluation.episodes:play_episodes": {"team": "policy_set", "games": "envs"},
    "player_util:GreedyPolicy.__init__": {"games": "envs"},
    "player_util:GreedyPolicy.reset": {"game": "env"},
    "player_util:PolicySet.__init__": {"games": "envs"},
    "player_util:PolicySet.reset": {"game": "env"},
    "runtime.pool:ProcessSlot.__init__": {"pulse": "heartbeat"},
    "runtime.supervisor:Supervisor.__init__": {"hire": "make_pool"},
}


def _homes(path: str) -> list[str]:
    """Today's modules that hold a released module's names."""
    return [now for home in MODULES.get(path, path).split() for now in ([home] if home == path else _homes(home))]


_HOMES: dict[str, list[str]] = {}
for _path in MODULES:
    _HOMES.setdefault(_homes(_path)[0], []).extend(_homes(_path))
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
    if ":" in new:
        module, _, function = new.partition(":")

        def call(*arguments: Any) -> Any:
            return getattr(importlib.import_module(f"hogwild.{module}"), function)(*arguments)

        return property(call, call)

    def assign(self: Any, value: Any) -> None:
        *owners, name = new.split(".")
        setattr(functools.reduce(getattr, owners, self), name, value)

    return property(operator.attrgetter(new), assign)


def _with_keywords(function: Any, renamed: dict[str, str]) -> Any:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **{renamed.get(name, name): value for name, value in keywords.items()})

    return call


class _AddOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        path = module.__name__.removeprefix("hogwild.")
        if path == "config.schema":
            importlib.import_module("hogwild.moved.settings").add_old_attributes(module)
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
        home = _homes(module.__name__.removeprefix("hogwild."))[0]
        sys.modules[module.__name__] = importlib.import_module(f"hogwild.{home}")


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
