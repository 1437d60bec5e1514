"""Greedy episodes in real environments, and their scores."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from hogwild.envs.failures import FAILURE, FailureDetector
from hogwild.envs.limit_scores import LEVEL, LimitScore
from hogwild.envs.limits import Limit, Meter
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.outliers import NO_OUTLIERS, Outliers
from hogwild.evaluation.scores import interquartile_mean
from hogwild.storage.checkpoint import Evaluation
from hogwild.utils import SPOILT_SCORE

WORST = 3


@dataclass
class Episode:
    seed: int
    agent_rewards: dict[str, float] = field(default_factory=dict)
    length: int = 0
    hit_limit: bool = False
    decisions: int = 0
    decision_seconds: float = 0.0
    finite_total: float = 0.0
    """The sum of all agents' finite rewards."""
    info: dict[str, float] = field(default_factory=dict)
    """The numbers in its last `info`."""
    start: bytes = b""
    """A digest of its first observations, which shows whether two episodes began alike."""
    limits: dict[Limit, float] = field(default_factory=dict)
    """Its value for each."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The lowest and the highest of each number in `info`, if those were asked for."""
    baseline: "Episode | None" = None
    """The baseline's on the same seed."""
    terminated: bool = False
    last_reward: float = 0.0
    earlier_squares: float = 0.0
    """The sum of the other rewards' squares."""
    punished: bool = False
    failed: bool = False

    @property
    def reward(self) -> float:
        """The raw return; with several agents, the mean of theirs. A reward that is not finite spoils it."""
        if SPOILT_SCORE in self.agent_rewards.values():
            return SPOILT_SCORE
        return sum(self.agent_rewards.values()) / max(len(self.agent_rewards), 1)


def mark_failures(detector: FailureDetector, episodes: Sequence[Episode]) -> None:
    """With several agents, an episode has no one ending."""
    if not (alone := [item for item in episodes if len(item.agent_rewards) == 1 and item.reward > SPOILT_SCORE]):
        return
    for item in alone:
        detector.observe_steps(item.decisions - 1, item.reward - item.last_reward, item.earlier_squares)
    endings = map(np.array, zip(*((item.length, item.last_reward, item.terminated) for item in alone), strict=True))
    for item, failed in zip(alone, detector.judge(*endings).tolist(), strict=True):
        declared = item.terminated and bool(item.info.get(FAILURE))
        item.failed, item.punished = (
            failed or declared,
            declared or (item.terminated and item.last_reward < detector.punishment),
        )


def score(
    episodes: list[Episode], solved: bool = False, outliers: Mapping[str, Outliers] | None = None, level: float = LEVEL
) -> Evaluation:
    """`outliers` and `level` are for its limits."""
    finite = [episode.finite_total / max(len(episode.agent_rewards), 1) for episode in episodes]
    evaluation = Evaluation.of([episode.reward for episode in episodes], solved, finite)
    evaluation.capped = sum(episode.hit_limit for episode in episodes)
    evaluation.punished = sum(episode.punished for episode in episodes)
    evaluation.length = sum(episode.length for episode in episodes) / len(episodes)
    evaluation.rewards = {(episode.seed, episode.start): episode.reward for episode in episodes}
    if failed := [episode.reward for episode in episodes if episode.failed]:
        evaluation.failures, evaluation.failed_mean = len(failed), float(np.mean(failed))
    leads = [episode.reward - episode.baseline.reward for episode in episodes if episode.baseline]
    if leads and not evaluation.spoilt and max(leads) < -SPOILT_SCORE / 2:
        evaluation.lead = Evaluation.of(leads).figures
    for limit in episodes[0].limits:
        values, rare = [episode.limits[limit] for episode in episodes], (outliers or {}).get(limit.text, NO_OUTLIERS)
        evaluation.limits[limit.text] = LimitScore.of(limit, values, rare, level)
    return evaluation


def limit_report(limit: Limit, kept: LimitScore) -> dict[str, Any]:
    report = {
        "share": kept.kept / kept.episodes,
        "least_share": kept.least_share,
        "needed_share": kept.share,
        "bound": limit.bound,
        "worst": limit.bound + limit.sign * kept.worst_excess,
        "mean": limit.bound + limit.sign * kept.mean_excess,
        "episodes": kept.episodes,
    }
    return report | {"kept": not kept.shortfall, "confirmed": kept.confirmed}


