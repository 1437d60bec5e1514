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
from hogwild.config.schema import FIELDS, Config, Layer
from hogwild.envs.batch import BatchEnv, Step
from hogwild.envs.rule_player import RulePlayer
from hogwild.envs.sources import EnvSource, absolute_id, came_from_python, formula_code, named_code, names_code
from hogwild.envs.spaces.fit import check_fit
from hogwild.envs.task_id import TaskId
from hogwild.envs.user_code import FACTORY, Code, code_name, factory_id
from hogwild.envs.varying import as_variations, read_variations
from hogwild.envs.wrappers import Wrapper
from hogwild.errors import UsageError
from hogwild.evaluation.arena import USUAL_BATCH
from hogwild.evaluation.goals import Goal
from hogwild.evaluation.play import Episode, Plays, play
from hogwild.evaluation.summary import against_baseline, summarise
from hogwild.extension import Extension, built_in_extensions
from hogwild.nets.input_range import BAD_INPUT, STATUSES, InputRange, has_range
from hogwild.paths import env_file_name
from hogwild.player import Player, pass_code
from hogwild.player_util import ModelPlayer
from hogwild.reporting.console import Console
from hogwild.runtime.planning.rules import Given, ModelRule, find_rule
from hogwild.runtime.preflight import opened_envs
from hogwild.runtime.resources import check_gpus
from hogwild.seeds import seed_globals
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.model_store import find_model, model_file, open_model
from hogwild.storage.score import NO_OUTLIERS
from hogwild.utils import format_score

MAX_EPISODES = 1_000_000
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
    capped = " (cut at the length limit)" if episode.cut else ""
    return f"seed {episode.seed}: reward {format_score(episode.reward)}, length {episode.length}{capped}"


class InfoRanges(Wrapper):
    """Measures the lowest and the highest of each number in `info`."""

    def __init__(self, envs: BatchEnv) -> None:
        super().__init__(envs)
        self.ranges: dict[str, np.ndarray] = {}

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        for both in self.ranges.values():
            both[:, self.lengths == 0] = np.nan
        step = self.envs.step(actions, active)
        for key, values in self.numbers(np.arange(self.copies)).items():
            low, high = self.ranges.get(key, (values, values))
            self.ranges[key] = np.array([np.fmin(low, values), np.fmax(high, values)])
        return step

    def measures(self, copy: int) -> dict[str, Any]:
        ranges = {key: both[:, copy].tolist() for key, both in self.ranges.items() if not np.isnan(both[0, copy])}
        return self.envs.measures(copy) | {"ranges": ranges}


class Guarded(ModelRule):
    """A model with its fallback, as a rule. All of its instances count their statuses together."""

    def __init__(self, model: Checkpoint, device: str, fallback: Code, counts: np.ndarray) -> None:
        self.arguments, self.counts = (model, device, fallback), counts
        self.player = Player(*self.arguments)

    def __deepcopy__(self, _: object) -> "Guarded":
        return Guarded(*self.arguments, self.counts)

    def __call__(self, observation: Any, mask: Any) -> Any:
        action = self.player.act(observation, mask)
        self.counts[STATUSES.index(self.player.status)] += 1
        return action


@dataclass
class Opened:
    """A task that is ready to play. A command may put more wrappers around its `envs`."""

    envs: BatchEnv
    task: TaskId
    extensions: list[Extension]

    def requirements(self, model: Checkpoint) -> list[Goal]:
        """The rare outcomes that training met hold in any environment that fits, since a file may be renamed."""
        goals = [goal for extension in self.extensions for goal in extension.requirements()]
        for goal in goals:
            goal.outliers = model.outliers.get(goal.name, NO_OUTLIERS)
        return goals

    def scores(
        self, model: Checkpoint, episodes: list[Episode], rule: Code | None, theirs: list[Episode]
    ) -> dict[str, Any]:
        """As `eval --json` has them."""
        by_seed, goals = {episode.seed: episode for episode in theirs}, self.requirements(model)
        for episode in episodes:
            episode.baseline = by_seed.get(episode.seed)
        scores = summarise(episodes, goals)
        scores["has_range"] = all(has_range(saved.observations) for saved in model.policies.values())
        if theirs:
            scores["baseline"] = against_baseline(rule, episodes, goals, model.outliers)
        return scores


