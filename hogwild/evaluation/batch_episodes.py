"""Greedy episodes in a batched simulator."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.batches.metering import BatchMeter
from hogwild.envs.batches.simulator import BatchStep, Simulator, each_array
from hogwild.envs.limits import Limit, Totals
from hogwild.envs.rules import Rule
from hogwild.envs.spaces import pick
from hogwild.evaluation.episodes import Episode
from hogwild.player_util import GreedyPolicy
from hogwild.utils import SPOILT_SCORE

MOST_COPIES = 256
AGENT = "agent_0"


class BatchPlayer(Protocol):
    def reset(self) -> None: ...

    def act(self, observations: Any, playing: np.ndarray) -> list[np.ndarray]:
        """For every copy, the decoded parts of a legal action. Only those that are `playing` count."""


class BatchPolicy:
    def __init__(self, policy: GreedyPolicy) -> None:
        self.policy = policy

    def reset(self) -> None:
        self.state: tuple[np.ndarray, ...] | None = None

    def act(self, observations: Any, playing: np.ndarray) -> list[np.ndarray]:
        network = self.policy.policy
        self.policy.judge(encoded := network.observations.encode_batch(observations), playing)
        actions, self.state = self.policy.decide(encoded, self.state, self.policy.random)
        if self.policy.tally:
            self.policy.tally.add(actions[playing])
        return network.actions.decode_parts(actions)


class BatchBaseline:
    """Each copy has an instance of the rule. Without one, play is random."""

    def __init__(self, simulator: Simulator, rule: Callable[[Any], Any] | None, seed: int) -> None:
        self.simulator, self.random = simulator, np.random.default_rng([seed, 1])
        self.rules = [Rule(rule, simulator.action_space) for _ in range(simulator.size)] if rule else []

    def reset(self) -> None:
        for rule in self.rules:
            rule.reset()

    def act(self, observations: Any, playing: np.ndarray) -> list[np.ndarray]:
        simulator, codec = self.simulator, self.simulator.actions
        parts = codec.decode_parts(simulator.random_actions(self.random, simulator.size))
        for row in np.flatnonzero(playing) if self.rules else ():
            mask = None if simulator.masks is None else simulator.masks[row]
            action = self.rules[row](each_array(operator.itemgetter(row), simulator.raw), mask)
            for part, place in zip(parts, codec.parts, strict=True):
                part[row] = pick(action, place.route)
        return parts


def length_limit(simulator: Simulator, config: Config) -> float:
    declared = getattr(getattr(simulator.env, "spec", None), "max_episode_steps", None)
    return config.collector.max_frames_per_traj or (declared + 1 if declared else config.greedy_limit)


class _Measurements:
    """For one round: each copy's values of the limits, and `with_ranges` the range of every number in `info`."""

    def __init__(self, simulator: Simulator, limits: Sequence[Limit], with_ranges: bool) -> None:
        self.meter, self.totals, self.with_ranges = (
            BatchMeter(limits, simulator),
            Totals(limits, simulator.size),
            with_ranges,
        )
        self.ranges: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def add(self, step: BatchStep) -> None:
        if self.with_ranges or self.meter.limits:
            self.totals.add(self.meter.read(step)[None])
        for key, values in self.meter.numbers.items() if self.with_ranges else ():
            low, high = self.ranges.get(key, (values, values))
            self.ranges[key] = np.fmin(low, values), np.fmax(high, values)

    def finish(self, episode: Episode, row: int) -> None:
        episode.limits = self.totals.values(row, episode.length, self.meter.travel[row])
        ranges = {key: (float(low[row]), float(high[row])) for key, (low, high) in self.ranges.items()}
        episode.ranges = {key: both for key, both in ranges.items() if not np.isnan(both[0])}


def play_batches(
    player: BatchPlayer,
    simulator: Simulator,
    seeds: Sequence[int],
    limit: float,
    limits: Sequence[Limit] = (),
    with_ranges: bool = False,
) -> Iterator[Episode]:
    """Each round resets the batch with its first seed, and takes only each copy's first episode.

    Taking the first to end, or a copy's later ones, would favour those that are short.
    """
    for first in range(0, len(seeds), simulator.size):
        measurements = _Measurements(simulator, limits, with_ranges)
        yield from _play_round(player, simulator, seeds[first : first + simulator.size], limit, measurements)


def _play_round(
    player: BatchPlayer, simulator: Simulator, seeds: Sequence[int], limit: float, measurements: _Measurements
) -> list[Episode]:
    observations, playing = simulator.reset(seeds[0]), np.arange(simulator.size) < len(seeds)
    first = np.hstack([np.reshape(pick(simulator.raw, route), (simulator.size, -1)) for route, _ in simulator.leaves])
    episodes = [Episode(seed, start=row.tobytes()[:256]) for seed, row in zip(seeds, first, strict=False)]
    totals, spoilt, length = np.zeros(simulator.size), np.zeros(simulator.size, bool), 0
    squares = np.zeros(simulator.size)
    player.reset()
    while playing.any():
        step = simulator.step_decoded(simulator.actions.assemble_batch(player.act(observations, playing)))
        observations, length, finite = step.observations, length + 1, np.isfinite(step.rewards)
        rewards = np.where(playing & finite, step.rewards, 0)
        totals += rewards
        spoilt |= playing & ~finite
        ended = step.terminated | step.truncated
        measurements.add(step)
        if len(rows := np.flatnonzero(playing & (ended | (length >= limit)))):
            numbers, playing[rows] = simulator.numbers(rows), False
            for index, row in enumerate(rows.tolist()):
                episode = episodes[row]
                episode.finite_total, episode.length, episode.hit_limit = float(totals[row]), length, not ended[row]
                episode.agent_rewards[AGENT] = SPOILT_SCORE if spoilt[row] else max(episode.finite_total, SPOILT_SCORE)
                episode.decisions, episode.earlier_squares = length, float(squares[row])
                episode.last_reward, episode.terminated = float(rewards[row]), bool(step.terminated[row])
                measurements.finish(episode, row)
                episode.info = {
                    key: float(values[index]) for key, values in numbers.items() if not np.isnan(values[index])
                }
        squares += rewards**2
    return episodes
