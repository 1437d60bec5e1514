"""Random play, the user's own rule or another model, on the seeds that a model was scored on."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.outliers import NO_OUTLIERS, RETURN, Outliers
from hogwild.envs.rules import Rule
from hogwild.evaluation.episodes import Episode, play_episodes, score, summarise
from hogwild.storage.comparison import difference, fails_more


class Baseline:
    """Chooses on every frame, from observations as the environment gives them. Without a rule, at random."""

    def __init__(self, env: MultiAgentEnv, rule: Callable[[Any], Any] | None, seed: int) -> None:
        self.env, self.rule, self.random = env, rule, np.random.default_rng([seed, 1])
        self.rules = {agent: Rule(rule, spaces[1]) for agent, spaces in env.adapter.spaces.items()} if rule else {}

    def reset(self, env: int) -> None:
        for rule in self.rules.values():
            rule.reset()

    def act(self, views: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if self.rule is None:
            return [self.env.random_actions(self.random)]
        with self.env.watch:
            return [{agent: self.rules[agent].act_in(self.env, agent) for agent in views[0]}]


def play_baseline(env: MultiAgentEnv, rule: Callable[[Any], Any] | None, seeds: list[int]) -> list[Episode]:
    env.frame_skip = 1
    return list(play_episodes(Baseline(env, rule, seeds[0]), [env], seeds))


def verdict(
    name: object, ours: list[Episode], theirs: list[Episode], outliers: Mapping[str, Outliers]
) -> dict[str, Any]:
    """The baseline's scores, and the model's lead with a 95% interval. They are `paired` if each seed began alike."""
    first, second = score(ours), score(theirs)
    report = {"name": str(name or "random")} | summarise(theirs, outliers)
    report |= {"paired": first.rewards.keys() == second.rewards.keys(), "model_failures": first.failures}
    report |= {"fails_more": fails_more(first, second), "difference": None, "interval": None}
    if first.spoilt or second.spoilt:
        return report
    if not report["paired"]:
        first.rewards = {}
    lead = difference(first, second, outliers.get(RETURN, NO_OUTLIERS))
    # A lead that comes with failures is none, and nor is one that the baseline gains by its own.
    if (lead.value > 0 and report["fails_more"]) or (
        lead.value < 0 and second.gains_by_failing and fails_more(second, first)
    ):
        return report
    vary = lead.error or lead.may_lose or lead.may_gain or first.std
    return report | {"difference": lead.value, "interval": lead.interval if vary else None}
