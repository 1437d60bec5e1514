"""Finds the model that is to be played, and the task to play it in."""

import contextlib
import copy
import dataclasses
import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.config import loading
from hogwild.config.schema import Config, Layer
from hogwild.envs.batches.first_copy import FirstCopy
from hogwild.envs.creation import create_simulator
from hogwild.envs.limits import Limit, Meter, check_keys, limits_of
from hogwild.envs.masks import Masked
from hogwild.envs.multi_agent import MultiAgentEnv, Observer
from hogwild.envs.scenario import STATIONARY, read_scenario
from hogwild.envs.sources import EnvSource, absolute_id, came_from_python, formula_code, named_code, names_code
from hogwild.envs.spaces import MASK
from hogwild.envs.spaces.fit import check_fit
from hogwild.envs.task_id import TaskId
from hogwild.envs.user_code import FACTORY, Code, code_name, factory_id
from hogwild.envs.varying import as_variations, read_variations
from hogwild.errors import UsageError
from hogwild.evaluation.batch_episodes import MOST_COPIES, BatchPolicy, length_limit, play_batches
from hogwild.evaluation.episodes import Episode, play_episodes
from hogwild.player_util import Player, PolicySet, pass_encoder
from hogwild.reporting.console import Console
from hogwild.runtime.planning.rules import Given, find_rule
from hogwild.runtime.preflight import opened_env
from hogwild.runtime.resources import check_gpus
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.model_store import find_model, model_file, open_model
from hogwild.utils import env_file_name, format_score, seed_globals

MAX_EPISODES = 10**6
NOUNS = {"env": "environment", "env-kwargs": "formula"}
Named = str | Callable[..., Any]
"""Code by its name, or the object itself."""


def as_code(given: Named, role: str) -> Code:
    return Code.of(code_name(given), role, given if callable(given) else None)


def as_rule(given: Given | None, role: str) -> Code | None:
    """None stands for random play."""
    if rule := find_rule(given, role):
        rule.load()
    return rule


