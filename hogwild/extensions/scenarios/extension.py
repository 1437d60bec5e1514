"""Puts each copy of the environment into the scenario."""

from typing import Any

from hogwild.envs.batch import BatchEnv
from hogwild.envs.batch_kinds import is_batched
from hogwild.envs.masks import attribute
from hogwild.envs.wrappers import Wrapper
from hogwild.errors import UsageError
from hogwild.evaluation.play import Episode
from hogwild.extension import Extension
from hogwild.extensions.scenarios.scenario import ScenarioEnv
from hogwild.extensions.scenarios.summary import scenario_summary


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
