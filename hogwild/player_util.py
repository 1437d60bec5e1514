"""Playing with a trained model: its policies, and the Agent that deploys them."""

import os
import warnings
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.action_mix import ActionTally
from hogwild.errors import UsageError
from hogwild.learning.engine import create_engine
from hogwild.learning.recurrent_state import RecurrentState
from hogwild.model import restore_policy
from hogwild.nets.distributions import Sampler
from hogwild.nets.normalizer import Normalizer, reward_divisor
from hogwild.storage.checkpoint import Checkpoint, PolicyState
from hogwild.storage.model_store import open_model


class GreedyPolicy:
    """One frozen policy, playing for its agents in several environments at once."""

    def __init__(self, saved: PolicyState, config: Config, envs: int, device: str) -> None:
        self.policy = restore_policy(saved.spec, config, saved.weights)
        self.engine, self.sampler = create_engine(self.policy, config, device), Sampler(self.policy.actor)
        self.normalizer = Normalizer(saved.observations, self.policy.observations.size, config.env)
        self.reward_unit = reward_divisor(saved.returns, config.env) / config.env.reward_scale
        self.slots = [(env, agent) for env in range(envs) for agent in saved.spec.agents]
        self.memory = RecurrentState(self.policy, len(self.slots))
        self.bad_observations = 0
        self.strict = False
        """Whether to refuse an observation of which nothing is left."""
        self.tally: ActionTally | None = None

    def reset(self, env: int) -> None:
        self.memory.forget(np.flatnonzero([index == env for index, _ in self.slots]))

    def _look(self, views: list[dict[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
        rows = np.array([row for row, (env, agent) in enumerate(self.slots) if agent in views[env]], int)
        if not len(rows):
            return rows, rows
        encoded = self.policy.observations.encode([views[env][agent] for env, agent in (self.slots[i] for i in rows)])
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
            env, agent = self.slots[row]
            moves[env][agent] = action

    def values(self, view: dict[str, Any]) -> dict[str, float]:
        rows, frames = self._look([view])
        if not len(rows):
            return {}
        values = (self.engine.values(frames, self.memory.state[:, rows]) * self.reward_unit).tolist()
        return {self.slots[row][1]: value for row, value in zip(rows, values, strict=True)}


class PolicySet:
    """Every policy of a model."""

    def __init__(self, model: Checkpoint, envs: int = 1, device: str = "cpu") -> None:
        self.policies = {name: GreedyPolicy(item, model.config, envs, device) for name, item in model.policies.items()}

    def reset(self, env: int) -> None:
        for policy in self.policies.values():
            policy.reset(env)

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
        self._policy_set = PolicySet(model, 1, device)
        for policy in self._policy_set.policies.values():
            policy.strict = True
        self.reset()

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "cpu") -> "Agent":
        """Open a .dat file, or a run folder's best model."""
        return cls(open_model(path), device)

    def reset(self) -> None:
        """Call at the start of each episode."""
        self._policy_set.reset(0)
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
            (self._held,) = self._policy_set.act([view])
            self._frames_left = self.model.config.env.frame_skip
        self._frames_left -= 1
        return self._answer(observation, self._held)

    def value(self, observation: Any) -> Any:
        """The critic's estimate of the discounted return, in the environment's units. It changes no state."""
        view, policies = self._view(observation), self._policy_set.policies.values()
        return self._answer(observation, {k: v for policy in policies for k, v in policy.values(view).items()})
