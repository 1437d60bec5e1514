"""The folder that a run owns: its lock, its checkpoints and its summary."""

import contextlib
import dataclasses
import fcntl
import itertools
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hogwild.config.migrations import NewerVersion
from hogwild.errors import UsageError, refusing
from hogwild.paths import env_file_name, user_path
from hogwild.storage import checkpoint, reading
from hogwild.storage.checkpoint import Checkpoint
from hogwild.utils import format_cut, format_score, json_bytes, write_atomically

# Claimed when a run starts, so that its summary can be written to a full disk.
RESERVE_BYTES = 32_768
RUNS = Path("runs")


@dataclass
class Result:
    """How a run ended. summary.json holds the same fields."""

    status: str
    """solved, finished, interrupted or failed."""
    steps: int
    seconds: float
    steps_per_second: float
    best_reward: float | None
    restarts: int
    run_dir: Path
    best_model: Path
    """best.dat, or latest.dat if the run ended before any evaluation."""
    best_episodes: int | None = None
    nonfinite: dict[str, int] = field(default_factory=dict)
    error: str | None = None
    signal: int | None = None
    task: str | None = None
    """The environment, with any arguments and scenario, that `best_reward` was earned in."""
    note: str | None = None
    """Why there is no score, if there is none."""
    findings: list[dict[str, str]] = field(default_factory=list)
    """What the diagnosis found, each with a `name` and a `message`."""
    eval_steps: int = 0
    """The frames that evaluation took, beside the training's `steps`."""
    final: dict[str, Any] | None = None
    """The saved model's `mean_reward`, `interval`, `episodes` and `capped_episodes` on episodes that did not choose
    it, and its `steps`. None if the run was stopped before any had ended."""
    best_capped: int = 0
    """How many of `best_episodes` were cut at a length limit."""
    baseline: dict[str, Any] | None = None
    """Its scores on the seeds of `final`, and the model's lead, as in `eval --json`."""
    limits: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each, the `share` of episodes that kept it and the `worst` value, as in `eval --json`."""

    @property
    def solved(self) -> bool:
        return self.status == "solved"

    @property
    def score(self) -> float | None:
        """The closing one, or else the one that chose the model."""
        return self.final["mean_reward"] if self.final else self.best_reward

    @property
    def score_words(self) -> str:
        return format_score(self.score) + format_cut(self.final["capped_episodes"] if self.final else self.best_capped)

    @property
    def exit_code(self) -> int:
        return 1 if self.status == "failed" else 128 + self.signal if self.signal else 0


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = user_path(path).absolute()
        if self.path.name == "latest":  # the link moves on when the next run starts
            self.path = self.path.resolve()
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.jsonl"
        self.latest, self.previous, self.best = (self.path / f"{name}.dat" for name in ("latest", "previous", "best"))
        self.summary = self.path / "summary.json"
        self.versions = self.path / "versions.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.actions = self.path / "actions.jsonl"
        self.env_calls = self.path / "env_calls.pkl"
        self.replay = self.path / "replay.bin"
        self._reserve = self.path / ".summary.json.reserve"
        self.rule_models = {"imitation.teacher": self.path / "teacher.dat", "eval.baseline": self.path / "baseline.dat"}
        self._latest_is_sound = False

    @classmethod
    def new(cls, env_id: str, algo: str) -> "RunFolder":
        stem = f"{env_file_name(env_id)}_{algo}_{time.strftime('%Y%m%d-%H%M%S')}"
        with refusing(f"Cannot create a run folder in {RUNS}", OSError):
            RUNS.mkdir(exist_ok=True)
            for attempt in itertools.count(1):
                path = RUNS / (stem if attempt == 1 else f"{stem}-{attempt}")
                with contextlib.suppress(FileExistsError):
                    path.mkdir()
                    break
        return cls(path)

    @property
    def has_run(self) -> bool:
        return any(path.exists() for path in (self.latest, self.previous, self.best))

    def owns(self, path: Path) -> bool:
        own = self.config, self.metrics, self.summary, self.versions, self.actions, self.env_calls, self.replay
        return self.has_run and path.name in [file.name for file in own]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Claims the folder. The kernel drops the claim when this process ends, however it ends."""
        with refusing(f"Cannot use {self.path} as a run folder", OSError):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / ".lock").open("a")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(
                    f"{self.path} is in use by a live run. Stop it, or choose another --run-dir."
                ) from None
            yield

    def begin(self, config_text: str) -> None:
        for leftover in self.path.glob(".*.partial"):
            leftover.unlink()
        write_atomically(self.config, config_text.encode(errors="surrogateescape"))
        write_atomically(self._reserve, b" " * RESERVE_BYTES)
        # An earlier ending is no longer the truth.
        self.summary.unlink(missing_ok=True)

    def link_as_latest(self) -> None:
        """Only a convenience, so a failure is ignored. A real folder of that name is left alone."""
        link = RUNS / "latest"
        draft = RUNS / f".latest.{os.getpid()}"
        with contextlib.suppress(OSError):
            RUNS.mkdir(exist_ok=True)
            if link.is_symlink() or not link.exists():
                draft.symlink_to(os.path.relpath(self.path.resolve(), RUNS.resolve()))
                draft.replace(link)

    def save_latest(self, state: Checkpoint) -> None:
        """Replace latest.dat and keep the old one as previous.dat. At no moment is either missing or partial."""
        older = self._latest_is_sound and self.latest.exists() and self.latest.read_bytes()
        checkpoint.save(state, self.latest)
        if older:
            write_atomically(self.previous, older)
        self._latest_is_sound = True

    def load_latest(self) -> tuple[Checkpoint, str | None]:
        """The newest state that loads, and a warning if that is not latest.dat."""
        try:
            state = reading.load(self.latest)
            self._latest_is_sound = True
            return state, None
        except NewerVersion:
            raise
        except UsageError as error:
            problem = str(error)
        for path in (self.previous, self.best):
            with contextlib.suppress(UsageError):
                state = reading.load(path)
                return state, f"{problem} Falling back to the older {path.name}, from step {state.counters.steps:,}."
        raise UsageError(f"{problem} No older checkpoint in {self.path} loads either.")

    def load_best(self) -> Checkpoint | None:
        return reading.load_if_sound(self.best, NewerVersion)

    def discard_replay(self) -> None:
        """For one of many runs, once it is over. Only a resume would read its buffer, which may take gigabytes."""
        self.replay.unlink(missing_ok=True)

    def write_summary(self, result: Result) -> None:
        """Into the file that was reserved, since space that was freed for it could be taken at once."""
        summary = dataclasses.asdict(result)
        if len(error := result.error or "") > RESERVE_BYTES / 4:
            summary["error"] = f"{error[:1000]}\n...\n{error[-1000:]}"
        content = json_bytes(summary)
        if not self._reserve.exists():
            return write_atomically(self.summary, content)
        with self._reserve.open("r+b") as file:
            file.write(content)
            file.truncate()
            os.fsync(file.fileno())
        self._reserve.replace(self.summary)

    def read_summary(self) -> Result | None:
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            data = json.loads(self.summary.read_bytes())
            # The folder may have been moved since.
            return Result(**data | {"run_dir": self.path, "best_model": self.path / Path(data["best_model"]).name})
        return None
