"""The one way to play episodes, whoever acts in them, and the score that they give."""

import math
import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hogwild.envs.batch import BatchEnv
from hogwild.envs.rule_player import RulePlayer
from hogwild.player_util import ModelPlayer
from hogwild.storage.score import Evaluation
from hogwild.utils import SPOILT_SCORE


@dataclass
class Episode:
    seed: int
    start: bytes = b""
    """A digest of its first observations, which shows whether two episodes began alike."""
    agent_rewards: dict[str, float] = field(default_factory=dict)
    reward: float = 0.0
    """The raw return; with several agents, the mean of theirs. A reward that is not finite spoils it."""
    length: int = 0
    decision_seconds: float = 0.0
    cut: bool = False
    terminated: bool = False
    failed: bool = False
    punished: bool = False
    """Whether it ended by itself, with a negative reward."""
    info: dict[str, float] = field(default_factory=dict)
    """The numbers in its last `info`."""
    measures: dict[str, Any] = field(default_factory=dict)
    baseline: "Episode | None" = None
    """The baseline's on the same seed."""


Plays = ModelPlayer | RulePlayer
"""Each can `begin` in some environments, `reset` the slots whose episodes start, and `act` for each slot."""


def play(player: Plays, envs: BatchEnv, seeds: Iterable[int]) -> Iterator[Episode]:
    """Yields an episode for each seed, as it ends. Short ones end first, so only all of them are a fair sample."""
    waiting = deque(seeds)
    agents = len(envs.agents)
    episodes: dict[int, Episode] = {}
    active = np.zeros(envs.copies, bool)
    totals = np.zeros(envs.slots)
    failed = np.zeros(envs.slots, bool)
    player.begin(envs)
    thinking = 0.0
    while waiting or episodes:
        # Copies that cannot wait for each other begin together, and give one episode each.
        if waiting and not active.all() and (envs.can_pause or not episodes):
            copies = np.flatnonzero(~active)[: len(waiting)].tolist()
            own_seeds = [waiting.popleft() for _ in copies]
            observations = envs.reset(copies, own_seeds)
            starting = envs.slots_in(copies)
            active[copies] = True
            totals[starting] = 0
            failed[starting] = False
            for copy, seed in zip(copies, own_seeds, strict=True):
                own = slice(copy * agents, (copy + 1) * agents)
                start = zlib.crc32(observations[own].tobytes()).to_bytes(4)
                episodes[copy] = Episode(seed, start, decision_seconds=-thinking)
            player.reset(starting)

        began = time.perf_counter()
        playing = envs.stepping(active)
        actions = player.act(observations, playing & envs.scored)
        thinking += time.perf_counter() - began
        step = envs.step(actions, None if active.all() else active)
        observations = step.observations
        totals += step.rewards
        failed |= step.failed

        over = np.flatnonzero(step.over)
        numbers = envs.numbers(over) if len(over) else {}
        for row, copy in enumerate(over.tolist()):
            episode = episodes.pop(copy)
            active[copy] = False
            slots = copy * agents + np.flatnonzero(envs.scored[copy * agents : (copy + 1) * agents])
            returns = np.maximum(totals[slots], SPOILT_SCORE)
            episode.agent_rewards = {
                envs.agents[slot % agents]: float(value) for slot, value in zip(slots, returns, strict=True)
            }
            episode.reward = SPOILT_SCORE if (returns == SPOILT_SCORE).any() else float(returns.mean())
            episode.length = int(envs.lengths[copy])
            episode.measures = envs.measures(copy)
            episode.decision_seconds += thinking
            episode.cut = bool((step.cut & step.over)[copy])
            episode.failed = bool(failed[slots].any())
            episode.terminated = bool(step.terminated[slots].all())
            episode.punished = bool((step.terminated[slots] & (step.rewards[slots] < 0)).all())
            episode.info = {key: float(values[row]) for key, values in numbers.items() if not math.isnan(values[row])}
            yield episode


def baselines(episodes: Sequence[Episode]) -> list[Episode]:
    """What the baseline played on the same seeds."""
    return [episode.baseline for episode in episodes if episode.baseline]


def leads(episodes: Sequence[Episode]) -> list[float]:
    """On the baseline, seed by seed."""
    return [episode.reward - episode.baseline.reward for episode in episodes if episode.baseline]


def score(episodes: Sequence[Episode]) -> Evaluation:
    evaluation = Evaluation.of([item.reward for item in episodes])
    evaluation.capped = sum(episode.cut for episode in episodes)
    evaluation.punished = sum(episode.punished for episode in episodes)
    evaluation.length = sum(episode.length for episode in episodes) / len(episodes)
    evaluation.rewards = {(episode.seed, episode.start): episode.reward for episode in episodes}
    if failed := [episode.reward for episode in episodes if episode.failed]:
        evaluation.failures = len(failed)
        evaluation.failed_mean = float(np.mean(failed))
    ahead = leads(episodes)
    if ahead and not evaluation.spoilt and max(ahead) < -SPOILT_SCORE / 2:
        lead = Evaluation.of(ahead)
        evaluation.lead = [lead.mean, lead.std, lead.episodes]
    return evaluation


def info_means(episodes: Sequence[Episode]) -> dict[str, float]:
    """Each over the episodes that have it."""
    keys = dict.fromkeys(key for episode in episodes for key in episode.info)
    return {key: float(np.mean([item.info[key] for item in episodes if key in item.info])) for key in keys}
