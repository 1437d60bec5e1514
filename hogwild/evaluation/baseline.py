"""Random play, the user's own rule or another model, on the seeds that a model was scored on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.rules import Rule
from hogwild.evaluation.episodes import Episode, play_episodes, summarise
from hogwild.evaluation.scores import difference_interval, mean_interval, vary
from hogwild.utils import SPOILT_SCORE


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


def lead(ours: list[Episode], theirs: list[Episode]) -> dict[str, Any]:
    """By how much `ours` lead, with a 95% interval. Episodes are `paired` if each seed began alike for both."""
    first, second = ([episode.reward for episode in sorted(side, key=lambda e: e.seed)] for side in (ours, theirs))
    paired = {(e.seed, e.start) for e in ours} == {(e.seed, e.start) for e in theirs}
    if SPOILT_SCORE in first + second:
        return {"difference": None, "interval": None, "paired": paired}
    difference = float(np.mean(first) - np.mean(second))
    interval = mean_interval(np.subtract(first, second).tolist()) if paired else difference_interval(first, second)
    if paired and not interval and vary(first):  # the same lead, in episodes that differ
        interval = difference, difference
    return {"difference": difference, "interval": interval, "paired": paired}


def comparison(name: object, ours: list[Episode], theirs: list[Episode]) -> dict[str, Any]:
    return {"name": str(name or "random")} | summarise(theirs) | lead(ours, theirs)


def compare(env: MultiAgentEnv, rule: Callable[[Any], Any] | None, played: list[Episode]) -> dict[str, Any]:
    """The baseline's scores in `env`, and the model's lead. A copy that has not been played yet is the fairest."""
    return comparison(rule, played, play_baseline(env, rule, [episode.seed for episode in played]))
