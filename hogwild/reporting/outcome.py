"""How a run ended: its result, the last lines printed, and its published model."""

import shlex
from collections.abc import Sequence

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.sources import named_code
from hogwild.envs.task_id import TaskId
from hogwild.envs.user_code import FACTORY
from hogwild.reporting.console import Console
from hogwild.storage import model_store
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.metrics import Record, series
from hogwild.storage.publishing import Rematch, publish_model
from hogwild.storage.run_folder import Result, RunFolder
from hogwild.utils import format_duration, format_score, short_path

BARS, SPARKLINE_WIDTH = "▁▂▃▄▅▆▇█", 30


def publish(best: Checkpoint, config: Config, console: Console, rematch: Rematch | None = None) -> None:
    path = model_store.task_path(config.output.save_model_dir, TaskId.of(best.config))
    try:
        path, reason, moved_to = publish_model(best, path, rematch)
    except OSError as error:
        return console.warn(f"Could not publish to {path}: {error.strerror}.")
    if moved_to:
        console.say(f"The model at {path} was scored on another task or other code. It is kept as {moved_to}.")
    console.say(f"Kept the existing {path}: {reason}." if reason else f"Published as {path}.")


def account(folder: RunFolder, state: Checkpoint, best: Checkpoint | None) -> Result:
    """The result of a run that reached its end. Only the score inside best.dat can make it solved."""
    counters, evaluation = state.counters, best.evaluation if best else None
    return Result(
        status="solved" if evaluation and evaluation.solved else "finished",
        steps=counters.steps,
        seconds=round(counters.seconds, 3),
        steps_per_second=round(counters.steps / max(counters.seconds, 1e-9), 1),
        best_reward=evaluation.mean if evaluation else None,
        restarts=counters.restarts,
        run_dir=folder.path,
        best_model=folder.best if best else folder.latest,
        best_episodes=evaluation.episodes if evaluation else None,
        nonfinite=counters.nonfinite,
        eval_steps=counters.eval_steps,
        task=str(TaskId.of((best or state).config)),
    )


def sparkline(values: list[float]) -> str:
    means = np.array([part.mean() for part in np.array_split(np.array(values), min(len(values), SPARKLINE_WIDTH))])
    return "".join(BARS[round(level)] for level in (len(BARS) - 1) * (means - means.min()) / (np.ptp(means) or 1))


def next_steps(result: Result, config: Config, records: list[Record]) -> list[str]:
    """The training curve in one line, and the commands to look further."""
    folder, returns = str(short_path(result.run_dir)), [point.value for point in series(records, "train/reward_mean")]
    lines = (
        [f"Training return: {format_score(returns[0])} {sparkline(returns)} {format_score(returns[-1])}"]
        if len(returns) > 1
        else []
    )
    code = [word for flag, name in named_code(config) for word in (f"--{flag}", name.replace(FACTORY, "FILE.py"))]
    return [
        *lines,
        f"Watch it: {shlex.join(['hogwild', 'play', folder, *code])}",
        f"Plot it: {shlex.join(['hogwild', 'plot', folder])}",
    ]


def announce(result: Result, console: Console, closing: Sequence[str] = ()) -> None:
    for finding in result.findings:
        (console.say if finding["name"] == "still_rising" else console.warn)(finding["message"])
    if result.error:
        console.error(result.error)
    if result.note:
        console.warn(result.note)
    if any(result.nonfinite.values()):
        counts = ", ".join(f"{count:,} {kind}" for kind, count in result.nonfinite.items() if count)
        console.warn(f"NaN or infinity was met in {counts}.")
    text = f"{result.status.capitalize()} after {result.steps:,} steps in {format_duration(result.seconds)}"
    if result.best_reward is not None:
        text += f"; best mean reward {format_score(result.best_reward)} over {result.best_episodes} episodes"
        text += f" of {result.task}" if result.task else ""
    if result.eval_steps:
        text += f"; evaluation took {result.eval_steps:,} more steps"
    if result.restarts:
        text += f"; processes replaced: {result.restarts}"
    console.say(text + ".", {"solved": "green", "failed": "red", "interrupted": "yellow"}.get(result.status))
    if result.steps and (result.best_reward is not None or not result.error):
        for line in closing:
            console.say(line)
        console.say(f"Model: {result.best_model}")
