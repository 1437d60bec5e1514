"""How a run ended: its result, the last lines printed, and its published model."""

from hogwild.config.schema import Config
from hogwild.envs.task_id import TaskId
from hogwild.reporting.console import Console
from hogwild.storage import model_store
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.publishing import Rematch, publish_model
from hogwild.storage.run_folder import Result, RunFolder
from hogwild.utils import format_duration, format_score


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
        task=str(TaskId.of((best or state).config)),
    )


def announce(result: Result, console: Console) -> None:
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
    if result.restarts:
        text += f"; processes replaced: {result.restarts}"
    console.say(text + ".", {"solved": "green", "failed": "red", "interrupted": "yellow"}.get(result.status))
    if result.steps and (result.best_reward is not None or not result.error):
        console.say(f"Model: {result.best_model}")
