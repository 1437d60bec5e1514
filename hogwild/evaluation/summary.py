"""Episodes as the figures that `eval --json` and `summary.json` give."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hogwild.evaluation.goals import LEVEL, Goal, Lead, Verdict, fails_more
from hogwild.evaluation.play import Episode, baselines, info_means, score
from hogwild.evaluation.scores import interquartile_mean
from hogwild.storage.score import NO_OUTLIERS, RETURN, Outliers, difference
from hogwild.utils import SPOILT_SCORE

WORST = 3


def _info_ranges(episodes: Sequence[Episode]) -> dict[str, list[float]]:
    ends: dict[str, list[float]] = {}
    for episode in episodes:
        for key, both in episode.measures.get("ranges", {}).items():
            ends.setdefault(key, []).extend(both)
    return {key: [min(values), max(values)] for key, values in ends.items()}


def summarise(episodes: Sequence[Episode], requirements: Sequence[Goal] = ()) -> dict[str, Any]:
    rewards = [episode.reward for episode in episodes]
    lowest = sorted(episodes, key=lambda episode: episode.reward)
    summary: dict[str, Any] = {
        "mean_reward": SPOILT_SCORE if SPOILT_SCORE in rewards else float(np.mean(rewards)),
        "std_reward": float(np.std(rewards)),
        "iqm_reward": interquartile_mean(rewards),
        "episode_rewards": rewards,
        "episode_lengths": [episode.length for episode in episodes],
        "capped_episodes": sum(episode.cut for episode in episodes),
        "failures": sum(episode.failed for episode in episodes),
        "info": info_means(episodes),
        "info_range": _info_ranges(episodes),
        "limits": {goal.name: goal.report(episodes, LEVEL) for goal in requirements},
        "worst_episodes": [{"seed": episode.seed, "reward": episode.reward} for episode in lowest[:WORST]],
    }
    agents = sorted({agent for episode in episodes for agent in episode.agent_rewards})
    if len(agents) > 1:
        summary["agent_rewards"] = {agent: [item.agent_rewards.get(agent) for item in episodes] for agent in agents}
    return summary


def against_baseline(
    name: object, episodes: Sequence[Episode], requirements: Sequence[Goal], outliers: Mapping[str, Outliers]
) -> dict[str, Any]:
    """The baseline's scores, and the model's lead with a 95% interval. They are `paired` if each seed began alike."""
    theirs = baselines(episodes)
    rare = outliers.get(RETURN, NO_OUTLIERS)
    first = score(episodes)
    second = score(theirs)
    report = {"name": str(name or "random")} | summarise(theirs, requirements)
    report["paired"] = first.rewards.keys() == second.rewards.keys()
    report["model_failures"] = first.failures
    report["fails_more"] = fails_more(first, second)
    report["stops_early"] = sum(
        item.punished and item.length < item.baseline.length for item in episodes if item.baseline
    )
    report["stops_early"] *= first.punished > second.punished
    report["better"] = Lead(2, rare).judge(episodes) == Verdict.MET
    report["difference"] = report["interval"] = None
    if first.spoilt or second.spoilt:
        return report
    lead = difference(first, second, rare)
    # A lead that comes with declared failures is none, and nor is one that the baseline gains by its own.
    if report["fails_more"] if lead.value > 0 else second.gains_by_failing and fails_more(second, first):
        return report
    varies = lead.error or lead.may_lose or lead.may_gain or first.std
    return report | {"difference": lead.value, "interval": lead.interval if varies else None}