def limit_reports(episodes: list[Episode], evaluation: Evaluation) -> dict[str, dict[str, Any]]:
    reports = {}
    for limit in episodes[0].limits:
        worst = sorted(episodes, key=lambda episode: -limit.sign * episode.limits[limit])
        reports[limit.text] = limit_report(limit, evaluation.limits[limit.text])
        reports[limit.text] |= {"worst": worst[0].limits[limit], "worst_seeds": [item.seed for item in worst[:WORST]]}
    return reports


def info_ranges(episodes: list[Episode]) -> dict[str, list[float]]:
    ends: dict[str, list[float]] = {}
    for episode in episodes:
        for key, both in episode.ranges.items():
            ends.setdefault(key, []).extend(both)
    return {key: [min(values), max(values)] for key, values in ends.items()}


def info_means(episodes: list[Episode]) -> dict[str, float]:
    """Each over the episodes that have it."""
    keys = dict.fromkeys(key for episode in episodes for key in episode.info)
    return {key: float(np.mean([item.info[key] for item in episodes if key in item.info])) for key in keys}


class Players(Protocol):
    """A model's policies, or a baseline."""

    def reset(self, env: int) -> None: ...

    def act(self, views: list[dict[str, Any]]) -> list[dict[str, Any]]: ...


def play_episodes(policy_set: Players, envs: list[MultiAgentEnv], seeds: Iterable[int]) -> Iterator[Episode]:
    """Play one greedy episode for each seed, yielding them as they end.

    Short episodes end first, so only the whole set is a fair sample.
    """
    waiting = iter(seeds)
    playing: dict[int, Episode] = {}

    def start(index: int) -> None:
        if (seed := next(waiting, None)) is not None:
            envs[index].reset(seed)
            policy_set.reset(index)
            playing[index] = Episode(seed, start=envs[index].digest())

    for index in range(len(envs)):
        start(index)
    while playing:
        began = time.perf_counter()
        moves = policy_set.act([env.observations if index in playing else {} for index, env in enumerate(envs)])
        seconds = time.perf_counter() - began
        for index, episode in list(playing.items()):
            env = envs[index]
            episode.decisions += 1
            episode.decision_seconds += seconds
            for agent, outcome in env.step(moves[index]).items():
                total = episode.agent_rewards.get(agent, 0.0)
                episode.agent_rewards[agent] = (
                    total if total == SPOILT_SCORE else max(total + outcome.reward, SPOILT_SCORE)
                )
                episode.finite_total += outcome.reward if math.isfinite(outcome.reward) else 0
                episode.earlier_squares += episode.last_reward**2
                episode.last_reward, episode.terminated = outcome.reward, outcome.terminated
            if not env.observations:
                episode.length, episode.hit_limit, episode.info = env.length, env.hit_limit, env.last_numbers()
                for meter in (item for item in env.observers if isinstance(item, Meter)):
                    episode.limits, episode.ranges = meter.episode_values(env.length), meter.ranges
                yield playing.pop(index)
                start(index)


def summarise(episodes: list[Episode], outliers: Mapping[str, Outliers] | None = None) -> dict[str, Any]:
    rewards = [episode.reward for episode in episodes]
    summary: dict[str, Any] = {
        "mean_reward": SPOILT_SCORE if SPOILT_SCORE in rewards else float(np.mean(rewards)),
        "std_reward": float(np.std(rewards)),
        "iqm_reward": interquartile_mean(rewards),
        "episode_rewards": rewards,
        "episode_lengths": [episode.length for episode in episodes],
        "capped_episodes": sum(episode.hit_limit for episode in episodes),
        "failures": sum(episode.failed for episode in episodes),
        "info": info_means(episodes),
        "info_range": info_ranges(episodes),
        "limits": limit_reports(episodes, score(episodes, outliers=outliers)),
        "worst_episodes": [
            {"seed": item.seed, "reward": item.reward} for item in sorted(episodes, key=lambda e: e.reward)[:WORST]
        ],
    }
    agents = sorted({agent for episode in episodes for agent in episode.agent_rewards})
    if len(agents) > 1:
        summary["agent_rewards"] = {agent: [item.agent_rewards.get(agent) for item in episodes] for agent in agents}
    return summary
