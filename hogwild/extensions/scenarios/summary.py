"""The summary that `eval` writes for a non-stationary scenario."""

from typing import Any

import numpy as np

from hogwild.evaluation.play import Episode
from hogwild.evaluation.scores import interquartile_mean
from hogwild.extensions.scenarios import Settings


def scenario_summary(env_id: str, scenario: Settings, played: list[Episode]) -> dict[str, Any]:
    """Decision times are seconds for one decision."""
    per_episode = {
        str(episode.seed): {
            "total_reward": episode.reward,
            "episode_steps": episode.length,
            "decision_time": episode.decision_seconds / episode.length,
            "num_changes": episode.measures["changes"],
        }
        for episode in played
    }
    aggregate: dict[str, float] = {"num_episodes": len(played)}
    for key in ("total_reward", "episode_steps", "decision_time", "num_changes"):
        values = [episode[key] for episode in per_episode.values()]
        aggregate |= {f"mean_{key}": float(np.mean(values)), f"std_{key}": float(np.std(values))}
    aggregate["iqm_total_reward"] = interquartile_mean([episode.reward for episode in played])
    described = {"env": env_id, "scenario": scenario.name, "notify": scenario.notify, "parameters": scenario.parameters}
    return described | {"aggregate": aggregate, "per_episode": per_episode}
