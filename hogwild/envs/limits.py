"""Limits that a policy must keep: what they mean, and how they are measured."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.config.values import read_typed
from hogwild.envs.multi_agent import MultiAgentEnv, Observer
from hogwild.envs.spaces import LARGEST_VALUE, leaves, pick
from hogwild.errors import UsageError, suggestion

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
        key, sign = (match["summed"] or match["key"]).strip(), 1 if "<" in match["sign"] else -1
        text = f"{f'sum({key})' if match['summed'] else key}{match['sign']}{bound:.12g}"
        bound = bound if "=" in match["sign"] else math.nextafter(bound, -sign * math.inf)
        return cls(text, "sum", key, sign, bound) if match["summed"] else cls(text, "step", key, sign, bound, share)

    @property
    def scale(self) -> float:
        return abs(self.bound) if abs(self.bound) > 1e-30 else 1.0


def limits_of(config: Config) -> list[Limit]:
    if len(config.limits.rules) > MAX_LIMITS:
        raise UsageError(f"There are {len(config.limits.rules):,} limits, and the most is {MAX_LIMITS}.")
    limits, smooth = [Limit.parse(text, config.limits.share) for text in config.limits.rules], config.limits.smooth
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


class Totals:
    """For several episodes at once, each limit's value so far."""

    def __init__(self, limits: Sequence[Limit], episodes: int) -> None:
        self.limits, self.signs = limits, np.array([limit.sign for limit in limits])
        self.peaks, self.sums = np.full((episodes, len(limits)), -np.inf), np.zeros((episodes, len(limits)))

    def add(self, readings: np.ndarray) -> None:
        """[steps, episodes, limits]. A NaN stays."""
        self.peaks, self.sums = np.maximum(self.peaks, (self.signs * readings).max(0)), self.sums + readings.sum(0)

    def values(self, episode: int, length: int, travel: np.ndarray) -> dict[Limit, float]:
        """`travel` is how far each action has moved. What is not a number reads as the worst that a file can hold."""
        found, change = {}, float(np.max(travel)) / max(length - 1, 1)
        for limit, peak, total in zip(
            self.limits, self.peaks[episode].tolist(), self.sums[episode].tolist(), strict=True
        ):
            value = {"step": limit.sign * peak, "sum": total, "smooth": change}[limit.kind]
            found[limit] = value if abs(value) <= LARGEST_VALUE else limit.sign * LARGEST_VALUE
        return found


def _reading(info: Any, key: str) -> float:
    try:
        value = info[key]
        value = float(value.item() if hasattr(value, "item") else value)
    except (LookupError, TypeError, ValueError):
        return math.nan
    return value if abs(value) <= LARGEST_VALUE else math.nan


class Meter(Observer):
    """Reads the limits' numbers on every frame of one environment. With several agents, the worst counts."""

    def __init__(self, limits: Sequence[Limit], env: MultiAgentEnv, with_ranges: bool = False) -> None:
        self.limits, self.with_ranges = limits, with_ranges
        self.routes = {agent: [route for route, _ in leaves(both[1])] for agent, both in env.adapter.spaces.items()}
        self.readings: list[list[float]] = []
        """A row for each frame. The reader empties it."""
        self.previous: dict[str, np.ndarray] = {}
        self.travel: dict[str, np.ndarray] = {}
        """For each agent, how far each of its actions has moved in this episode."""
        self.ranges: dict[str, tuple[float, float]] = {}
        """Of every number in `info`, over this episode."""

    def began(self, env: MultiAgentEnv) -> None:
        self.previous, self.travel, self.ranges = {}, {}, {}

    def _change(self, actions: dict[str, Any]) -> float:
        """The mean over all actions, which is what training is charged for."""
        changes = []
        for agent, action in actions.items():
            now = np.concatenate([np.ravel(pick(action, route)) for route in self.routes[agent]], dtype=float)
            change, self.previous[agent] = np.abs(now - self.previous.get(agent, now)), now
            self.travel[agent] = self.travel.get(agent, 0) + change
            changes += change.tolist()
        return sum(changes) / max(len(changes), 1)

    def _worst(self, limit: Limit, infos: dict[str, Any]) -> float:
        values = [_reading(info, limit.key) for info in infos.values() if info and limit.key in info] or [math.nan]
        return values[0] if len(values) == 1 else limit.sign * float(np.max(limit.sign * np.array(values)))

    def stepped(self, env: MultiAgentEnv, actions: dict[str, Any], results: dict[str, Any]) -> None:
        infos = env.adapter.infos
        self.readings.append([self._worst(item, infos) if item.key else self._change(actions) for item in self.limits])
        for key, value in env.last_numbers().items() if self.with_ranges else ():
            low, high = self.ranges.get(key, (value, value))
            self.ranges[key] = min(low, value), max(high, value)

    def take(self) -> list[list[float]]:
        readings, self.readings = self.readings, []
        return readings

    def episode_values(self, length: int) -> dict[Limit, float]:
        (totals := Totals(self.limits, 1)).add(np.array(self.take()[-length:])[:, None])
        return totals.values(0, length, np.concatenate([[0], *self.travel.values()]))
