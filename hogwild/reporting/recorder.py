"""Turns the children's reports into the progress line and metric records."""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hogwild.errors import UsageError, one_line
from hogwild.paths import short_path
from hogwild.reporting.callbacks import Callback, Callbacks
from hogwild.reporting.console import PLAIN_SECONDS, Console
from hogwild.reporting.diagnosis import diagnose
from hogwild.reporting.sinks import JsonLines, Sink, TensorBoard, WeightsAndBiases
from hogwild.shared.messages import SQUARED_REWARD, Evaluated, FinalScore, Notice, Tally
from hogwild.shared.state import Phase, SharedState
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.metrics import Record, of_last_task, read_records
from hogwild.storage.run_folder import RunFolder
from hogwild.utils import format_duration, format_score

NONFINITE_HANDLING = {
    "observations": "Such values read as their mean, and their steps are not learnt from",
    "rewards": "Such a reward is worse than any finite one, and its episode scores -inf",
    "gradients": "Such updates are skipped",
}


class Recorder:
    def __init__(self, folder: RunFolder, shared: SharedState, console: Console, callbacks: Sequence[Callback]) -> None:
        self.shared = shared
        self.console = console
        self.config = shared.config
        self.callbacks = Callbacks(callbacks, shared, folder.env_calls)
        self.sinks: list[Sink] = [JsonLines(folder.metrics), self.callbacks]
        if self.config.output.tensorboard:
            self.sinks.append(TensorBoard(folder.tensorboard, shared.snapshot()))
        if self.config.wandb.enabled:
            try:
                self.sinks.append(WeightsAndBiases(folder.path, self.config))
            except Exception as error:
                self.close(2)
                raise UsageError(f"Cannot start W&B: {one_line(error)} Try wandb.mode=offline.") from None
        self.folder = folder
        self.diagnosed_at = time.monotonic()
        self.records: list[Record] = []
        with contextlib.suppress(UsageError):
            self.records = of_last_task(read_records(folder.metrics)) if shared.cells.resumes else []
        self.totals: defaultdict[str, Any] = defaultdict(lambda: np.zeros(2))
        """The sum and the count of each metric since the last record."""
        self.recorded = (shared.frames, shared.seconds)
        self.latest: Record = {}
        """The last value of each metric."""
        self.warned: set[str] = set()

    def receive(self, message: object) -> None:
        if isinstance(message, Tally):
            for key, both in message.sums.items():
                self.totals[key] += both
        elif isinstance(message, Notice) and message.once:
            self.warn_once(message.text, message.text)
        elif isinstance(message, Notice):
            (self.console.warn if message.warning else self.console.say)(message.text)
        elif isinstance(message, Evaluated):
            self.latest.pop("eval/capped_episodes", None)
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
                self.warn_once(finding["name"], finding["message"])
        if self.console.progress_due:
            share = self.config.share_spent(self.shared.frames, self.shared.seconds)
            bounded = self.config.collector.total_frames or self.config.training.max_seconds
            self.console.progress(self._progress(), share if bounded else None)

    def findings(self, ended: bool, final: FinalScore | None = None) -> list[dict[str, str]]:
        return diagnose(self.records, self.config, short_path(self.folder.path), ended, final)

    def flush(self) -> None:
        if self.totals:
            self._write(self._training_record())

    def _training_record(self) -> Record:
        """Means since the last record. A metric with no samples, such as the return, is left out."""
        counters = self.shared.counters()
        record: Record = {"steps": counters.steps, "seconds": round(counters.seconds, 3)}
        if self.totals:
            steps, seconds = self.recorded
            record |= {key: float(total / count) for key, (total, count) in self.totals.items()}
            squared = record.pop(SQUARED_REWARD, None)
            if squared is not None:
                record["train/reward_std"] = math.sqrt(max(squared - record["train/reward_mean"] ** 2, 0))
            record["train/episodes"] = int(self.totals["train/reward_mean"][1])
            record["train/steps_per_second"] = (counters.steps - steps) / max(counters.seconds - seconds, 1e-9)
            self.recorded = counters.steps, counters.seconds
            self.totals.clear()
            if rare := self.shared.cells.rare_size:
                record["control/rare_size"] = rare
                if "control/rare_size" not in self.latest:
                    self.console.say("A rare, huge loss has come up. So that it counts in full, learning slows down.")
        for kind, count in counters.nonfinite.items():
            if count:
                record[f"nonfinite/{kind}"] = count
                self.warn_once(
                    kind, f"NaN or infinity in {kind}. {NONFINITE_HANDLING[kind]}; summary.json counts them."
                )
        return record

    def _pause(self) -> str | None:
        """What the run is doing, if it is not training."""
        if self.shared.cells.confirming:
            return "confirming"
        return None if self.shared.cells.phase == Phase.TRAINING else "evaluating"

    def _progress(self) -> str:
        steps = self.shared.frames
        seconds = self.shared.seconds
        latest = self.latest
        rate = latest.get("train/steps_per_second")
        left = self.config.most_seconds - seconds
        if rate and self.config.collector.total_frames:
            left = min(left, (self.config.collector.total_frames - steps) / rate)
        # What matters most comes first, since a narrow terminal cuts the line.
        parts = [format_duration(seconds) + (f", {format_duration(max(left, 0))} left" if math.isfinite(left) else "")]
        if "eval/best_reward" in latest:
            parts.append(f"best {format_score(latest['eval/best_reward'])}")
        parts += [f"{steps:,} steps", self._pause() or f"{rate or 0:,.0f} steps/s"]
        greedy = "greedy (cut)" if "eval/capped_episodes" in latest else "greedy"
        rewards = {"reward": self.shared.recent_return, greedy: latest.get("eval/reward_sum")}
        rewards["baseline"] = latest.get("baseline/reward_mean")
        parts += [f"{name} {format_score(value)}" for name, value in rewards.items() if value is not None]
        success = latest.get("eval/info/is_success", latest.get("train/info/is_success"))
        if success is not None:
            parts.append(f"success {success:.0%}")
        return " | ".join(parts)

    def warn_once(self, topic: str, text: str) -> None:
        if topic not in self.warned:
            self.warned.add(topic)
            self.console.warn(text)

    def _each_sink(self, action: Callable[[Sink], None]) -> None:
        for sink in self.sinks:
            try:
                action(sink)
            except Exception as error:  # losing a log is no reason to lose the run
                self.warn_once(sink.name, f"Could not write to {sink.name}: {one_line(error)}.")

    def _write(self, record: Record) -> None:
        finite = {key: value for key, value in record.items() if math.isfinite(value)}
        self.records.append(finite)
        self.latest |= finite
        self._each_sink(lambda sink: sink.write(finite))

    def saved(self, state: Checkpoint) -> None:
        self._each_sink(lambda sink: sink.saved(state))

    def close(self, exit_code: int) -> None:
        self._each_sink(lambda sink: sink.close(exit_code))
