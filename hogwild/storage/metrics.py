"""Reads a run's metrics.jsonl, even while the run is writing it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from hogwild.errors import refusing

Record = dict[str, Any]
TASK_CHANGED = "task_changed"


class Point(NamedTuple):
    steps: float
    seconds: float
    value: float


def read_records(path: Path, live: bool = True) -> list[Record]:
    """With `live`, a last line that is not complete yet is left out."""
    with refusing(f"Cannot read {path}"):
        content = path.read_bytes()
    records = []
    for number, line in enumerate((content[: content.rfind(b"\n") + 1] if live else content).splitlines(), 1):
        with refusing(f"{path} is damaged at line {number}"):
            if line.strip():
                records.append(record := json.loads(line))
                float(record["steps"])
    return records


def of_last_task(records: list[Record]) -> list[Record]:
    """Without the records from before a resume that changed the task."""
    return records[max((index for index, record in enumerate(records) if TASK_CHANGED in record), default=0) :]


def in_order(points: list[Point]) -> list[Point]:
    """A run that resumed from an older checkpoint repeats some steps. The later attempt is the one that counts."""
    kept: list[Point] = []
    for point in points:
        while kept and kept[-1].steps >= point.steps:
            kept.pop()
        kept.append(point)
    return kept


def series(records: list[Record], key: str) -> list[Point]:
    """An evaluation is placed where its snapshot was taken."""
    prefix = "eval/snapshot_" if key.startswith("eval/") else ""

    def place(record: Record, axis: str) -> Any:
        return record.get(prefix + axis, record.get(axis))

    return in_order([Point(place(r, "steps"), place(r, "seconds"), float(r[key])) for r in records if key in r])
