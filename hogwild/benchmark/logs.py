"""Reads a finished run, ours or another trainer's, into one schema."""

import json
import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from hogwild.config import loading
from hogwild.config.schema import Layer
from hogwild.envs.spaces.action_mix import Dimension
from hogwild.errors import UsageError, refusing, suggestion
from hogwild.storage import metrics
from hogwild.storage.metrics import Point, in_order, read_records

OUR_TAGS = {
    "eval_reward": "eval/reward_sum",
    "train_reward": "train/reward_mean",
    "policy_loss": "train/policy_loss",
    "value_loss": "train/value_loss",
    "entropy": "train/policy_entropy",
}


@dataclass
class RunLog:
    steps: int
    seconds: float
    series: dict[str, list[Point]]
    actions: list[list[Dimension]] = field(default_factory=list)
    """The greedy actions at each checkpoint. External trainers have none."""
    settings: Layer = field(default_factory=dict)

    @property
    def best_reward(self) -> float:
        return max(point.value for point in self.rewards)

    @property
    def rewards(self) -> list[Point]:
        return self.series.get("eval_reward") or self.series["train_reward"]


def final_actions(logs: list[RunLog]) -> list[Dimension]:
    """The last checkpoints' actions, added up over the seeds."""
    finals = zip(*(log.actions[-1] for log in logs if log.actions), strict=True)
    return [replace(same[0], counts=np.sum([item.counts for item in same], 0).tolist()) for same in finals]


@dataclass
class Run:
    name: str
    seed: int
    status: str = "pending"
    error: str | None = None
    started: float = 0.0
    seconds: float = 0.0
    tags: dict[str, str] = field(default_factory=dict)
    """An external trainer's, kept so that replotting does not need its entry."""

    @property
    def ours(self) -> bool:
        """An external trainer has tags."""
        return not self.tags

    def read(self, folder: Path) -> RunLog:
        return read_ours(folder) if self.ours else read_events(folder, self.tags, self.started, self.seconds)


def read_ours(folder: Path) -> RunLog:
    with refusing(f"summary.json or a log in {folder} is damaged"):
        records = read_records(folder / "metrics.jsonl", live=False)
        summary = json.loads((folder / "summary.json").read_bytes())
        tags = OUR_TAGS | {"random_reward": "random/reward_mean"}
        series = {name: metrics.series(records, tag) for name, tag in tags.items()}
        # A run that stops when solved has trained on while its model was confirmed.
        last = series["eval_reward"][-1].steps if series["eval_reward"] else None
        if last is None or (last != summary["steps"] and summary["status"] != "solved"):
            raise UsageError(f"{folder / 'metrics.jsonl'} is incomplete: it has no evaluation of the last checkpoint.")
        by_steps = {record["steps"]: record["actions"] for record in read_records(folder / "actions.jsonl", live=False)}
        actions = [[Dimension(**item) for item in by_steps[point.steps]] for point in series["eval_reward"]]
        return RunLog(summary["steps"], summary["seconds"], series, actions, loading.read_file(folder / "config.yaml"))


def _scalars(path: Path) -> list[tuple[str, int, float, float]]:
    """Each scalar's tag, step, wall time and value."""
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    events = list(EventFileLoader(str(path)).Load())
    # The loader stops silently at a bad record, so the records' own lengths are checked against the file's.
    content = path.read_bytes()
    offset = 0
    for _ in events:
        offset += 16 + int.from_bytes(content[offset : offset + 8], "little")
    if offset != len(content):
        raise UsageError(f"{path} is damaged after byte {offset:,}.")
    values = ((event, value, make_ndarray(value.tensor)) for event in events for value in event.summary.value)
    return [
        (value.tag, event.step, event.wall_time, float(array.item()))
        for event, value, array in values
        if array.size == 1 and array.dtype.kind in "fiu"
    ]


def read_events(folder: Path, tags: dict[str, str], started: float, seconds: float) -> RunLog:
    files = sorted(folder.rglob("*tfevents*"))
    if not files:
        raise UsageError(f"There are no TensorBoard event files in {folder}.")
    scalars = sorted((scalar for path in files for scalar in _scalars(path)), key=lambda scalar: scalar[2])
    series = {}
    for name, signed in tags.items():
        tag = signed.removeprefix("-")
        sign = -1 if signed.startswith("-") else 1
        own = [Point(step, at - started, sign * value) for key, step, at, value in scalars if key == tag]
        series[name] = in_order([point for point in own if math.isfinite(point.value)])
        if not series[name] and name == ("eval_reward" if "eval_reward" in tags else "train_reward"):
            hint = suggestion(tag, {scalar[0] for scalar in scalars})
            raise UsageError(f"The event files in {folder} have no scalar {tag!r}.{hint}")
    return RunLog(int(max(point.steps for points in series.values() for point in points)), seconds, series)
