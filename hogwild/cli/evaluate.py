"""hogwild eval: scores a model."""

import argparse
import contextlib
import ctypes
import ctypes.util
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hogwild.cli.playing import (
    episode_line,
    named_rule,
    opened_task,
    prepare_drawing,
    requested_episodes,
    requested_source,
)
from hogwild.config.schema import Config
from hogwild.config.yaml_text import BOOLEANS
from hogwild.envs.scenario import packaged_scenarios
from hogwild.envs.sources import EnvSource
from hogwild.envs.task_id import TaskId
from hogwild.envs.user_code import Code
from hogwild.errors import UsageError
from hogwild.evaluation.baseline import comparison, play_baseline
from hogwild.evaluation.episodes import Episode, summarise
from hogwild.evaluation.robustness import scenario_summary, write_summary
from hogwild.reporting.console import Console
from hogwild.runtime.check_process import CheckProcess
from hogwild.runtime.preflight import opened_env
from hogwild.utils import (
    counted,
    env_file_name,
    format_cut,
    format_interval,
    format_score,
    open_episode_log,
    seed_globals,
)


def _episode_log(folder: Path | None, task: TaskId) -> Any:
    try:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            (path := folder / f"{env_file_name(task.env_id)}_mon_log").open("a").close()
            return open_episode_log(path)
    except OSError as error:
        raise UsageError(f"Cannot write to {error.filename}: {error.strerror}.") from None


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


def _baseline_episodes(source: EnvSource, config: Config, rule: Code | None, seeds: list[int]) -> list[Episode]:
    seed_globals(seeds[0] % 2**63)
    with opened_env(source, config) as env:
        return play_baseline(env, rule, seeds)


def _lead_words(baseline: dict[str, Any]) -> str:
    if baseline["difference"] is None:
        return "A score of -inf leaves no difference to give."
    text = f"The model's minus that: {format_score(baseline['difference'])}{format_interval(baseline['interval'])}"
    if not baseline["paired"]:
        return f"{text}. The same seeds began differently, so the episodes are not paired."
    return text if baseline["interval"] else f"{text}. There is no interval, since no two episodes differ."


def _evaluate_one(arguments: argparse.Namespace, console: Console) -> dict[str, Any]:
    # A process of its own gives the baseline the environment as the model found it, whatever that remembers.
    with (
        CheckProcess(f"the baseline {arguments.baseline}") if arguments.baseline else contextlib.nullcontext() as apart
    ):
        return _score(arguments, console, apart)


def _score(arguments: argparse.Namespace, console: Console, apart: CheckProcess | None) -> dict[str, Any]:
    played, logs, baseline = [], arguments.log_dir and arguments.log_dir.absolute(), None
    rule = named_rule(arguments.baseline, "baseline")
    with opened_task(arguments, "eval", "human" if arguments.render else None) as (model, env, task):
        log = _episode_log(logs, task)
        for episode in requested_episodes(arguments, model, env):
            played.append((episode, getattr(env.adapter.first, "changes", 0) if task.scenario.parameters else 0))
            console.say(episode_line(episode))
            if log:
                log.info(f"{task}, {episode_line(episode)}")
    if apart:
        ours = [episode for episode, _ in played]
        given = requested_source(arguments, model), model.config, rule, [episode.seed for episode in ours]
        baseline = comparison(rule, ours, apart(_baseline_episodes, *given))
    summary: dict[str, Any] = {"env": task.env_id, "task": str(task), "env_kwargs": task.kwargs, "seed": arguments.seed}
    summary |= summarise([episode for episode, _ in played])
    mean, deviation, iqm = (format_score(summary[f"{name}_reward"]) for name in ("mean", "std", "iqm"))
    spread = "" if mean == "-inf" else f", standard deviation {deviation}"
    episodes = counted(arguments.num_episodes, "episode") + format_cut(summary["capped_episodes"])
    console.say(f"{task}: mean reward {mean}{spread}, interquartile mean {iqm} over {episodes}")
    if summary["info"]:
        console.say(f"Means of the last info: {_numbers(summary['info'])}")
    if baseline:
        summary["baseline"] = baseline
        console.say(
            f"Baseline {baseline['name']}: mean reward {format_score(baseline['mean_reward'])} on the same seeds"
            f"{format_cut(baseline['capped_episodes'])}. {_lead_words(baseline)}"
        )
        if baseline["info"]:
            console.say(f"Means of its last info: {_numbers(baseline['info'])}")
    if task.scenario.parameters:
        report = scenario_summary(task.env_id, task.scenario, played) | {"task": str(task)}
        console.say(f"Summary: {write_summary(report, arguments.results_dir)}")
        summary |= report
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
        if getattr(arguments, "scenario.name") != "all":
            summary = _evaluate_one(arguments, console)
        elif arguments.model or getattr(arguments, "env.id"):
            raise UsageError("--scenario all plays each environment's published model, so it takes no model or --env.")
        else:
            each = {
                name: argparse.Namespace(**vars(arguments) | {"scenario.name": name}) for name in packaged_scenarios()
            }
            summary = {name: _evaluate_one(own, console) for name, own in each.items()}
    if arguments.json:
        print(json.dumps(summary, default=repr))
