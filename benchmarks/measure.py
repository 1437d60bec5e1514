"""What the benchmark scripts share: running a command while watching its time and memory."""

import contextlib
import json
import math
import os
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import psutil

HOGWILD = [sys.executable, "-m", "hogwild"]


@dataclass
class Measured:
    seconds: float
    """From launch to exit."""
    memory: list[tuple[float, int, int]]
    """Once a second: the time, the largest process's resident bytes, and the sum of all processes' PSS."""
    folder: Path
    processor: list[tuple[float, Counter[str]]]
    """Once a second: the time, and the processor seconds so far of the supervisor, the evaluator and the workers."""

    def cores_by_role(self, start: float, end: float) -> dict[str, float]:
        (began, before), *_, (ended, after) = (sample for sample in self.processor if start <= sample[0] <= end)
        return {role: (after[role] - before[role]) / (ended - began) for role in after}

    @property
    def summary(self) -> dict[str, Any]:
        return json.loads((self.folder / "run/summary.json").read_text())

    @property
    def records(self) -> list[dict[str, float]]:
        return [json.loads(line) for line in (self.folder / "run/metrics.jsonl").read_text().splitlines()]

    def training_rate(self, until_reward: float = math.inf) -> float:
        """Steps a second, without start-up, until a snapshot scores `until_reward` and may pause the training."""
        records = takewhile(lambda record: record.get("eval/reward_sum", -math.inf) < until_reward, self.records)
        first, *_, last = (record for record in records if "train/lr" in record)
        return (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])

    @property
    def peak_megabytes(self) -> int:
        return round(max(largest for _, largest, _ in self.memory) / 1e6)


def measure(command: list[Any], folder: Path, environment: dict[str, str] | None = None) -> Measured:
    folder.mkdir(parents=True)
    began, memory, processor = time.monotonic(), [], []
    process = subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            family = parent, *parent.children(recursive=True)
            spent: Counter[str] = Counter()
            for each in family:
                role = "supervisor" if each is parent else "evaluator" if "Test Agent" in each.name() else "workers"
                spent[role] += sum(each.cpu_times()[:2])
            processor.append((time.monotonic() - began, spent))
            sizes = [each.memory_full_info() for each in family]
            memory.append((time.monotonic() - began, max(size.rss for size in sizes), sum(size.pss for size in sizes)))
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(1)
    if process.returncode:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return Measured(time.monotonic() - began, memory, folder, processor)


def train(folder: Path, *words: Any, checkout: Path | None = None) -> Measured:
    """With `checkout`, the hogwild in that folder trains, for a comparison with another release."""
    environment = checkout and os.environ | {"PYTHONPATH": str(checkout.resolve())}
    return measure([*HOGWILD, "--run-dir", "run", *words], folder, environment)


def yardstick(env_id: str, seconds: float = 4) -> dict[str, Any]:
    command = [sys.executable, str(Path(__file__).with_name("yardstick.py")), f"--env={env_id}", f"--seconds={seconds}"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
