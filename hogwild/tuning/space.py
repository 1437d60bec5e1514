"""The settings that a study searches, and their ranges."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.config import loading
from hogwild.config.schema import KEYS, Config
from hogwild.config.yaml_text import lower_keys, read_mapping
from hogwild.envs.task_id import SCORING_KEYS
from hogwild.errors import UsageError, within

SCALES = ("linear", "log", "horizon")
# Whole groups, then single keys. With any of them a trial could win by playing an easier task, or for longer.
NOT_SEARCHED = (
    *("scenario", "multi_agent", "cluster", "output", "wandb", "facts", "seed", "run_dir", *SCORING_KEYS),
    *("env.id", "env.kwargs", "env.wrappers", "env.action_mask"),
    *("collector.total_frames", "training.max_seconds", "training.load", "training.load_rms_data"),
    *("limits", "demos", "imitation", "eval.baseline", "eval.env", "eval.env_kwargs"),
    *("eval.stop_when_solved", "eval.check_solved", "eval.solved_reward"),
)


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    scale: str
    """`horizon` is logarithmic in 1 - x, as suits a discount."""

    def suggest(self, trial: Any, key: str, default: Any) -> Any:
        if self.scale == "horizon":
            return self._rounded(1 - trial.suggest_float(f"1 - {key}", 1 - self.high, 1 - self.low, log=True))
        if isinstance(self.low, int):
            return trial.suggest_int(key, self.low, self.high, log=self.scale == "log")
        return self._rounded(trial.suggest_float(key, self.low, self.high, log=self.scale == "log"))

    def _rounded(self, value: float) -> float:
        """Short enough to read, fine enough for the range, and inside it."""
        size = {"linear": math.inf, "log": value, "horizon": 1 - value}[self.scale]
        digits = 2 - math.floor(math.log10(min(size, self.high - self.low)))
        return min(max(round(value, digits), self.low), self.high)


@dataclass(frozen=True)
class Choices:
    values: list[Any]

    def suggest(self, trial: Any, key: str, default: Any) -> Any:
        by_text = {str(value): value for value in (*self.values, default)}
        return by_text[trial.suggest_categorical(key, list(by_text))]


Space = dict[str, Range | Choices]


def _dimension(key: str, given: Any) -> Range | Choices:
    def value(item: Any) -> Any:
        return loading.build({key: item}).get(key)

    given = lower_keys(given) if isinstance(given, dict) else given
    if isinstance(given, dict) and given.keys() == {"choices"}:
        given = given["choices"]
    if isinstance(given, list) and given:
        return Choices([value(item) for item in given])
    if not isinstance(given, dict) or not {"low", "high"} <= given.keys() <= {"low", "high", "scale", "log"}:
        raise UsageError(f"{key} needs a list of choices, or low, high and optionally scale.")
    low = value(given["low"])
    high = value(given["high"])
    scale = str(given.get("scale", "log" if given.get("log") else "linear")).lower()
    if scale not in SCALES:
        raise UsageError(f"{key}'s scale must be one of {', '.join(SCALES)}, not {scale!r}.")
    numbers = all(type(bound) in (int, float) for bound in (low, high))
    if not (numbers and low < high) or {"linear": 1, "log": low, "horizon": 1 - high}[scale] <= 0:
        raise UsageError(f"{key} cannot range from {low} to {high} on a {scale} scale.")
    return Range(low, high, scale)


def _entries(tree: dict[Any, Any], prefix: str = "") -> Space:
    space: Space = {}
    for name, given in tree.items():
        key = loading.spelling(f"{prefix}{name}")
        if key in loading.SECTIONS and isinstance(given, dict):
            space |= _entries(given, f"{key}.")
            continue
        loading.flatten({key: given})  # refuses an unknown key, with a suggestion
        if {key, key.partition(".")[0]} & {*NOT_SEARCHED} or key not in KEYS:
            raise UsageError(f"{key} cannot be searched, since it would change the task or the budget.")
        space[key] = _dimension(key, given)
    return space


def read_space(path: Path | None, config: Config) -> Space:
    if path is None:
        return _entries(read_mapping(Path(__file__).with_name("spaces.yaml"), "space")[config.algorithm.learner])
    tree = read_mapping(path, "space")
    # Between brackets a comma separates, so [0,001, 0,01] would read as four numbers.
    if doubt := re.search(
        r"\d+,0\d+|\d+,\d+(?=, )|(?<=, )\d+,\d+",
        re.sub(r"#.*|'.*?'|\".*?\"", "", path.read_text(errors="replace")),
    ):
        raise UsageError(
            f"In {path}, {doubt[0]} may be one number or two; write a decimal point, or a space after the comma."
        )
    with within(path):
        space = _entries(tree)
        if not space:
            raise UsageError("it names no setting.")
    return space
