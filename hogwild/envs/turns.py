"""A turn-based PettingZoo game, as one player meets it."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from hogwild.envs.adapters import encodable
from hogwild.envs.masks import find_mask, read_mask
from hogwild.envs.rules import Rule
from hogwild.envs.spaces import MASK, ActionCodec, PolicySpec
from hogwild.envs.spaces.fit import same_spaces
from hogwild.errors import UsageError

Player = Callable[[Any, np.ndarray | None], Any]
"""From an observation and its mask to an action. It lasts for one game in one seat, so it may remember."""


class Turns(gym.Env):
    """Each episode, the policy takes a random seat. The others are played by `rule`, or else at random."""

    def __init__(self, game: Any, rule: Callable[[Any], Any] | None) -> None:
        self.game = game
        self.rule = rule
        self.metadata = getattr(game, "metadata", {})
        pairs = [(encodable(game.observation_space(seat)), game.action_space(seat)) for seat in game.possible_agents]
        if not all(same_spaces(PolicySpec([], *pairs[0]), *pair) for pair in pairs):
            raise UsageError(
                "The players of a turn-based game share one policy, so they need the same spaces. "
                "If it has a parallel_env, use that."
            )
        self.observation_space = game.observation_space(game.possible_agents[0])
        self.action_space = pairs[0][1]
        self.actions = ActionCodec(self.action_space)
        self.rules = {seat: Rule(rule, self.action_space) for seat in game.possible_agents} if rule else {}
        self.new_player: Callable[[], Player | None] = lambda: None
        """Training sets this, to seat the policy itself."""

    def _opponent(self, observation: Any, mask: np.ndarray | None) -> Any:
        if rule := self.rules.get(self.game.agent_selection):
            return rule(observation, mask)
        return self.actions.decode(self.actions.sample(self.np_random, 1, None if mask is None else mask[None]))[0]

    def _play_others(self) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        while self.game.agent_selection != self.seat:
            observation, _, terminated, truncated, info = self.game.last()
            if terminated or truncated:
                self.game.step(None)
                continue
            source, given = find_mask(observation, info, self.game)
            mask = read_mask(given, self.actions) if source and self.actions.choices else None
            self.game.step(self.players[self.game.agent_selection](observation, mask))
        return self.game.last()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.game.reset(seed=int(self.np_random.integers(2**31)), options=options)
        self.seat = self.game.agents[self.np_random.integers(len(self.game.agents))]
        for rule in self.rules.values():
            rule.reset()
        self.players = {seat: self.new_player() or self._opponent for seat in self.game.possible_agents}
        self.before_first_move: Any = self._play_others()
        observation, _, terminated, truncated, info = self.before_first_move
        if terminated or truncated:  # the game still counts, so the policy is asked for a move, which is ignored
            observation, info = (self._allowing_all(holder) for holder in (observation, info))
        return observation, info

    def _allowing_all(self, holder: Any) -> Any:
        has_mask = isinstance(holder, Mapping) and MASK in holder
        return {**holder, MASK: np.ones(sum(self.actions.choices), np.int8)} if has_mask else holder

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before = self.before_first_move
        self.before_first_move = None
        if before and (before[2] or before[3]):
            return before
        self.game.step(action)
        observation, reward, terminated, truncated, info = self._play_others()
        return observation, reward + (before[1] if before else 0), terminated, truncated, info

    def __getattr__(self, name: str) -> Any:
        """A curriculum's methods, and `action_masks`, are the game's."""
        if name.startswith("_") or name in ("game", "agent_iter", "possible_agents"):
            raise AttributeError(name)
        return getattr(self.game.unwrapped, name)

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()
