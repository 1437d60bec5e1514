"""Plays a saved model, or its baseline, in the task that is asked for."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from hogwild.envs.batch import BatchEnv, Step
from hogwild.envs.rule_player import RulePlayer
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces.fit import check_fit, misfit
from hogwild.envs.task_id import TaskId
from hogwild.envs.user_code import Code
from hogwild.envs.wrappers import Wrapper
from hogwild.errors import UsageError
from hogwild.evaluation.arena import USUAL_BATCH
from hogwild.evaluation.play import Episode, Plays, play
from hogwild.evaluation.summary import against_baseline, summarise
from hogwild.extension import built_in_extensions
from hogwild.nets.input_range import BAD_INPUT, STATUSES, InputRange, has_range
from hogwild.playback.request import PlayRequest
from hogwild.player import Player
from hogwild.player_util import ModelPlayer
from hogwild.reporting.console import Console
from hogwild.runtime.planning.rules import Given, ModelRule, find_rule
from hogwild.runtime.preflight import opened_envs
from hogwild.runtime.resources import check_gpus
from hogwild.seeds import seed_globals
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.deploying import for_deployment
from hogwild.storage.score import NO_OUTLIERS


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
        self.arguments = (model, device, fallback)
        self.counts = counts
        self.player = Player(*self.arguments)

    def __deepcopy__(self, _: object) -> "Guarded":
        return Guarded(*self.arguments, self.counts)

    def __call__(self, observation: Any, mask: Any) -> Any:
        action = self.player.act(observation, mask)
        self.counts[STATUSES.index(self.player.status)] += 1
        return action


def _loaded_rule(given: Given | None, role: str) -> Code | None:
    """None stands for random play."""
    if rule := find_rule(given, role):
        rule.load()
    return rule


class Playback:
    """Each of its `sides` is the "model" or the "baseline"."""

    def __init__(self, request: PlayRequest, command: str) -> None:
        self.rule = _loaded_rule(request.baseline, "baseline")
        self.sides = ["model", "baseline"][: 1 + bool(request.baseline)]
        self.model, self.path = request.open_model(command)
        self.deployed = for_deployment(self.model)
        self.config = config = request.task_settings(self.model.config)
        config.env.normalize_images = self.deployed.config.env.normalize_images
        check_gpus(config)
        self.fallback = _loaded_rule(request.fallback, "fallback")
        opponent = _loaded_rule(request.opponent, "opponent")
        if request.fallback and not self.fallback:
            raise UsageError("Random play is no fallback. Name a rule or a model.")
        config.env.opponent = str(opponent or "random")
        factory = request.env if callable(request.env) else None
        self.source = EnvSource(config.env_id, config.env.kwargs, factory, None, request.wrapper_code, opponent)
        self.source.extensions = built_in_extensions(config)
        self.task = TaskId.trained(config)
        self.goals: list[Any] = []
        for extension in self.source.extensions:
            extension.config = self.model.config
            self.goals += extension.requirements()
        # The rare outcomes that training met hold in any environment that fits, since a file may be renamed.
        for goal in self.goals:
            goal.outliers = self.model.outliers.get(goal.name, NO_OUTLIERS)
        self.seeds = range(request.seed, request.seed + request.num_episodes)
        self.samples = request.sample
        self.device = "cpu" if request.gpu_id < 0 else f"cuda:{request.gpu_id}"

    def _player(self, seed: int) -> Plays:
        counts = self.status_counts = np.zeros(len(STATUSES), int)
        if self.fallback:
            return RulePlayer(Guarded(self.model, self.device, self.fallback, counts), seed)
        player = ModelPlayer(self.deployed, self.device)
        ranges = {}
        for index, (name, greedy) in enumerate(player.policies.items()):
            ranges[name] = InputRange(self.deployed.policies[name].observations, greedy.policy.observations)
            greedy.random = np.random.default_rng([seed, 3, index]) if self.samples else None
        player.watch = lambda name, encoded: np.add.at(counts, ranges[name].statuses(encoded), 1)
        return player

    def episodes(
        self,
        side: str,
        wrap: Callable[[BatchEnv], BatchEnv] | None = None,
        seeds: range | None = None,
        render_mode: str | None = None,
    ) -> Iterator[Episode]:
        """Only a batch that nothing `wrap`s plays several copies at once. Any other gives the actions of Agent.act."""
        seeds = seeds or self.seeds
        seed_globals(seeds[0] % 2**63)
        with contextlib.ExitStack() as stack:
            envs = stack.enter_context(opened_envs(self.source, self.config, 1, render_mode))
            if not (envs.can_pause or wrap) and envs.copies < (copies := min(len(seeds), USUAL_BATCH)):
                stack.close()
                envs = stack.enter_context(opened_envs(self.source, self.config, copies))
            if misfit(self.deployed.specs, envs.spaces):  # a real plant does not show what only the critic read
                check_fit(self.model.specs, envs.spaces, self.path, self.source.id)
            envs.encode_for(self.deployed.specs, self.config)
            for seen, _ in envs.codecs:
                seen.strict = False  # such a decision has a status that says so
            player = self._player(seeds[0]) if side == "model" else RulePlayer(self.rule, seeds[0])
            yield from play(player, wrap(InfoRanges(envs)) if wrap else InfoRanges(envs), seeds)
        if side == "model" and (bad := envs.bad_rewards + self.status_counts[BAD_INPUT]):
            Console().warn(f"{bad:,} observations or rewards held NaN or infinity. Such a reward scores -inf.")

    def scores(self, episodes: list[Episode], theirs: Iterable[Episode] = ()) -> dict[str, Any]:
        """As `eval --json` has them."""
        task = self.task
        by_seed = {episode.seed: episode for episode in theirs}
        episodes.sort(key=lambda episode: episode.seed)
        for episode in episodes:
            episode.baseline = by_seed.get(episode.seed)
        scores = {"env": task.env_id, "task": str(task), "env_kwargs": task.kwargs, "seed": self.seeds[0]}
        scores |= summarise(episodes, self.goals)
        scores["has_range"] = all(has_range(saved.observations) for saved in self.model.policies.values())
        scores["status"] = dict(
            zip(STATUSES, (self.status_counts / max(self.status_counts.sum(), 1)).tolist(), strict=True)
        )
        if by_seed:
            scores["baseline"] = against_baseline(self.rule, episodes, self.goals, self.model.outliers)
        for extension in self.source.extensions:
            scores |= extension.summary(task.env_id, episodes)
        return scores
