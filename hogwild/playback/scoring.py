"""Scores a model, and a baseline beside it."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from hogwild.envs.user_code import Named, check_arguments
from hogwild.envs.varying import read_variations
from hogwild.evaluation.play import Episode
from hogwild.playback.playing import Playback
from hogwild.playback.request import PlayRequest
from hogwild.playback.varying import sweep
from hogwild.player import Player
from hogwild.runtime.planning.rules import Given
from hogwild.runtime.process import CheckProcess


def _baseline_episodes(playback: Playback, one_copy: bool) -> list[Episode]:
    return list(playback.episodes("baseline", (lambda envs: envs) if one_copy else None))


def score_model(
    request: PlayRequest,
    episodes: Callable[[Playback], Iterable[Episode]] = lambda playback: playback.episodes("model"),
    one_copy: bool = False,
) -> dict[str, Any]:
    """`episodes` plays the model's, and may show them. With `vary`, the scores hold a table of chosen points."""
    # A process of its own gives the baseline the environment as the model found it, whatever that remembers.
    with CheckProcess("the baseline") if request.baseline else contextlib.nullcontext() as apart:
        playback = Playback(request, "eval")
        ours = list(episodes(playback))
        scores = playback.scores(ours, apart(_baseline_episodes, playback, one_copy) if apart else ())
    return scores | {"vary": vary_table(request, playback)} if request.vary else scores


def vary_table(request: PlayRequest, playback: Playback) -> list[dict[str, Any]]:
    def score_at(arguments: dict[str, Any]) -> dict[str, Any]:
        return score_model(replace(request, env_kwargs=request.env_kwargs | arguments, vary=()))

    return sweep(read_variations(playback.config.env.vary, playback.source.whole_arguments), score_at)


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
    check_arguments(PlayRequest, options, "evaluate")
    return json.loads(json.dumps(score_model(PlayRequest(model, env, baseline, **options)), default=repr))
