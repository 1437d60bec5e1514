"""How a run ended: its result, the last lines printed, and its published model."""

import shlex
from collections.abc import Container, Sequence

from hogwild.config.schema import Config
from hogwild.envs.sources import came_from_python, code_flags
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError, one_line
from hogwild.paths import short_path
from hogwild.reporting.console import Console
from hogwild.reporting.verdicts import baseline_line, limit_line
from hogwild.storage import model_store
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.publishing import publish_model
from hogwild.storage.run_folder import Result, RunFolder
from hogwild.utils import counted, format_cut, format_duration, format_interval, format_score


def publish(best: Checkpoint, config: Config, console: Console) -> None:
    path = model_store.task_path(config.output.save_model_dir, TaskId.of(best.config))
    try:
        console.say(publish_model(best, path))
    except (OSError, UsageError) as error:
        console.warn(f"Could not publish to {path}: {one_line(error)}")


def account(folder: RunFolder, state: Checkpoint, best: Checkpoint | None) -> Result:
    """The result of a run that reached its end. Only the score inside best.dat can make it solved."""
    counters = state.counters
    result = Result(
        status="finished",
        steps=counters.steps,
        seconds=round(counters.seconds, 3),
        steps_per_second=round(counters.steps / max(counters.seconds, 1e-9), 1),
        best_reward=None,
        restarts=counters.restarts,
        run_dir=folder.path,
        best_model=folder.best if best else folder.latest,
        nonfinite=counters.nonfinite,
        eval_steps=counters.eval_steps,
        task=str(TaskId.of((best or state).config)),
    )
    if best and (score := best.evaluation):
        result.status = "solved" if score.solved else "finished"
        result.best_reward = score.mean
        result.best_episodes = score.episodes
        result.best_capped = score.capped
        # The episodes that chose a model confirm nothing.
        result.limits = {name: report | {"confirmed": score.solved} for name, report in score.requirements.items()}
    return result


def next_steps(result: Result, config: Config) -> list[str]:
    """The commands to look further."""
    folder = str(short_path(result.run_dir))
    if came_from_python(config):
        code = "".join(f", {role}={name.rpartition(':')[2]}" for role, name in config.network.own_code.items())
        return [f"Use it: hogwild.Agent.load({folder!r}{code})", f"Plot it: hogwild.plot({folder!r})"]
    return [
        f"Watch it: {shlex.join(['hogwild', 'play', folder, *code_flags(config)])}",
        f"Plot it: {shlex.join(['hogwild', 'plot', folder])}",
    ]


def score_line(result: Result) -> str | None:
    """The score to quote, or else the one that chose the model, with that caveat."""
    task = f" of {result.task}" if result.task else ""
    if final := result.final:
        mean = format_score(final["mean_reward"]) + format_interval(final["interval"])
        episodes = counted(final["episodes"], "fresh episode") + format_cut(final["capped_episodes"])
        failures = f" {final['failures']:,} of them ended in failure." if final.get("failures") else ""
        model = f"The saved model, from step {final['steps']:,},"
        return f"{model} has a mean reward of {mean} over {episodes}{task}.{failures}"
    if result.best_reward is None:
        return None
    return (
        f"The saved model had the best mean reward, {format_score(result.best_reward)} over "
        f"{counted(result.best_episodes or 0, 'episode')}{format_cut(result.best_capped)}{task}. "
        "Those episodes chose it, and may flatter it: hogwild eval gives a score to quote."
    )


def announce(result: Result, console: Console, closing: Sequence[str] = (), told: Container[str] = ()) -> None:
    """`told` names the findings that were printed while the run was live."""
    for finding in result.findings:
        if finding["name"] not in told:
            (console.say if finding["name"] == "still_rising" else console.warn)(finding["message"])
    if result.error:
        console.error(result.error)
    if result.note:
        console.warn(result.note)
    if any(result.nonfinite.values()):
        counts = ", ".join(f"{count:,} {kind}" for kind, count in result.nonfinite.items() if count)
        console.warn(f"NaN or infinity was met in {counts}.")
    text = f"{result.status.capitalize()} after {result.steps:,} steps in {format_duration(result.seconds)}"
    if result.eval_steps:
        text += f"; evaluation took {result.eval_steps:,} more steps"
    if result.restarts:
        text += f"; processes replaced: {result.restarts}"
    console.say(text + ".", {"solved": "green", "failed": "red", "interrupted": "yellow"}.get(result.status))
    if line := score_line(result):
        console.say(line)
    if result.baseline:
        console.say(baseline_line(result.baseline))
    for name, report in result.limits.items():
        console.say(limit_line(name, report))
    if any(report["kept"] for report in result.limits.values()):
        console.say("That is statistical evidence from the simulator, and no guarantee.")
    if result.steps and (result.best_reward is not None or not result.error):
        for line in closing:
            console.say(line)
        console.say(f"Model: {result.best_model}")
