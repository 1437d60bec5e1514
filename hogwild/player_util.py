"""Playing with a trained model: the Agent, and greedy episodes in real environments."""

import math
import os
import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hogwild.action_mix import ActionTally
from hogwild.checkpoint import Checkpoint, Evaluation, PolicyState
from hogwild.config import Config
from hogwild.distributions import Sampler
from hogwild.engine import create_engine
from hogwild.errors import UsageError
from hogwild.game import Game
from hogwild.model import Policy, restore_policy
from hogwild.model_store import open_model
from hogwild.normalizer import Normalizer, reward_divisor
from hogwild.utils import SPOILT_SCORE


class Memory:
    """What a policy remembers of the episode in each slot: its LSTM state and its stack of frames."""

    def __init__(self, policy: Policy, slots: int) -> None:
        self.state = np.zeros((2, slots, policy.state_size), np.float32)
        self.frames = np.zeros((slots, policy.input_size), np.float32)
        self.stacked = policy.stack > 1

    def forget(self, rows: np.ndarray) -> None:
        # Copies, because an engine's tape may still refer to the old arrays.
        self.state, self.frames = self.state.copy(), self.frames.copy()
        self.state[:, rows] = self.frames[rows] = 0

    def with_frame(self, frame: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The policy's input if this normalised frame came next, oldest frame first."""
        return np.concatenate([self.frames[rows, frame.shape[1] :], frame], 1) if self.stacked else frame


class GreedyPolicy:
    """One frozen policy, playing for its agents in several games at once."""

    def __init__(self, saved: PolicyState, config: Config, games: int, device: str) -> None:
        self.policy = restore_policy(saved.spec, config, saved.weights)
        self.engine, self.sampler = create_engine(self.policy, config, device), Sampler(self.policy.actor)
        self.normalizer = Normalizer(saved.observations, self.policy.observations.size, config.env)
        self.reward_unit = reward_divisor(saved.returns, config.env) / config.env.reward_scale
        self.slots = [(game, agent) for game in range(games) for agent in saved.spec.agents]
        self.memory = Memory(self.policy, len(self.slots))
        self.bad_observations = 0
        self.strict = False
        """Whether to refuse an observation of which nothing is left."""
        self.tally: ActionTally | None = None

    def reset(self, game: int) -> None:
        self.memory.forget(np.flatnonzero([index == game for index, _ in self.slots]))

    def _look(self, views: list[dict[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
        rows = np.array([row for row, (game, agent) in enumerate(self.slots) if agent in views[game]], int)
        if not len(rows):
            return rows, rows
        encoded = self.policy.observations.encode([views[game][agent] for game, agent in (self.slots[i] for i in rows)])
        if len(damaged := encoded[np.isnan(encoded).any(1)]):
            self._note_damage(damaged)
        return rows, self.memory.with_frame(self.normalizer(encoded), rows)

    def _note_damage(self, encoded: np.ndarray) -> None:
        blank = np.isnan(encoded[:, : self.policy.observations.measured]).all(1) & ~np.nan_to_num(encoded).any(1)
        if self.strict and blank.any():
            raise UsageError("Every value of the observation is NaN or infinite, so there is nothing to act on.")
        if self.strict and not self.bad_observations:
            warnings.warn("An observation holds NaN or infinity. Such values read as their mean.", stacklevel=2)
        self.bad_observations += len(encoded)

    def act(self, views: list[dict[str, Any]], moves: list[dict[str, Any]]) -> None:
        """Add to `moves` an action for each of this policy's agents that has an observation in `views`."""
        rows, inputs = self._look(views)
        if not len(rows):
            return
        self.memory.frames[rows] = inputs
        outputs, self.memory.state[:, rows] = self.engine.step(inputs, self.memory.state[:, rows])
        _, actions = self.sampler(outputs, None)
        if self.tally:
            self.tally.add(actions)
        for row, action in zip(rows, self.policy.actions.decode(actions), strict=True):
            game, agent = self.slots[row]
            moves[game][agent] = action

    def values(self, view: dict[str, Any]) -> dict[str, float]:
        rows, frames = self._look([view])
        if not len(rows):
            return {}
        values = (self.engine.values(frames, self.memory.state[:, rows]) * self.reward_unit).tolist()
        return {self.slots[row][1]: value for row, value in zip(rows, values, strict=True)}


class Team:
    """Every policy of a model."""

    def __init__(self, model: Checkpoint, games: int = 1, device: str = "cpu") -> None:
        self.policies = {name: GreedyPolicy(item, model.config, games, device) for name, item in model.policies.items()}

    def reset(self, game: int) -> None:
        for policy in self.policies.values():
            policy.reset(game)

    def act(self, views: list[dict[str, Any]]) -> list[dict[str, Any]]:
        moves: list[dict[str, Any]] = [{} for _ in views]
        for policy in self.policies.values():
            policy.act(views, moves)
        return moves


class Agent:
    """A trained model, ready to deploy. It needs no environment.

    A model of several agents takes and returns dictionaries keyed by agent.
    """

    def __init__(self, model: Checkpoint, device: str = "cpu") -> None:
        self.model = model
        self.agents = [agent for spec in model.specs.values() for agent in spec.agents]
        self._single = self.agents == ["agent_0"]
        self._team = Team(model, 1, device)
        for policy in self._team.policies.values():
            policy.strict = True
        self.reset()

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "cpu") -> "Agent":
        """Open a .dat file, or a run folder's best model."""
        return cls(open_model(path), device)

    def reset(self) -> None:
        """Call at the start of each episode."""
        self._team.reset(0)
        self._held: dict[str, Any] = {}
        self._frames_left = 0

    def _view(self, observation: Any) -> dict[str, Any]:
        if self._single:
            return {self.agents[0]: observation}
        if not isinstance(observation, dict) or not set(map(str, observation)) <= set(self.agents):
            raise UsageError(f"This model needs a dictionary of observations, keyed by {', '.join(self.agents)}.")
        return {str(agent): item for agent, item in observation.items()}

    def _answer(self, observation: Any, by_agent: dict[str, Any]) -> Any:
        return by_agent[self.agents[0]] if self._single else {agent: by_agent[str(agent)] for agent in observation}

    def act(self, observation: Any) -> Any:
        """The greedy action for a raw observation. Call it on every frame: it does any frame skipping itself."""
        view = self._view(observation)
        if not self._frames_left or view.keys() != self._held.keys():
            (self._held,) = self._team.act([view])
            self._frames_left = self.model.config.env.frame_skip
        self._frames_left -= 1
        return self._answer(observation, self._held)

    def value(self, observation: Any) -> Any:
        """The critic's estimate of the discounted return, in the environment's units. It changes no state."""
        view, policies = self._view(observation), self._team.policies.values()
        return self._answer(observation, {k: v for policy in policies for k, v in policy.values(view).items()})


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

    @property
    def reward(self) -> float:
        """The raw return; with several agents, the mean of theirs. A reward that is not finite spoils it."""
        if SPOILT_SCORE in self.agent_rewards.values():
            return SPOILT_SCORE
        return sum(self.agent_rewards.values()) / max(len(self.agent_rewards), 1)


def score(episodes: list[Episode], solved: bool = False) -> Evaluation:
    finite = [episode.finite_total / max(len(episode.agent_rewards), 1) for episode in episodes]
    return Evaluation.of([episode.reward for episode in episodes], solved, finite)


def play_episodes(team: Team, games: list[Game], seeds: Iterable[int]) -> Iterator[Episode]:
    """Play one greedy episode for each seed, yielding them as they end.

    Short episodes end first, so only the whole set is a fair sample.
    """
    waiting = iter(seeds)
    playing: dict[int, Episode] = {}

    def start(index: int) -> None:
        if (seed := next(waiting, None)) is not None:
            games[index].reset(seed)
            team.reset(index)
            playing[index] = Episode(seed)

    for index in range(len(games)):
        start(index)
    while playing:
        began = time.perf_counter()
        moves = team.act([game.observations if index in playing else {} for index, game in enumerate(games)])
        seconds = time.perf_counter() - began
        for index, episode in list(playing.items()):
            game = games[index]
            episode.decisions += 1
            episode.decision_seconds += seconds
            for agent, outcome in game.step(moves[index]).items():
                total = episode.agent_rewards.get(agent, 0.0)
                episode.agent_rewards[agent] = (
                    total if total == SPOILT_SCORE else max(total + outcome.reward, SPOILT_SCORE)
                )
                episode.finite_total += outcome.reward if math.isfinite(outcome.reward) else 0
            if not game.observations:
                episode.length, episode.hit_limit = game.length, game.hit_limit
                yield playing.pop(index)
                start(index)
