"""Runs a prepared run from start to end: signals, budgets, checkpoints and the final account."""

import contextlib
import dataclasses
import math
import shlex
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from hogwild import model_store
from hogwild.checkpoint import Checkpoint
from hogwild.child import STOP_SIGNALS
from hogwild.config import Config
from hogwild.console import Console
from hogwild.crew import Crew, RecurringFault
from hogwild.errors import one_line
from hogwild.job import Evaluated
from hogwild.publishing import Rematch, publish_model
from hogwild.recorder import Recorder
from hogwild.run_folder import Result, RunFolder
from hogwild.shared_state import Phase, SharedState
from hogwild.task_id import TaskId
from hogwild.utils import format_duration, format_score

# How long the last evaluation may run past --max-seconds.
LAST_LOOK_SECONDS = 5.0


@contextlib.contextmanager
def catching_signals() -> Iterator[list[int]]:
    """Collect stop signals in a list instead of acting on them, so that none can cut a save short."""
    received: list[int] = []
    previous: dict[int, Any] = {}
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup is respected
                previous[number] = signal.signal(number, lambda caught, _: received.append(caught))
    try:
        yield received
    finally:
        for caught, handler in previous.items():
            signal.signal(caught, handler)


class Supervisor:
    def __init__(
        self,
        shared: SharedState,
        folder: RunFolder,
        console: Console,
        signals: list[int],
        hire: Callable[[Callable[[object], None]], Crew],
    ) -> None:
        """`hire` makes the crew, given where to deliver its messages."""
        self.config, self.shared, self.folder, self.console, self.signals = (
            shared.config,
            shared,
            folder,
            console,
            signals,
        )
        self.recorder = Recorder(folder, shared, console, shared.snapshot())
        self.crew = hire(self._receive)
        self.save_at = 0.0
        self.rematch: Rematch | None = None
        self.solved = self.saving_fails = False

    def run(self) -> Result:
        error, interrupted = None, False
        try:
            interrupted = not self._supervise()
            error = None if interrupted or self.solved else self.crew.unresolved_error()
        except RecurringFault as fault:
            error = str(fault)
        except Exception:
            error = f"The supervisor raised an error:\n{traceback.format_exc().rstrip()}"
        finally:
            if interrupted:
                self.console.say("Stopping and saving. Press Ctrl-C again to hurry.")
            self.crew.stop(impatient=lambda: len(self.signals) > 1)
        return self._conclude(error, interrupted)

    def _supervise(self) -> bool:
        """Returns whether the run reached its end, rather than being told to stop."""
        shared, crew = self.shared, self.crew
        give_up_at = math.inf
        while not self.signals:
            if time.monotonic() >= self.save_at:
                self._save_periodically()
            crew.tend()
            self.recorder.tick()
            if crew.evaluator_done or time.monotonic() > give_up_at:
                return True
            if shared.phase < Phase.OUT_OF_TIME and shared.seconds >= (self.config.training.max_seconds or math.inf):
                shared["phase"][0], give_up_at = Phase.OUT_OF_TIME, time.monotonic() + LAST_LOOK_SECONDS
            elif shared.phase == Phase.TRAINING and crew.workers_done:
                shared["phase"][0] = Phase.FINISHING
        return False

    def _receive(self, message: object) -> None:
        self.recorder.receive(message)
        if isinstance(message, Rematch):
            self.rematch = message
        if not isinstance(message, Evaluated):
            return
        if self.config.eval.interval_frames:
            self.save_at = 0.0
        if message.evaluation.solved:
            self.solved = True
            if self.config.eval.stop_when_solved:
                self.shared["phase"][0] = max(self.shared.phase, Phase.FINISHING)
            elif best := self.folder.load_best():
                reward, task = format_score(message.evaluation.mean), TaskId.of(self.config)
                self.console.say(f"Confirmed {reward} on {task}. Training goes on.", "green")
                publish(best, self.config, self.console)

    def _save(self) -> str | None:
        """Write latest.dat, or return what went wrong."""
        state = self.shared.snapshot()
        try:
            self.folder.save_latest(state)
        except OSError as error:
            return f"Could not save {self.folder.latest}: {error.strerror or error}. The previous file is intact."
        self.recorder.saved(state)
        return None

    def _save_periodically(self) -> None:
        problem = self._save()
        if problem and not self.saving_fails:
            self.console.warn(f"{problem} Training goes on, and so do the attempts to save.")
        self.saving_fails = bool(problem)
        self.save_at = time.monotonic() + self.config.training.checkpoint_seconds

    def _why_no_score(self, interrupted: bool) -> str:
        if interrupted:
            return "There is no score: the run was stopped before a greedy episode had ended."
        if self.shared.seconds < (self.config.training.max_seconds or math.inf):
            return f"There is no score: {self.folder.best} could not be saved."
        return (
            f"There is no score: no greedy episode ended within --max-seconds and {LAST_LOOK_SECONDS:g} s more. "
            f"Resume with more time, or score the model with: {shlex.join(['hogwild', 'eval', str(self.folder.path)])}"
        )

    def _conclude(self, error: str | None, interrupted: bool) -> Result:
        self.recorder.flush()
        try:
            problem = self._save()
        except FloatingPointError as spoilt:
            problem = f"{self.folder.latest} keeps its last good state, because {spoilt}."
        error = "\n".join(text for text in (problem, error) if text) or None
        best = self.folder.load_best()
        result = account(self.folder, self.shared.snapshot(), best)
        if error:
            result = dataclasses.replace(result, status="failed", error=error)
        elif interrupted and not (result.solved and self.config.eval.stop_when_solved):
            result = dataclasses.replace(result, status="interrupted", signal=self.signals[0])
        if not (best or error):
            result = dataclasses.replace(result, note=self._why_no_score(interrupted))
        if best and not error and (best.counters.steps or self.config.training.load):
            publish(best, self.config, self.console, self.rematch)
        try:
            self.folder.write_summary(result)
        except OSError as failure:
            result = dataclasses.replace(
                result, status="failed", error=f"Could not write the summary: {one_line(failure)}"
            )
        self.recorder.close(result.exit_code)
        announce(result, self.console)
        return result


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