@dataclass
class PlayRequest:
    """The flags of `eval` and `play`, under the names that `hogwild.evaluate` takes."""

    model: str | os.PathLike[str] | Player | None = None
    env: Named | None = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: Sequence[Named] = ()
    encoder: Named | None = None
    cell: Named | None = None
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
        return loading.expanded({"scenario.name": self.scenario}) if self.scenario else {}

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
        pass_code(model, encoder=self.encoder, cell=self.cell)
        self._set_task(model.config)
        return model, path

    def _set_task(self, config: Config) -> None:
        """A model brings its limits and what it was varied over, unless others are given or it plays elsewhere."""
        own = env_file_name(self._env_id or config.env_id) == env_file_name(config.env_id)
        given = loading.build({"limits.rules": _listed(self.limit), "limits.smooth": self.smooth})
        for key, kept in (
            ("limits.rules", config.get("limits.rules", []) * own),
            ("limits.smooth", config.get("limits.smooth")),
        ):
            if key in FIELDS:
                config.set(key, given.get(key) or kept)
        varied = [text for text in config.env.vary * own if text.partition("=")[0].strip() not in self.env_kwargs]
        config.env.vary = as_variations(self.vary) or varied
        built_in_extensions(config), read_variations(config.env.vary)

    def _fallback(self) -> Code | None:
        if not (rule := as_rule(self.fallback, "fallback")) and self.fallback:
            raise UsageError("Random play is no fallback. Name a rule or a model.")
        return rule

    def _player(self, model: Checkpoint) -> Plays:
        check_gpus(loading.build({"training.gpu_ids": self.gpu_id}))
        device, counts = "cpu" if self.gpu_id < 0 else f"cuda:{self.gpu_id}", self.status_counts
        if fallback := self._fallback():
            return RulePlayer(Guarded(model, device, fallback, counts), self.seed)
        player = ModelPlayer(model, device)
        ranges = {
            name: InputRange(model.policies[name].observations, item.policy.observations)
            for name, item in player.policies.items()
        }
        player.watchers.append(lambda name, encoded, _: np.add.at(counts, ranges[name].statuses(encoded), 1))
        for index, policy in enumerate(player.policies.values()) if self.sample else ():
            policy.random = np.random.default_rng([self.seed, 3, index])
        return player

    @property
    def status_shares(self) -> dict[str, float]:
        """Of the model's decisions in the last episodes."""
        return dict(zip(STATUSES, (self.status_counts / max(self.status_counts.sum(), 1)).tolist(), strict=True))

    def _require_named_code(self, model: Checkpoint, path: Path, command: Sequence[str]) -> None:
        """A model names its environment, wrappers, opponent and encoder, but only the user can have them imported."""
        given = {
            "env": self.env or not names_code(self._scenario().get("env.id", ":")),
            "env-kwargs": formula_code(model.config.env.id, model.config.env.kwargs).keys() <= self.env_kwargs.keys(),
            "wrapper": self.wrappers,
            "opponent": self.opponent,
            "encoder": self.encoder or model.config.network.code.get("encoder"),
            "cell": self.cell or model.config.network.code.get("cell"),
        }
        named = [
            (flag, name)
            for flag, name in named_code(model.config)
            if command[0] != "export" or flag in ("encoder", "cell")
        ]
        if not (missing := [flag for flag, _ in named if not given[flag]]):
            return
        words = [word for flag, name in named for word in (f"--{flag}", name.replace(FACTORY, "FILE.py"))]
        from_python = ", or pass the objects from Python" * came_from_python(model.config)
        raise UsageError(
            f"This model's {NOUNS.get(missing[0], missing[0])} is code, which is only run when you "
            f"name it{from_python}. If you trust it, run:\n"
            + shlex.join(["hogwild", command[0], str(path), *words, *command[1:]])
        )

    def task(self, model: Checkpoint) -> tuple[EnvSource, Config]:
        """The environment to play in, and the model's settings as they are for that task."""
        given, chosen, config = self._env_id, self._scenario(), copy.deepcopy(model.config)
        if chosen and (given or chosen["env.id"]) != chosen["env.id"]:
            raise UsageError(f"The scenario {chosen['scenario.name']} is for {chosen['env.id']}, not {given}.")
        if not (given or names_code(chosen.get("env.id", ""))):
            given = chosen.get("env.id")
        scenario = loading.build(chosen, {"scenario.notify": self.notify or config.get("scenario.notify")})
        if self.scenario and not (chosen or self.notify):
            scenario.set("scenario.notify", "notify-none")
        for name in ("name", "parameters", "options") * bool(self.scenario) + ("notify",) * bool(
            self.scenario or self.notify
        ):
            config.set(f"scenario.{name}", scenario.get(f"scenario.{name}"))
        # Only a model that is named brings its own arguments. --env alone asks for the plain task.
        same = self.model and (not given or env_file_name(given) == env_file_name(config.env_id))
        env, wrappers, opponent = config.env, self._wrappers(), as_rule(self.opponent, "opponent")
        env.id, env.kwargs = absolute_id(given or config.env_id), (env.kwargs if same else {}) | self.env_kwargs
        env.wrappers, env.opponent = [*map(str, wrappers)], str(opponent or "random")
        config.collector.max_frames_per_traj = self.max_episode_length or config.collector.max_frames_per_traj
        config.facts.batched = False
        source = EnvSource(env.id, env.kwargs, self.env if callable(self.env) else None, None, wrappers, opponent)
        source.extensions = built_in_extensions(config)
        for extension in source.extensions:
            extension.config = model.config
        return source, config

    @contextlib.contextmanager
    def opened(
        self, model: Checkpoint, path: Path, render_mode: str | None = None, one_copy: bool = False
    ) -> Iterator["Opened"]:
        """Only a batched simulator plays several copies at once. Any other gives exactly the actions of Agent.act."""
        source, config = self.task(model)
        seed_globals(self.seed % 2**63)
        copies = 1 if one_copy or render_mode else min(self.num_episodes, USUAL_BATCH)
        with contextlib.ExitStack() as stack:
            envs = stack.enter_context(opened_envs(source, config, 1, render_mode))
            if not envs.can_pause and envs.copies < copies:
                stack.close()
                envs = stack.enter_context(opened_envs(source, config, copies))
            check_fit(model.specs, envs.spaces, path, source.id)
            envs.encode_for(model.specs, config)
            for seen, _ in envs.codecs:
                seen.strict = False  # such a decision has a status that says so
            yield Opened(InfoRanges(envs), TaskId.trained(config), source.extensions)

    def episodes(self, model: Checkpoint, opened: "Opened") -> Iterator[Episode]:
        self.status_counts = np.zeros(len(STATUSES), int)
        yield from play(self._player(model), opened.envs, self.seeds)
        if bad := opened.envs.bad_rewards + self.status_counts[BAD_INPUT]:
            Console().warn(
                f"{bad:,} observations or rewards held NaN or infinity. An episode with such a reward scores -inf."
            )

    def rule_episodes(self, rule: Code | None, opened: "Opened") -> list[Episode]:
        return list(play(RulePlayer(rule, self.seed), opened.envs, self.seeds))
