"""hogwild eval: scores a model."""

import argparse
import contextlib
import ctypes
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hogwild.cli.playing import begin_playing, play_request, prepare_drawing, short_task
from hogwild.config.yaml_text import BOOLEANS
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError, file_errors
from hogwild.evaluation.play import Episode
from hogwild.paths import env_file_name
from hogwild.playback import varying
from hogwild.playback.request import Opened, episode_line
from hogwild.playback.scoring import Onlooker, score_model
from hogwild.reporting.console import Console
from hogwild.reporting.tables import plain_table
from hogwild.reporting.verdicts import failure_words, limit_line, status_line
from hogwild.storage.checkpoint import Checkpoint
from hogwild.utils import counted, format_cut, format_interval, format_score, open_episode_log


@file_errors("write to")
def _episode_log(folder: Path, task: TaskId) -> Any:
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / f"{env_file_name(task.env_id)}_mon_log").open("a").close()
    return open_episode_log(path)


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


def _numbers(info: dict[str, float]) -> str:
    return ", ".join(f"{key} {format_score(value)}" for key, value in info.items())


class _Printer(Onlooker):
    def __init__(self, arguments: argparse.Namespace, console: Console) -> None:
        self.arguments, self.console, self.render_mode = arguments, console, "human" if arguments.render else None
        self.logs = arguments.log_dir and arguments.log_dir.absolute()

    def opened(self, model: Checkpoint, path: Path, opened: Opened) -> None:
        begin_playing(self.arguments, model, path, opened, in_window=self.arguments.render)
        self.task, self.log = opened.task, self.logs and _episode_log(self.logs, opened.task)

    def played(self, episode: Episode) -> None:
        self.console.say(episode_line(episode))
        if self.log:
            self.log.info(f"{self.task}, {episode_line(episode)}")


def _lead_words(baseline: dict[str, Any]) -> str:
    if baseline["difference"] is None:
        return failure_words(baseline) or "A score of -inf leaves no difference to give."
    text = f"The model's minus that: {format_score(baseline['difference'])}{format_interval(baseline['interval'])}"
    if not baseline["paired"]:
        return f"{text}. The same seeds began differently, so the episodes are not paired."
    return text if baseline["interval"] else f"{text}. There is no interval, since no two episodes differ."


def _say_worst_cases(scores: dict[str, Any], console: Console) -> None:
    lowest = ", ".join(f"{format_score(item['reward'])} (seed {item['seed']})" for item in scores["worst_episodes"])
    console.say(f"  Lowest returns: {lowest}")
    if scores["failures"]:
        console.say(f"  Ended in failure: {counted(scores['failures'], 'episode')}")
    if ranges := [f"{key} {low:.4g} to {high:.4g}" for key, (low, high) in scores["info_range"].items()]:
        console.say(f"  Over all steps: {', '.join(ranges)}")
    for name, report in scores["limits"].items():
        console.say(f"  {limit_line(name, report)} Worst seeds: {', '.join(map(str, report['worst_seeds']))}")


def _evaluate_one(arguments: argparse.Namespace, console: Console) -> dict[str, Any]:
    summary = score_model(play_request(arguments), arguments.baseline, printer := _Printer(arguments, console))
    mean, deviation, iqm = (format_score(summary[f"{name}_reward"]) for name in ("mean", "std", "iqm"))
    spread = "" if mean == "-inf" else f", standard deviation {deviation}"
    episodes = counted(arguments.num_episodes, "episode") + format_cut(summary["capped_episodes"])
    console.say(f"{summary['task']}: mean reward {mean}{spread}, interquartile mean {iqm} over {episodes}")
    if summary["info"]:
        console.say(f"Means of the last info: {_numbers(summary['info'])}")
    _say_worst_cases(summary, console)
    console.say(f"  {status_line(summary)}{' The fallback acted on those.' * bool(arguments.fallback)}")
    if baseline := summary.get("baseline"):
        console.say(
            f"Baseline {baseline['name']}: mean reward {format_score(baseline['mean_reward'])} on the same seeds"
            f"{format_cut(baseline['capped_episodes'])}. {_lead_words(baseline)}"
        )
        if baseline["info"]:
            console.say(f"Means of its last info: {_numbers(baseline['info'])}")
        _say_worst_cases(baseline, console)
    if rows := summary.get("vary"):
        console.say(plain_table(varying.cells(rows)))
        path = arguments.results_dir / f"{env_file_name(printer.task.env_id)}_vary.png"
        from hogwild.reporting.drawing import save_to

        save_to(varying.draw(rows, short_task(printer.task)), path)
        console.say(f"Plot: {path}")
    if "aggregate" in summary:
        from hogwild.extensions.scenarios.summary import write_summary

        report = {
            key: summary[key] for key in ("env", "scenario", "notify", "parameters", "aggregate", "per_episode", "task")
        }
        console.say(f"Summary: {write_summary(report, arguments.results_dir)}")
    return summary


def evaluate(arguments: argparse.Namespace) -> None:
    console = Console(quiet=arguments.json)
    if arguments.render and arguments.render.lower() not in BOOLEANS:  # `--render model.dat`
        if arguments.model:
            raise UsageError(f"--render takes true or false, not {arguments.render!r}.")
        arguments.model, arguments.render = arguments.render, "true"
    arguments.render = bool(arguments.render) and BOOLEANS[arguments.render.lower()]
    if arguments.render:
        prepare_drawing(in_window=True)
    with _stdout_to_stderr() if arguments.json else contextlib.nullcontext():
        if getattr(arguments, "scenario.name", None) != "all":
            summary = _evaluate_one(arguments, console)
        elif arguments.model or getattr(arguments, "env.id"):
            raise UsageError("--scenario all plays each environment's published model, so it takes no model or --env.")
        else:
            from hogwild.extensions.scenarios.scenario import packaged_scenarios

            each = {
                name: argparse.Namespace(**vars(arguments) | {"scenario.name": name}) for name in packaged_scenarios()
            }
            summary = {name: _evaluate_one(own, console) for name, own in each.items()}
    if arguments.json:
        print(json.dumps(summary, default=repr))
