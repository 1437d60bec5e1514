"""Scores a model, and a baseline beside it."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.creation import create_simulator
from hogwild.envs.failures import FailureDetector
from hogwild.envs.limits import Meter, limits_of
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.sources import EnvSource
from hogwild.envs.task_id import TaskId
from hogwild.envs.user_code import Code
from hogwild.envs.varying import as_variations, read_variations
from hogwild.errors import UsageError, suggestion
from hogwild.evaluation.baseline import play_baseline, verdict
from hogwild.evaluation.batch_episodes import BatchBaseline, length_limit, play_batches
from hogwild.evaluation.episodes import Episode, mark_failures, summarise
from hogwild.evaluation.robustness import scenario_summary
from hogwild.playback.request import Named, PlayRequest, as_rule
from hogwild.playback.varying import sweep
from hogwild.player_util import Player
from hogwild.runtime.check_process import CheckProcess
from hogwild.runtime.planning.rules import Given
from hogwild.runtime.preflight import opened_env
from hogwild.storage.checkpoint import Checkpoint
from hogwild.utils import env_file_name, seed_globals


class Onlooker:
    """Is told how the scoring goes. This one shows nothing."""

    render_mode: str | None = None

    def opened(self, model: Checkpoint, path: Path, env: MultiAgentEnv, task: TaskId) -> None: ...

    def played(self, episode: Episode) -> None: ...


def _baseline_episodes(
    source: EnvSource, config: Config, rule: Code | None, seeds: list[int], batch_size: int | None
) -> list[Episode]:
    seed_globals(seeds[0] % 2**63)
    if batch_size:
        with contextlib.closing(create_simulator(source, config, batch_size)) as simulator:
            player, length = BatchBaseline(simulator, rule, seeds[0]), length_limit(simulator, config)
            return list(play_batches(player, simulator, seeds, length, limits_of(config), with_ranges=True))
    with opened_env(source, config) as env:
        env.observers.append(Meter(limits_of(config), env, with_ranges=True))
        return play_baseline(env, rule, seeds)


def score_model(request: PlayRequest, baseline: Given | None, onlooker: Onlooker) -> dict[str, Any]:
    """With `vary`, that holds a table of the scores at chosen points."""
    report = _score(request, baseline, onlooker)
    return report | {"vary": vary_table(request, baseline)} if request.vary else report


def vary_table(request: PlayRequest, baseline: Given | None) -> list[dict[str, Any]]:
    def score_at(arguments: dict[str, Any]) -> dict[str, Any]:
        fixed = dataclasses.replace(request, env_kwargs=request.env_kwargs | arguments, vary=())
        return _score(fixed, baseline, Onlooker())

    whole_arguments = request.source(request.open_model()[0]).whole_arguments
    return sweep(read_variations(as_variations(request.vary), whole_arguments), score_at)


def _score(request: PlayRequest, baseline: Given | None, onlooker: Onlooker) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        # A process of its own gives the baseline the environment as the model found it, whatever that remembers.
        apart: Callable[..., Any] | None = stack.enter_context(CheckProcess("the baseline")) if baseline else None
        rule, (model, path), played = as_rule(baseline, "baseline"), request.open_model(["eval"]), []
        with request.opened(model, path, onlooker.render_mode) as (env, task):
            onlooker.opened(model, path, env, task)
            batch_size = None if onlooker.render_mode else request.batch_size(env)
            if batch_size and request.limit:
                env.reset(request.seed)
                env.step(env.random_actions(np.random.default_rng(0)))  # for the limits' keys to be checked
            for episode in () if batch_size else request.episodes(model, env):
                played.append((episode, getattr(env.adapter.first, "changes", 0) if task.scenario.parameters else 0))
                onlooker.played(episode)
        for episode in request.batch_episodes(model, batch_size) if batch_size else ():
            played.append((episode, 0))
            onlooker.played(episode)
        episodes = [episode for episode, _ in played]
        theirs = (
            apart(_baseline_episodes, request.source(model), model.config, rule, list(request.seeds), batch_size)
            if apart
            else []
        )
    if model.config.env.detect_failures:
        mark_failures(FailureDetector(), episodes + theirs)
    outliers = model.outliers if env_file_name(task.env_id) == env_file_name(model.config.env_id) else {}
    report = {"env": task.env_id, "task": str(task), "env_kwargs": task.kwargs, "seed": request.seed}
    report |= summarise(episodes, outliers) | {"has_range": model.has_range, "status": request.policy_set.status_shares}
    if theirs:
        report["baseline"] = verdict(rule, episodes, theirs, outliers)
    return report | scenario_summary(task.env_id, task.scenario, played) if task.scenario.parameters else report


def evaluate(
    model: str | os.PathLike[str] | Player | None = None,
    env: Named | None = None,
    baseline: Given | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a model over greedy episodes, and return what `hogwild eval --json` prints.

    model     a .dat file, a run folder or an Agent; by default, the published model of `env`
    env       an id or a function that makes the environment; by default the model's own, if that is an id
    baseline  "random", a rule, another model, or the name of either
    options   eval's flags, with underscores: num_episodes, seed, env_kwargs, wrappers, encoder and so on
    """
    known = [item.name for item in dataclasses.fields(PlayRequest)]
    for name in options.keys() - known:
        raise UsageError(f"evaluate has no argument {name!r}.{suggestion(name, known)}")
    return json.loads(json.dumps(score_model(PlayRequest(model, env, **options), baseline, Onlooker()), default=repr))
