"""Random play, or the user's own rule, on the seeds that a model was scored on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hogwild.envs.masks import Masked
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.errors import UsageError, one_line
from hogwild.evaluation.episodes import Episode, play_episodes, summarise
from hogwild.evaluation.scores import mean_interval


class Baseline:
    """Chooses on every frame, from observations as the environment gives them. Without a rule, at random."""

    def __init__(self, env: MultiAgentEnv, rule: Callable[[Any], Any] | None, seed: int) -> None:
        self.env, self.rule, self.random = env, rule, np.random.default_rng([seed, 1])

    def reset(self, env: int) -> None: ...

    def act(self, views: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if self.rule is None:
            return [self.env.random_actions(self.random)]
        adapter, (view,) = self.env.adapter, views
        try:
            moves = {agent: self.rule((adapter.raw if isinstance(adapter, Masked) else view)[agent]) for agent in view}
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(f"The rule {self.rule} fails: {type(error).__name__}: {one_line(error)}") from None
        if isinstance(adapter, Masked) and not all(adapter.allows(key, moves[key], view[key]) for key in view):
            raise UsageError(f"The rule {self.rule} chose an action that the mask forbids.")
        return [moves]


def compare(env: MultiAgentEnv, rule: Callable[[Any], Any] | None, played: list[Episode]) -> dict[str, Any]:
    """The baseline's scores, and by how much the model leads on the same seeds, with a 95% interval."""
    env.frame_skip, seeds = 1, [episode.seed for episode in played]
    episodes = list(play_episodes(Baseline(env, rule, seeds[0]), [env], seeds))
    leads = [ours.reward - theirs.reward for ours, theirs in zip(played, episodes, strict=True)]
    difference = {"difference": float(np.mean(leads)), "interval": mean_interval(leads)}
    return {"name": str(rule or "random")} | summarise(episodes) | difference
