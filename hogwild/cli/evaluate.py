"""hogwild eval: scores a model."""

import argparse
import contextlib
import ctypes
import functools
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hogwild.cli.playing import play_request
from hogwild.config.yaml_text import BOOLEANS
from hogwild.errors import UsageError
from hogwild.evaluation.play import Episode
from hogwild.paths import env_file_name, prepare_log
from hogwild.playback.drawing import episode_line, in_window, prepare_drawing
from hogwild.playback.playing import Playback
from hogwild.playback.scoring import score_model
from hogwild.playback.varying import vary_cells, vary_picture
from hogwild.reporting.console import Console
from hogwild.reporting.tables import plain_table
from hogwild.reporting.verdicts import baseline_line, limit_lines, lowest_returns, status_line
from hogwild.utils import counted, format_cut, format_score, open_episode_log, write_json, write_output


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Whatever an environment prints, from Python or from C, must not get into the JSON."""
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(original, 1)
        os.close(original)


def _episodes(arguments: argparse.Namespace, console: Console, playback: Playback) -> Iterator[Episode]:
    console.say(f"Model: {playback.path}")
    log = arguments.log_dir and open_episode_log(prepare_log(arguments.log_dir, playback.task.env_id, "mon_log"))
    for episode in (
        playback.episodes("model", in_window, None, "human") if arguments.render else playback.episodes("model")
    ):
        console.say(episode_line(episode))
        if log:
            log.info(f"{playback.task}, {episode_line(episode)}")
        yield episode


def _score_lines(name: str, scores: dict[str, Any]) -> Iterator[str]:
    mean, deviation, iqm = (format_score(scores[f"{kind}_reward"]) for kind in ("mean", "std", "iqm"))
    spread = "" if mean == "-inf" else f", standard deviation {deviation}"
    episodes = counted(len(scores["episode_rewards"]), "episode") + format_cut(scores["capped_episodes"])
    yield f"{name}: mean reward {mean}{spread}, interquartile mean {iqm} over {episodes}"
    details = {
        "Means of the last info": ", ".join(f"{key} {format_score(value)}" for key, value in scores["info"].items()),
        "Lowest returns": lowest_returns(scores),
        "Ended in failure": scores["failures"] and counted(scores["failures"], "episode"),
        "Over all steps": ", ".join(
            f"{key} {low:.4g} to {high:.4g}" for key, (low, high) in scores["info_range"].items()
        ),
    }
    yield from (f"  {words}: {detail}" for words, detail in details.items() if detail)
    yield from (f"  {line}" for line in limit_lines(scores))


def _evaluate_one(arguments: argparse.Namespace, console: Console, scenario: str | None) -> dict[str, Any]:
    request = replace(play_request(arguments), scenario=scenario)
    folder = arguments.results_dir
    summary = score_model(request, functools.partial(_episodes, arguments, console), arguments.render)
    lines = [*_score_lines(summary["task"], summary)]
    lines.append(f"  {status_line(summary)}{' The fallback acted on those.' * bool(arguments.fallback)}")
    if baseline := summary.get("baseline"):
        lines += [*_score_lines(f"Baseline {baseline['name']}", baseline), f"The model: {baseline_line(baseline)}"]
    if rows := summary.get("vary"):
        name = env_file_name(summary["env"])
        write_output(path := folder / f"{name}_vary.png", vary_picture(rows, name))
        lines += [plain_table(vary_cells(rows)), f"Plot: {path}"]
    if "aggregate" in summary:
        path = folder / f"{env_file_name(summary['env'])}__{summary['notify']}" / "summary.json"
        write_json(path, summary)
        lines.append(f"Summary: {path}")
    console.say("\n".join(lines))
    return summary


def evaluate(arguments: argparse.Namespace) -> None:
    console = Console(quiet=arguments.json)
    if arguments.render and arguments.render.lower() not in BOOLEANS:  # `--render model.dat`
        if arguments.model:
            raise UsageError(f"--render takes true or false, not {arguments.render!r}.")
        arguments.model = arguments.render
        arguments.render = "true"
    arguments.render = bool(arguments.render) and BOOLEANS[arguments.render.lower()]
    if arguments.render:
        prepare_drawing(True)
    with _stdout_to_stderr() if arguments.json else contextlib.nullcontext():
        if arguments.scenario != "all":
            summary = _evaluate_one(arguments, console, arguments.scenario)
        elif arguments.model or arguments.env:
            raise UsageError("--scenario all plays each environment's published model, so it takes no model or --env.")
        else:
            from hogwild.extensions.scenarios.scenario import packaged_scenarios

            summary = {name: _evaluate_one(arguments, console, name) for name in packaged_scenarios()}
    if arguments.json:
        print(json.dumps(summary, default=repr))
