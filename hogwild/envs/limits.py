"""Limits that a policy must keep: what they mean, how they are measured, and the evidence that they hold."""

import dataclasses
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
CONFIDENCE, LEAST_EPISODES, MAX_LIMITS = 0.95, 10, 32


@dataclass(frozen=True)
class Limit:
    """An episode's value is its worst step's for `step`, its total for `sum`, and its mean change for `smooth`."""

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


def episodes_to_confirm(config: Config) -> int:
    """The fewest that can show all limits to hold."""
    shares = [limit.share for limit in limits_of(config)]
    return max((math.ceil(math.log(1 - CONFIDENCE, share)) if share else LEAST_EPISODES for share in shares), default=0)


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

    def values(self, episode: int, length: int) -> dict[Limit, float]:
        """What is not a number reads as the worst that a file can hold."""
        found = {}
        for limit, peak, total in zip(
            self.limits, self.peaks[episode].tolist(), self.sums[episode].tolist(), strict=True
        ):
            value = {"step": limit.sign * peak, "sum": total, "smooth": total / max(length - 1, 1)}[limit.kind]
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
        self.previous: dict[str, list[float]] = {}
        self.ranges: dict[str, tuple[float, float]] = {}
        """Of every number in `info`, over this episode."""

    def began(self, env: MultiAgentEnv) -> None:
        self.previous, self.ranges = {}, {}

    def _change(self, actions: dict[str, Any]) -> float:
        changes = []
        for agent, action in actions.items():
            now = [value for route in self.routes[agent] for value in np.asarray(pick(action, route)).ravel().tolist()]
            changes += [abs(new - old) for new, old in zip(now, self.previous.get(agent, now), strict=True)]
            self.previous[agent] = now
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
        return totals.values(0, length)


@dataclass
class LimitScore:
    """How some episodes kept one limit. An excess is how far an episode's value lay beyond the bound."""

    share: float | None
    scale: float
    episodes: int
    kept: int
    worst_excess: float
    excess_sum: float
    excess_squares: float

    @classmethod
    def of(cls, limit: Limit, values: Sequence[float]) -> "LimitScore":
        excess = limit.sign * (np.array(values) - limit.bound)
        sums = float(excess.max()), float(excess.sum()), float(excess @ excess)
        return cls(limit.share, limit.scale, len(excess), int((excess <= 0).sum()), *sums)

    def merge(self, other: "LimitScore") -> "LimitScore":
        added: dict[str, Any] = {
            name: getattr(self, name) + getattr(other, name)
            for name in ("episodes", "kept", "excess_sum", "excess_squares")
        }
        return dataclasses.replace(self, worst_excess=max(self.worst_excess, other.worst_excess), **added)

    @property
    def mean_excess(self) -> float:
        return self.excess_sum / self.episodes

    @property
    def deviation(self) -> float:
        return math.sqrt(max(self.excess_squares - self.excess_sum * self.mean_excess, 0) / max(self.episodes - 1, 1))

    @property
    def least_share(self) -> float:
        """Clopper and Pearson's lower bound on the share of all episodes that keep it."""
        from scipy import special

        return float(special.betaincinv(self.kept, self.episodes - self.kept + 1, 1 - CONFIDENCE)) if self.kept else 0.0

    @property
    def shortfall(self) -> float:
        """0 if these episodes kept it, and otherwise larger the worse they did."""
        size = max(self.mean_excess / self.scale, 0)
        if self.share is None:
            return size
        return 0 if (missing := self.share - self.kept / self.episodes) <= 1e-12 else missing + size

    @property
    def hopeless(self) -> bool:
        """Whether more episodes are unlikely to confirm it. One early breach may be bad luck."""
        if self.share is None:
            return self.mean_excess > self.deviation / math.sqrt(self.episodes)
        return self.episodes - self.kept > max((1 - self.share) * self.episodes, 1)

    @property
    def confirmed(self) -> bool:
        """Whether chance is too unlikely a reason for its having been kept."""
        from scipy import special

        if self.share is not None:
            return self.least_share >= self.share
        error = self.deviation / math.sqrt(self.episodes) * float(special.stdtrit(self.episodes - 1, CONFIDENCE))
        return self.episodes >= LEAST_EPISODES and self.mean_excess + error <= 0
