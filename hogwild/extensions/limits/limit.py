"""Limits that a policy must keep: how they are written, and what they mean."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild.config.values import read_typed
from hogwild.errors import UsageError, suggestion
from hogwild.extensions.limits import Settings

GRAMMAR = re.compile(r"(?:(?i:sum)\s*\((?P<summed>[^()]+)\)|(?P<key>[^()<>=]+?))\s*(?P<sign>[<>]=?)(?P<bound>[^<>=]+)")
MAX_LIMITS = 32


@dataclass(frozen=True)
class Limit:
    """An episode's value is its worst step's, its `sum`, or for `smooth` the mean change of its busiest action."""

    text: str
    kind: str
    key: str
    sign: int
    """1 for an upper bound, and -1 for a lower one."""
    bound: float
    share: float | None = None
    """Of the episodes that must keep it. None for a limit on their mean."""

    @classmethod
    def parse(cls, text: str, share: float) -> "Limit":
        match = GRAMMAR.fullmatch(text.strip().replace("≤", "<=").replace("≥", ">="))
        bound = match and read_typed("A limit", match["bound"], float)
        if not (match and isinstance(bound, float) and math.isfinite(bound)):
            raise UsageError(f"A limit reads like 'amps<=12', 'level>=0' or 'sum(cost)<=25', in quotes; not {text!r}.")
        key = (match["summed"] or match["key"]).strip()
        sign = 1 if "<" in match["sign"] else -1
        text = f"{f'sum({key})' if match['summed'] else key}{match['sign']}{bound:.12g}"
        bound = bound if "=" in match["sign"] else math.nextafter(bound, -sign * math.inf)
        return cls(text, "sum", key, sign, bound) if match["summed"] else cls(text, "step", key, sign, bound, share)

    @property
    def scale(self) -> float:
        return abs(self.bound) if abs(self.bound) > 1e-30 else 1.0


def limits_of(settings: Settings) -> list[Limit]:
    if len(settings.rules) > MAX_LIMITS:
        raise UsageError(f"There are {len(settings.rules):,} limits, and the most is {MAX_LIMITS}.")
    limits = [Limit.parse(text, settings.share) for text in settings.rules]
    smooth = settings.smooth
    return [*limits, Limit(f"smooth<={smooth:.12g}", "smooth", "", 1, smooth)] if smooth else limits


def check_keys(limits: Sequence[Limit], infos: Sequence[Any]) -> None:
    """`infos` are those of one step."""
    known = {str(key): value for info in infos if isinstance(info, Mapping) for key, value in info.items()}
    for limit in limits:
        if limit.key and limit.key not in known:
            hint = suggestion(limit.key, known) or f" It has {', '.join(known) or 'nothing'}."
            raise UsageError(f"The limit {limit.text} needs {limit.key!r} in each step's info, which lacks it.{hint}")
        if limit.key and (np.size(value := known[limit.key]) != 1 or isinstance(value, str | Mapping)):
            raise UsageError(f"The limit {limit.text} needs one number in info[{limit.key!r}], not {value!r:.60}.")
