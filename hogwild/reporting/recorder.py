"""Turns the children's reports into the progress line and metric records."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Sequence

from hogwild.errors import UsageError, one_line
from hogwild.paths import short_path
from hogwild.reporting.callbacks import Callback, Callbacks
from hogwild.reporting.console import PLAIN_SECONDS, Console
from hogwild.reporting.diagnosis import diagnose
from hogwild.reporting.sinks import JsonLines, Record, Sink, TensorBoard, WeightsAndBiases
from hogwild.shared.messages import SQUARED_REWARD, Evaluated, FinalScore, Notice, Tally
from hogwild.shared.state import Phase, SharedState
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.metrics import of_last_task, read_records
from hogwild.storage.run_folder import RunFolder
from hogwild.utils import format_duration, format_score

NONFINITE_HANDLING = {
    "observations": "Such values read as their mean, and their steps are not learnt from",
    "rewards": "Such a reward is worse than any finite one, and its episode scores -inf",
    "gradients": "Such updates are skipped",
}


class Recorder:
    def __init__(
        self,
        folder: RunFolder,
        shared: SharedState,
        console: Console,
        start: Checkpoint,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.shared, self.console, self.config = shared, console, shared.config
        self.callbacks = Callbacks(callbacks, shared, folder.env_calls)
        self.sinks: list[Sink] = [JsonLines(folder.metrics), self.callbacks]
        if self.config.output.tensorboard:
            self.sinks.append(TensorBoard(folder.tensorboard, start))
        if self.config.wandb.enabled:
            try:
                self.sinks.append(WeightsAndBiases(folder.path, self.config))
            except Exception as error:
                self.close(2)
                raise UsageError(f"Cannot start W&B: {one_line(error)} Try wandb.mode=offline.") from None
        self.folder, self.diagnosed_at = folder, time.monotonic()
        self.records: list[Record] = []
        with contextlib.suppress(UsageError):
            self.records = of_last_task(read_records(folder.metrics)) if start.counters.resumes else []
        self.tally = Tally()
        self.recorded = (shared.frames, shared.seconds)
        self.history: deque[tuple[int, float]] = deque([self.recorded])
        self.latest_eval: float | None = None
        self.latest_capped = 0
        self.baseline: float | None = None
        self.success: float | None = None
        self.warned: set[str] = set()

    def receive(self, message: object) -> None:
        if isinstance(message, Tally):
            for key, (total, count) in message.sums.items():
                self.tally.add(key, total, count)
        elif isinstance(message, Notice) and message.once:
            self._warn_once(message.text, message.text)
        elif isinstance(message, Notice):
            (self.console.warn if message.warning else self.console.say)(message.text)
        elif isinstance(message, Evaluated):
            self.latest_eval, self.latest_capped = message.evaluation.mean, message.evaluation.capped
            self.baseline = message.metrics.get("baseline/reward_mean")
            self._write(self._training_record() | message.metrics)

    def start(self) -> None:
        """Before any environment has been reset."""
        self.callbacks.call("start", {"steps": self.shared.frames})
        self._schedule_callbacks()

    def _schedule_callbacks(self) -> None:
        """Training waits for them there, so that they come by steps however fast the machine is."""
        if self.callbacks.callbacks:
            frames = self.shared.frames
            self.shared.cells.callbacks_at = frames + max(self.config.output.callback_frames, frames // 100)

    def tick(self) -> None:
        if self.shared.frames >= self.shared.cells.callbacks_at:
            self._write(self._training_record())
            self._schedule_callbacks()
        elif self.shared.seconds - self.recorded[1] >= self.config.output.record_seconds:
            self.flush()
        if time.monotonic() - self.diagnosed_at >= max(PLAIN_SECONDS, self.shared.seconds / 50):
            self.diagnosed_at = time.monotonic()
            for finding in self.findings(ended=False):
                self._warn_once(finding["name"], finding["message"])
        if self.console.progress_due:
            self.console.progress(self._progress())

    def findings(self, ended: bool, final: FinalScore | None = None) -> list[dict[str, str]]:
        return diagnose(self.records, self.config, short_path(self.folder.path), ended, final)

    def flush(self) -> None:
        if self.tally.sums:
            self._write(self._training_record())

    def _training_record(self) -> Record:
        """Means since the last record. A metric with no samples, such as the return, is left out."""
        counters = self.shared.counters()
        record: Record = {"steps": counters.steps, "seconds": round(counters.seconds, 3)}
        if self.tally.sums:
            steps, seconds = self.recorded
            record |= {key: total / count for key, (total, count) in self.tally.sums.items()}
            if (squared := record.pop(SQUARED_REWARD, None)) is not None:
                record["train/reward_std"] = math.sqrt(max(squared - record["train/reward_mean"] ** 2, 0))
            record["train/episodes"] = self.tally.sums.get("train/reward_mean", (0, 0))[1]
            record["train/steps_per_second"] = (counters.steps - steps) / max(counters.seconds - seconds, 1e-9)
            self.tally, self.recorded = Tally(), (counters.steps, counters.seconds)
            if rare := self.shared.cells.rare_size:
                record["control/rare_size"] = rare
                if "rare" not in self.warned:
                    self.warned.add("rare")
                    self.console.say("A rare, huge loss has come up. So that it counts in full, learning slows down.")
        for kind, count in counters.nonfinite.items():
            if count:
                record[f"nonfinite/{kind}"] = count
                self._warn_once(
                    kind, f"NaN or infinity in {kind}. {NONFINITE_HANDLING[kind]}; summary.json counts them."
                )
        return record

    def _pause(self) -> str | None:
        """What the run is doing, if it is not training."""
        played, needed = self.shared.cells.confirmed.tolist()
        training = self.shared.cells.phase == Phase.TRAINING and not self.shared.cells.confirming
        if needed and (self.shared.held or not training):
            return f"confirming, {played} of {needed} episodes"
        return None if training else "evaluating"

    def _progress(self) -> str:
        steps, seconds = now = self.shared.frames, self.shared.seconds
        pause = self._pause()
        if pause:
            self.history.clear()
        self.history.append(now)
        # Start-up is left out of the rate.
        while len(self.history) > 2 and (
            seconds - self.history[1][1] >= 2 * PLAIN_SECONDS or self.history[0][0] == self.history[1][0]
        ):
            self.history.popleft()
        rate = (steps - self.history[0][0]) / max(seconds - self.history[0][1], 1e-9)
        left = (self.config.training.max_seconds or math.inf) - seconds
        if rate and self.config.collector.total_frames:
            left = min(left, (self.config.collector.total_frames - steps) / rate)
        parts = [format_duration(seconds), f"{steps:,} steps"]
        parts.append(pause or (f"{rate:,.0f} steps/s" if rate else "evaluating" if self.shared.held else "collecting"))
        rewards = {"reward": self.shared.recent_return, "greedy": self.latest_eval}
        parts += [f"{name} {format_score(value)}" for name, value in rewards.items() if value is not None]
        parts[-1] += " (cut)" * bool(self.latest_capped)
        if self.baseline is not None:
            parts.append(f"baseline {format_score(self.baseline)}")
        if self.success is not None:
            parts.append(f"success {self.success:.0%}")
        if math.isfinite(left):
            parts.append(f"{format_duration(max(left, 0))} left")
        return " | ".join(parts)

    def _warn_once(self, topic: str, text: str) -> None:
        if topic not in self.warned:
            self.warned.add(topic)
            self.console.warn(text)

    def _each_sink(self, action: Callable[[Sink], None]) -> None:
        for sink in self.sinks:
            try:
                action(sink)
            except Exception as error:  # losing a log is no reason to lose the run
                self._warn_once(sink.name, f"Could not write to {sink.name}: {one_line(error)}.")

    def _write(self, record: Record) -> None:
        finite = {key: value for key, value in record.items() if math.isfinite(value)}
        self.records.append(finite)
        self.success = finite.get("eval/info/is_success", finite.get("train/info/is_success", self.success))
        self._each_sink(lambda sink: sink.write(finite))

    def saved(self, state: Checkpoint) -> None:
        self._each_sink(lambda sink: sink.saved(state))

    def close(self, exit_code: int) -> None:
        self._each_sink(lambda sink: sink.close(exit_code))
