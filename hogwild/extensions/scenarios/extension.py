"""Puts each copy of the environment into the scenario."""

from typing import Any

import numpy as np

from hogwild.envs.batch import BatchEnv
from hogwild.envs.batch_kinds import is_batched
from hogwild.envs.masks import attribute
from hogwild.envs.wrappers import Wrapper
from hogwild.errors import UsageError
from hogwild.evaluation.play import Episode
from hogwild.evaluation.scores import interquartile_mean
from hogwild.extension import Extension
from hogwild.extensions.scenarios import Settings
from hogwild.extensions.scenarios.scenario import ScenarioEnv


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


class CountedChanges(Wrapper):
    def measures(self, copy: int) -> dict[str, Any]:
        return self.envs.measures(copy) | {"changes": attribute(self.opened[copy], "changes")}


class Scenario(Extension):
    needs_real_envs = True

    def wrap_copy(self, env: Any) -> Any:
        """The policy is shown what it was trained to read, even if `eval` has the scenario reveal more or less."""
        if is_batched(env):
            raise UsageError("Scenarios are for single environments, and this one is a batch.")
        return ScenarioEnv(env, self.settings, self.config.get("scenario.notify"))

    def wrap_scoring(self, envs: BatchEnv) -> BatchEnv:
        return CountedChanges(envs)

    def summary(self, env_id: str, episodes: list[Episode]) -> dict[str, Any]:
        return scenario_summary(env_id, self.settings, episodes)
