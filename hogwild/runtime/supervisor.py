"""Runs a prepared run from start to end: signals, budgets, checkpoints and the final account."""

import json
import math
import shlex
import time
import traceback
from collections.abc import Callable, Sequence

from hogwild.envs.task_id import TaskId
from hogwild.errors import one_line
from hogwild.evaluation.evaluating import SCORE_SHARE
from hogwild.reporting.callbacks import Callback
from hogwild.reporting.console import Console
from hogwild.reporting.outcome import account, announce, next_steps, publish
from hogwild.reporting.recorder import Recorder
from hogwild.reporting.verdicts import broken_limits
from hogwild.runtime.pool import ProcessPool, RecurringFault
from hogwild.shared.messages import Evaluated, FinalScore
from hogwild.shared.state import LAST_LOOK_SECONDS, Phase, SharedState
from hogwild.storage.run_folder import Result, RunFolder
from hogwild.utils import format_cut, format_score


class Supervisor:
    def __init__(
        self,
        shared: SharedState,
        folder: RunFolder,
        console: Console,
        signals: list[int],
        make_pool: Callable[[Callable[[object], None]], ProcessPool],
        callbacks: Sequence[Callback],
    ) -> None:
        """`make_pool` is given where to deliver the children's messages."""
        self.config = shared.config
        self.shared = shared
        self.folder = folder
        self.console = console
        self.signals = signals
        self.recorder = Recorder(folder, shared, console, callbacks)
        self.pool = make_pool(self._receive)
        self.save_at = 0.0
        self.give_up_at = math.inf
        self.final: FinalScore | None = None
        self.solved = False

    def run(self) -> Result:
        error = None
        interrupted = False
        try:
            interrupted = not self._supervise()
            error = None if interrupted or self.solved else self.pool.unresolved_error()
        except RecurringFault as fault:
            error = str(fault)
        except Exception:
            error = f"The supervisor raised an error:\n{traceback.format_exc().rstrip()}"
        finally:
            if interrupted:
                self.console.say("Stopping and saving. Press Ctrl-C again to hurry.")
            self.pool.stop(impatient=lambda: len(self.signals) > 1)
        return self._conclude(error, interrupted)

    def _supervise(self) -> bool:
        """Returns whether the run reached its end, rather than being told to stop."""
        shared = self.shared
        pool = self.pool
        self.recorder.start()
        while not self.signals:
            if time.monotonic() >= self.save_at:
                self._save_periodically()
            pool.poll()
            self.recorder.tick()
            if (
                pool.evaluator_done
                or self.recorder.callbacks.error
                or (shared.cells.phase == Phase.OUT_OF_TIME and time.monotonic() > self.give_up_at)
            ):
                return True
            if shared.cells.phase < Phase.OUT_OF_TIME and self._is_out_of_time():
                shared.cells.phase = Phase.OUT_OF_TIME
                self.give_up_at = time.monotonic() + max(shared.seconds_left, LAST_LOOK_SECONDS)
            elif shared.cells.phase == Phase.TRAINING and pool.workers_done:
                shared.cells.phase = Phase.FINISHING
        return False

    def _is_out_of_time(self) -> bool:
        """Whether training must end now, for the last evaluation to end in time."""
        limit = self.config.most_seconds
        early = max(self.shared.cells.closing_seconds - LAST_LOOK_SECONDS / 2, 0)
        return self.shared.seconds >= limit - min(early, SCORE_SHARE * limit)

    def _receive(self, message: object) -> None:
        self.recorder.receive(message)
        if isinstance(message, FinalScore):
            self.final = message
        if not isinstance(message, Evaluated):
            return
        if self.config.eval.interval_frames:
            self.save_at = 0.0
        if message.evaluation.solved:
            self.solved = True
            if self.config.eval.stop_when_solved:
                self.shared.cells.phase = max(self.shared.cells.phase, Phase.FINISHING)
            elif best := self.folder.load_best():
                reward = format_score(message.evaluation.mean)
                task = TaskId.of(self.config)
                self.console.say(
                    f"Confirmed {reward}{format_cut(message.evaluation.capped)} on {task}. Training goes on.", "green"
                )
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
        if problem := self._save():
            self.recorder.warn_once(problem, f"{problem} Training goes on, and so do the attempts to save.")
        self.save_at = time.monotonic() + self.config.training.checkpoint_seconds

    def _why_no_score(self, interrupted: bool) -> str:
        if interrupted:
            return "There is no score: the run was stopped before a greedy episode had ended."
        if self.shared.seconds < self.config.most_seconds:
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
        error = "\n".join(text for text in (problem, self.recorder.callbacks.error, error) if text) or None
        best = self.folder.load_best()
        result = account(self.folder, self.shared.snapshot(), best)
        final = self.final if best and self.final and self.final.steps == best.counters.steps else None
        if final:
            result.final = final.summary()
            result.limits = final.score.requirements
            result.baseline = json.loads(json.dumps(final.baseline))
        broken = broken_limits(result.limits)
        if error:
            result.status = "failed"
            result.error = error
        elif interrupted and not (result.solved and self.config.eval.stop_when_solved):
            result.status = "interrupted"
            result.signal = self.signals[0]
        result.findings = broken + ([] if error else self.recorder.findings(not interrupted, final))
        if broken:  # before anything else that the end of the run says
            self.recorder.warn_once(broken[0]["name"], broken[0]["message"])
        if not (best or error):
            result.note = self._why_no_score(interrupted)
        if best and not error and (best.counters.steps or self.config.training.load):
            if final and final.score.episodes >= (result.best_episodes or 0) / 2:  # luck flatters this score less
                best.evaluation = final.score
            publish(best, self.config, self.console)
        try:
            self.folder.write_summary(result)
        except OSError as failure:
            result.status = "failed"
            result.error = f"Could not write the summary: {one_line(failure)}"
        self.recorder.close(result.exit_code)
        announce(result, self.console, next_steps(result, self.config), self.recorder.warned)
        return result
