"""Scores a model, and a baseline beside it."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hogwild.envs.user_code import Code
from hogwild.envs.varying import as_variations, read_variations
from hogwild.errors import UsageError, suggestion
from hogwild.evaluation.play import Episode
from hogwild.playback.request import Named, Opened, PlayRequest, as_rule
from hogwild.playback.varying import sweep
from hogwild.player import Player
from hogwild.runtime.check_process import CheckProcess
from hogwild.runtime.planning.rules import Given
from hogwild.storage.checkpoint import Checkpoint


class Onlooker:
    """Is told how the scoring goes. This one shows nothing."""

    render_mode: str | None = None

    def opened(self, model: Checkpoint, path: Path, opened: Opened) -> None: ...

    def played(self, episode: Episode) -> None: ...


def score_model(request: PlayRequest, baseline: Given | None, onlooker: Onlooker) -> dict[str, Any]:
    """With `vary`, that holds a table of the scores at chosen points."""
    report = _score(request, baseline, onlooker)
    return report | {"vary": vary_table(request, baseline)} if request.vary else report


def vary_table(request: PlayRequest, baseline: Given | None) -> list[dict[str, Any]]:
    def score_at(arguments: dict[str, Any]) -> dict[str, Any]:
        fixed = dataclasses.replace(request, env_kwargs=request.env_kwargs | arguments, vary=())
        return _score(fixed, baseline, Onlooker())

    whole_arguments = request.task(request.open_model()[0])[0].whole_arguments
    return sweep(read_variations(as_variations(request.vary), whole_arguments), score_at)


def _rule_episodes(
    request: PlayRequest, model: Checkpoint, path: Path, rule: Code | None, one_copy: bool
) -> list[Episode]:
    with request.opened(model, path, one_copy=one_copy) as opened:
        return request.rule_episodes(rule, opened)


def _score(request: PlayRequest, baseline: Given | None, onlooker: Onlooker) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        # A process of its own gives the baseline the environment as the model found it, whatever that remembers.
        apart: Callable[..., Any] | None = stack.enter_context(CheckProcess("the baseline")) if baseline else None
        rule, (model, path), episodes = as_rule(baseline, "baseline"), request.open_model(["eval"]), []
        with request.opened(model, path, onlooker.render_mode) as opened:
            onlooker.opened(model, path, opened)
            for episode in request.episodes(model, opened):
                episodes.append(episode)
                onlooker.played(episode)
        episodes.sort(key=lambda episode: episode.seed)
        plain = dataclasses.replace(request, model=bool(request.model) and path, fallback=None)  # type: ignore[arg-type]
        theirs = apart(_rule_episodes, plain, model, path, rule, bool(onlooker.render_mode)) if apart else []
    task = opened.task
    report = {"env": task.env_id, "task": str(task), "env_kwargs": task.kwargs, "seed": request.seed}
    report |= opened.scores(model, episodes, rule, theirs) | {"status": request.status_shares}
    for extension in opened.extensions:
        report |= extension.summary(task.env_id, episodes)
    return report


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