def _listed(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def episode_line(episode: Episode) -> str:
    capped = " (cut at the length limit)" if episode.hit_limit else ""
    return f"seed {episode.seed}: reward {format_score(episode.reward)}, length {episode.length}{capped}"


class KeyCheck(Observer):
    """Refuses, at the first step, a limit whose key is not in `info`."""

    def __init__(self, limits: list[Limit]) -> None:
        self.limits = limits

    def stepped(self, env: MultiAgentEnv, actions: dict[str, Any], results: dict[str, Any]) -> None:
        check_keys(self.limits, list(env.adapter.infos.values()))
        self.limits = []


class Guarded:
    """A player with a fallback, whose rule must see observations as the environment gives them."""

    def __init__(self, player: Player, env: MultiAgentEnv) -> None:
        self.player, self.adapter = player, env.adapter

    def reset(self, env: int) -> None:
        self.player.reset()

    def act(self, views: list[dict[str, Any]]) -> list[dict[str, Any]]:
        ((agent, view),) = views[0].items()
        seen = (self.adapter.raw[agent], view[MASK]) if isinstance(self.adapter, Masked) else (view,)
        return [{agent: self.player.act(*seen)}]


@dataclass
class PlayRequest:
    """The flags of `eval` and `play`, under the names that `hogwild.evaluate` takes."""

    model: str | os.PathLike[str] | Player | None = None
    env: Named | None = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: Sequence[Named] = ()
    encoder: Named | None = None
    opponent: Named | None = None
    scenario: str | None = None
    notify: str | None = None
    load_model_dir: str | None = None
    num_episodes: int = 100
    seed: int = 42
    max_episode_length: int | None = None
    gpu_id: int = -1
    limit: str | Sequence[str] = ()
    smooth: float | None = None
    vary: str | Sequence[str] | Mapping[str, Any] = ()
    sample: bool = False
    fallback: Given | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.num_episodes <= MAX_EPISODES:
            raise UsageError(f"--num-episodes must be between 1 and {MAX_EPISODES:,}, not {self.num_episodes}.")
        if self.seed < 0:
            raise UsageError(f"--seed must be 0 or more, not {self.seed}.")
        if self.max_episode_length is not None and self.max_episode_length < 1:
            raise UsageError(f"--max-episode-length must be 1 or more, not {self.max_episode_length}.")
        if not (self.env is None or isinstance(self.env, str) or callable(self.env)):
            raise UsageError("env must be an id or a function that makes an environment.")

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.num_episodes)

    @property
    def _env_id(self) -> str | None:
        return factory_id(self.env) if callable(self.env) else self.env

    def _scenario(self) -> Layer:
        return read_scenario(self.scenario) if self.scenario and self.scenario.lower() != STATIONARY else {}

    def _wrappers(self) -> list[Code]:
        return [as_code(item, "wrapper") for item in self.wrappers if str(item).lower() != "none"]

    def open_model(self, command: Sequence[str] = ()) -> tuple[Checkpoint, Path]:
        """`command`, with any flags to repeat, is given by those that will need the code that the model names."""
        env_id = self._env_id or self._scenario().get("env.id")
        if isinstance(self.model, Player):
            model, path = (
                dataclasses.replace(self.model.model, config=copy.deepcopy(self.model.model.config)),
                Path("the agent"),
            )
        elif self.model or env_id:
            task = TaskId(absolute_id(env_id or ""), self.env_kwargs, wrappers=[*map(str, self._wrappers())])
            path = model_file(self.model) if self.model else find_model(self.load_model_dir or "trained_models", task)
            model = open_model(path, env_id)
        else:
            raise UsageError("Name a model file or a run folder, or use --env ID for trained_models/ID.dat.")
        if command:
            self._require_named_code(model, path, command)
        pass_encoder(model, self.encoder)
        self._set_task(model.config)
        return model, path

    def _set_task(self, config: Config) -> None:
        """A model brings its limits and what it was varied over, unless others are given or it plays elsewhere."""
        given = loading.build({"limits.rules": _listed(self.limit), "limits.smooth": self.smooth}).limits
        own, limits = env_file_name(self._env_id or config.env_id) == env_file_name(config.env_id), config.limits
        limits.rules, limits.smooth = given.rules or limits.rules * own, given.smooth or limits.smooth
        varied = [text for text in config.env.vary * own if text.partition("=")[0].strip() not in self.env_kwargs]
        config.env.vary = as_variations(self.vary) or varied
        limits_of(config), read_variations(config.env.vary)

    def _fallback(self) -> Code | None:
        if not (rule := as_rule(self.fallback, "fallback")) and self.fallback:
            raise UsageError("Random play is no fallback. Name a rule or a model.")
        return rule

    def _policies(self, model: Checkpoint) -> PolicySet:
        check_gpus(loading.build({"training.gpu_ids": self.gpu_id}))
        self.player = Player(model, "cpu" if self.gpu_id < 0 else f"cuda:{self.gpu_id}", self._fallback())
        self.policy_set = policy_set = self.player.policy_set
        for policy in policy_set.policies.values():
            policy.strict = False
        for index, policy in enumerate(policy_set.policies.values()) if self.sample else ():
            policy.random = np.random.default_rng([self.seed, 3, index])
        return policy_set

    def _require_named_code(self, model: Checkpoint, path: Path, command: Sequence[str]) -> None:
        """A model names its environment, wrappers, opponent and encoder, but only the user can have them imported."""
        given = {
            "env": self.env or not names_code(self._scenario().get("env.id", ":")),
            "env-kwargs": formula_code(model.config.env.id, model.config.env.kwargs).keys() <= self.env_kwargs.keys(),
            "wrapper": self.wrappers,
            "opponent": self.opponent,
            "encoder": self.encoder or model.config.network.encoder_code,
        }
        named = [(flag, name) for flag, name in named_code(model.config) if command[0] != "export" or flag == "encoder"]
        if not (missing := [flag for flag, _ in named if not given[flag]]):
            return
        words = [word for flag, name in named for word in (f"--{flag}", name.replace(FACTORY, "FILE.py"))]
        from_python = ", or pass the objects from Python" * came_from_python(model.config)
        raise UsageError(
            f"This model's {NOUNS.get(missing[0], missing[0])} is code, which is only run when you "
            f"name it{from_python}. If you trust it, run:\n"
            + shlex.join(["hogwild", command[0], str(path), *words, *command[1:]])
        )

    def source(self, model: Checkpoint) -> EnvSource:
        given, chosen, saved = self._env_id, self._scenario(), model.config
        if chosen and (given or chosen["env.id"]) != chosen["env.id"]:
            raise UsageError(f"The scenario {chosen['scenario.name']} is for {chosen['env.id']}, not {given}.")
        if not (given or names_code(chosen.get("env.id", ""))):
            given = chosen.get("env.id")
        scenario = loading.build(chosen).scenario if self.scenario else saved.scenario
        if self.notify and not scenario.parameters:
            raise UsageError("--notify needs a --scenario.")
        notify = loading.build({"scenario.notify": self.notify or saved.scenario.notify}).scenario.notify
        # Only a model that is named brings its own arguments. --env alone asks for the plain task.
        same = self.model and (not given or env_file_name(given) == env_file_name(saved.env_id))
        return EnvSource(
            absolute_id(given or saved.env_id),
            (saved.env.kwargs if same else {}) | self.env_kwargs,
            self.env if callable(self.env) else None,
            scenario=dataclasses.replace(scenario, notify=notify),
            wrappers=self._wrappers(),
            opponent=as_rule(self.opponent, "opponent"),
        )

    @contextlib.contextmanager
    def opened(
        self, model: Checkpoint, path: Path, render_mode: str | None = None
    ) -> Iterator[tuple[MultiAgentEnv, TaskId]]:
        source, config = self.source(model), model.config
        config.env.opponent = str(source.opponent or "random")
        config.collector.max_frames_per_traj = self.max_episode_length or config.collector.max_frames_per_traj
        seed_globals(self.seed % 2**63)
        with opened_env(source, config, render_mode) as env:
            check_fit(model.specs, env.adapter.spaces, path, source.id)
            limits, wrappers = TaskId.trained(config).limits, [*map(str, source.wrappers)]
            env.observers.append(Meter(limits_of(config), env, with_ranges=True))
            env.observers += [KeyCheck(limits_of(config))] if self.limit else []
            yield env, TaskId(source.id, source.kwargs, source.scenario, limits, wrappers)

    def batch_size(self, env: MultiAgentEnv) -> int | None:
        """The copies to play at once, if the environment is a batch."""
        at_once = isinstance(env.adapter.first, FirstCopy) and not self.fallback
        return min(self.num_episodes, MOST_COPIES) if at_once else None

    def batch_episodes(self, model: Checkpoint, size: int) -> Iterator[Episode]:
        (policy,), limits = self._policies(model).policies.values(), limits_of(model.config)
        with contextlib.closing(create_simulator(self.source(model), model.config, size)) as simulator:
            yield from play_batches(
                BatchPolicy(policy), simulator, self.seeds, length_limit(simulator, model.config), limits, True
            )

    def episodes(self, model: Checkpoint, env: MultiAgentEnv) -> Iterator[Episode]:
        # One at a time, so that the actions are exactly those of Agent.act.
        policy_set = self._policies(model)
        env.frame_skip = 1 if self.fallback else model.config.env.frame_skip  # a player holds its own actions
        yield from play_episodes(Guarded(self.player, env) if self.fallback else policy_set, [env], self.seeds)
        if bad := env.bad_rewards + sum(policy.bad_observations for policy in policy_set.policies.values()):
            Console().warn(
                f"{bad:,} observations or rewards held NaN or infinity. An episode with such a reward scores -inf."
            )
