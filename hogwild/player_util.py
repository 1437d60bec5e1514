"""Playing with a trained model: its policies, and the player that takes raw observations."""

import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self, cast

import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from hogwild.config.schema import Config
from hogwild.envs.fallback import Fallback
from hogwild.envs.masks import find_mask, is_legal, read_mask, with_mask
from hogwild.envs.spaces import MASK, ObservationCodec, pick, shape_of
from hogwild.envs.spaces.action_mix import ActionTally
from hogwild.envs.user_code import Code
from hogwild.errors import UsageError
from hogwild.kernel.engine import create_engine
from hogwild.learning.recurrent_state import RecurrentState, with_action, with_frame
from hogwild.model import Policy, restore_policy
from hogwild.nets.input_range import BAD_INPUT, NO_RANGE, OK, STATUSES, InputRange
from hogwild.nets.normalizer import Normalizer, mean_value, reward_divisor
from hogwild.storage.checkpoint import Checkpoint, PolicyState
from hogwild.storage.model_store import open_model


def pass_encoder(model: Checkpoint, encoder: str | Callable[..., Any] | None) -> None:
    if encoder and not model.config.network.encoder:
        raise UsageError("This model has a built-in encoder, so it takes no other.")
    if encoder:
        model.config.network.encoder_code = encoder if callable(encoder) else Code.of(encoder, "encoder")


class GreedyPolicy:
    """One frozen policy, playing for its agents in several environments at once."""

    def __init__(self, saved: PolicyState, config: Config, envs: int, device: str) -> None:
        self.policy = restore_policy(saved.spec, config, saved.weights)
        self.engine = create_engine(self.policy, config, device)
        self.normalizer = Normalizer(saved.observations, self.policy.observations.size, config.env)
        self.range, self.status = InputRange(saved.observations, self.policy.observations), OK
        """The worst of the latest decisions."""
        self.status_counts = np.zeros(len(STATUSES), int)
        self.reward_unit = reward_divisor(saved.returns, config.env) / config.shaping.reward_scale
        self.mean_value = mean_value(saved.returns) / config.shaping.reward_scale
        self.slots = [(env, agent) for env in range(envs) for agent in saved.spec.agents]
        self.memory = RecurrentState(self.policy, len(self.slots))
        self.frame_skip, self.bad_observations = config.env.frame_skip, 0
        self.strict = False
        """Whether to refuse an observation of which nothing is left."""
        self.tally: ActionTally | None = None
        self.random: np.random.Generator | None = None
        """With one, actions are drawn as in training."""

    def reset(self, env: int) -> None:
        self.memory.forget(np.flatnonzero([index == env for index, _ in self.slots]))

    def _look(self, views: list[dict[str, Any]]) -> tuple[list[int], np.ndarray | slice, np.ndarray]:
        playing = [row for row, (env, agent) in enumerate(self.slots) if agent in views[env]]
        if not playing:
            return playing, slice(0), np.empty(0)
        encoded = self.policy.observations.encode(
            [views[env][agent] for env, agent in (self.slots[i] for i in playing)]
        )
        self.judge(encoded)
        rows = slice(None) if len(playing) == len(self.slots) else np.array(playing)
        return playing, rows, self.memory.with_frame(self.normalizer(encoded), rows)

    def judge(self, encoded: np.ndarray, counted: np.ndarray | slice = slice(None)) -> None:
        statuses = self.range.statuses(encoded)
        self.status = int(statuses.max())
        self.status_counts += np.bincount(statuses[counted], minlength=len(STATUSES))
        if self.status == BAD_INPUT:
            self._note_damage(encoded[statuses == BAD_INPUT])

    def _note_damage(self, encoded: np.ndarray) -> None:
        blank = np.isnan(encoded[:, : self.policy.observations.measured]).all(1) & ~np.nan_to_num(encoded).any(1)
        if self.strict and blank.any():
            raise UsageError("Every value of the observation is NaN or infinite, so there is nothing to act on.")
        if self.strict and not self.bad_observations:
            warnings.warn("An observation holds NaN or infinity. Such values read as their mean.", stacklevel=2)
        self.bad_observations += len(encoded)

    def _choose(
        self, inputs: np.ndarray, state: np.ndarray, random: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        outputs, state = self.engine.act(inputs, state, np.zeros(len(inputs), bool))
        return self.policy.actor.choose(outputs, random), state

    def act(self, views: list[dict[str, Any]], moves: list[dict[str, Any]]) -> None:
        """Add to `moves` an action for each of this policy's agents that has an observation in `views`."""
        playing, rows, inputs = self._look(views)
        if not playing:
            return
        actions, self.memory.state[:, rows] = self._choose(inputs, self.memory.state[:, rows], self.random)
        self.memory.frames[rows] = with_action(self.policy, inputs, actions)
        if self.tally:
            self.tally.add(actions)
        for row, action in zip(playing, self.policy.actions.decode(actions), strict=True):
            env, agent = self.slots[row]
            moves[env][agent] = action

    def predict(
        self,
        observations: list[Any],
        state: tuple[np.ndarray, ...] | None,
        starts: Any,
        random: np.random.Generator | None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """`act` for a batch whose memory the caller keeps: the LSTM, the frames, and the held action with its time."""
        count = len(observations)
        if state is not None and [np.shape(part) for part in state] != [(count, width) for width in self._widths]:
            raise UsageError("state must be None, or what predict returned for a batch of this size.")
        kept = ~np.broadcast_to(np.ravel(False if starts is None else starts).astype(bool), count)[:, None]
        self.judge(encoded := self.policy.observations.encode(observations))
        return self.decide(encoded, state and tuple(part * kept for part in state), random)

    @property
    def _widths(self) -> tuple[int, ...]:
        return self.policy.state_size, self.policy.state_size, self.policy.input_size, self.policy.actions.size, 1

    def decide(
        self, encoded: np.ndarray, state: tuple[np.ndarray, ...] | None, random: np.random.Generator | None
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """`predict` for observations that are encoded. It changes `state` in place."""
        policy = self.policy
        hidden, cell, frames, held, left = state or (
            np.zeros((len(encoded), width), np.float32) for width in self._widths
        )
        if self.frame_skip > 1 and (masks := policy.masks(encoded)) is not None:
            chosen = held[:, policy.actions.continuous :].astype(int) + policy.actions.first_choices
            left[~np.take_along_axis(masks, chosen, 1).all(1)] = 0
        if (due := left[:, 0] == 0).any():
            rows = slice(None) if due.all() else np.flatnonzero(due)
            frames[rows] = with_frame(policy, frames[rows], self.normalizer(encoded[rows]))
            memory = np.stack([hidden[rows], cell[rows]])
            held[rows], (hidden[rows], cell[rows]) = self._choose(frames[rows], memory, random)
            left[rows] = self.frame_skip
            frames[rows] = with_action(policy, frames[rows], held[rows])
        return held, (hidden, cell, frames, held, left - 1)

    def values(self, view: dict[str, Any]) -> dict[str, float]:
        status, (playing, rows, frames) = self.status, self._look([view])
        self.status = status
        if not playing:
            return {}
        values = (self.engine.values(frames, self.memory.state[:, rows]) * self.reward_unit + self.mean_value).tolist()
        return {self.slots[row][1]: value for row, value in zip(playing, values, strict=True)}


class PolicySet:
    """Every policy of a model."""

    def __init__(self, model: Checkpoint, envs: int = 1, device: str = "cpu") -> None:
        self.policies = {name: GreedyPolicy(item, model.config, envs, device) for name, item in model.policies.items()}

    @property
    def status_shares(self) -> dict[str, float]:
        """Of all decisions so far."""
        counts = np.sum([policy.status_counts for policy in self.policies.values()], 0)
        return dict(zip(STATUSES, (counts / max(counts.sum(), 1)).tolist(), strict=True))

    def reset(self, env: int) -> None:
        for policy in self.policies.values():
            policy.reset(env)

    def act(self, views: list[dict[str, Any]]) -> list[dict[str, Any]]:
        moves: list[dict[str, Any]] = [{} for _ in views]
        for policy in self.policies.values():
            policy.act(views, moves)
        return moves


def _rows(observation: Any, codec: ObservationCodec) -> tuple[list[Any], bool]:
    """The observations one by one, and whether they came as a batch."""
    part = next(part for part in codec.parts if part.route != (MASK,) or not codec.mask)
    sample = np.asarray(pick(observation, part.route[1:] if codec.mask else part.route))
    if sample.ndim <= len(shape_of(part.leaf)):
        return [observation], False

    def row(item: Any, index: int) -> Any:
        if isinstance(item, Mapping):
            return {key: row(child, index) for key, child in item.items()}
        return tuple(row(child, index) for child in item) if isinstance(item, tuple) and part.route else item[index]

    return [row(observation, index) for index in range(len(sample))], True


class Player:
    """A trained model that acts. It needs no environment.

    A model of several agents takes and returns dictionaries keyed by agent.
    """

    def __init__(self, model: Checkpoint, device: str = "cpu", fallback: Callable[..., Any] | None = None) -> None:
        self.model = model
        self.agents = [agent for spec in model.specs.values() for agent in spec.agents]
        self._single = self.agents == ["agent_0"]
        self.policy_set = PolicySet(model, 1, device)
        for policy in self.policy_set.policies.values():
            policy.strict = not fallback
        if fallback and not self._single:
            raise UsageError("A fallback is for a model of one agent.")
        self._fallback = Fallback(fallback, next(iter(model.specs.values())).action_space) if fallback else None
        if fallback and not self.has_range:
            warnings.warn(f"{NO_RANGE} The fallback acts only on a bad input.", stacklevel=3)
        self._policies = {agent: item for item in self.policy_set.policies.values() for _, agent in item.slots}
        self._random, self._warned = np.random.default_rng(), False
        self.reset()

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        device: str = "cpu",
        encoder: str | Callable[..., Any] | None = None,
        fallback: str | Callable[..., Any] | None = None,
    ) -> Self:
        """Open a .dat file, or a run folder's best model. A model with its own `encoder` needs it again.

        `fallback` is a rule, or its name. It acts in the policy's place while `status` is not "ok".
        """
        pass_encoder(model := open_model(path), encoder)
        return cls(model, device, Code.of(fallback, "fallback") if isinstance(fallback, str) else fallback)

    @property
    def has_range(self) -> bool:
        return self.model.has_range

    @property
    def status(self) -> str:
        """Of the last decision: "ok", "out_of_range" or "bad_input". With several, the worst."""
        return STATUSES[max(policy.status for policy in self.policy_set.policies.values())]

    @property
    def network(self) -> Policy:
        """The first agent's."""
        return self._policies[self.agents[0]].policy

    def reset(self) -> None:
        """Call at the start of each episode."""
        self.policy_set.reset(0)
        self._held: dict[str, Any] = {}
        self._frames_left = 0
        self._clear_status()
        if self._fallback:
            self._fallback.reset()

    def _clear_status(self) -> None:
        for policy in self.policy_set.policies.values():
            policy.status = OK

    def _masked(self, agent: str, observation: Any, mask: Any) -> Any:
        policy = self._policies[agent].policy
        if policy.observations.mask is None:
            if mask is not None:
                raise UsageError("This model was trained without action masks, so it takes none.")
            return observation
        if mask is None and (mask := find_mask(observation, None)[1]) is None:
            mask = np.ones(sum(policy.actions.choices))
            if not self._warned:
                warnings.warn(
                    "This model was trained with action masks. Without one, any action may come.", stacklevel=4
                )
            self._warned = True
        return with_mask(observation, read_mask(mask, policy.actions))

    def _still_legal(self, view: dict[str, Any]) -> bool:
        policies = {agent: self._policies[agent].policy for agent in view}
        masked = [agent for agent, policy in policies.items() if policy.observations.mask]
        return all(is_legal(self._held[agent], view[agent][MASK], policies[agent].actions) for agent in masked)

    def _view(self, observation: Any, mask: Any = None) -> dict[str, Any]:
        if self._single:
            return {self.agents[0]: self._masked(self.agents[0], observation, mask)}
        if not isinstance(observation, dict) or not set(map(str, observation)) <= set(self.agents):
            raise UsageError(f"This model needs a dictionary of observations, keyed by {', '.join(self.agents)}.")
        return {
            str(agent): self._masked(str(agent), item, (mask or {}).get(agent)) for agent, item in observation.items()
        }

    def _answer(self, observation: Any, by_agent: dict[str, Any]) -> Any:
        return by_agent[self.agents[0]] if self._single else {agent: by_agent[str(agent)] for agent in observation}

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The greedy action for a raw observation. Call it on every frame: it does any frame skipping itself."""
        view = self._view(observation, action_mask)
        self._clear_status()
        if not self._frames_left or view.keys() != self._held.keys() or not self._still_legal(view):
            (self._held,) = self.policy_set.act([view])
            self._frames_left = self.model.config.env.frame_skip
        else:  # a held action has a status too
            for policy in self.policy_set.policies.values():
                if own := [view[agent] for _, agent in policy.slots if agent in view]:
                    policy.judge(policy.policy.observations.encode(own))
        self._frames_left -= 1
        return self._guarded(observation, view) if self._fallback else self._answer(observation, self._held)

    def _guarded(self, observation: Any, view: dict[str, Any]) -> Any:
        assert self._fallback
        ((agent, seen),), greedy = view.items(), self._policies[self.agents[0]]
        mask = seen[MASK] if greedy.policy.observations.mask else None
        action = self._fallback(observation, mask, self._held[agent], self.status == "ok")
        if action is not self._held[agent]:  # the policy must know what was really done
            greedy.memory.frames = with_action(
                greedy.policy, greedy.memory.frames, greedy.policy.actions.encode(action)
            )
        return action

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, tuple[np.ndarray, ...]]:
        """Actions for one observation or a batch, as Stable-Baselines3 gives them, and the state to pass back."""
        if not self._single:
            raise UsageError("predict is for a model of one agent. Use act, which takes a dictionary of them.")
        if self._fallback:
            raise UsageError("predict keeps no memory for a fallback. Use act.")
        greedy = self._policies[self.agents[0]]
        rows, batched = _rows(observation, greedy.policy.observations)
        masks = [None] * len(rows) if action_masks is None else action_masks if batched else [action_masks]
        if len(masks) != len(rows):
            raise UsageError(f"There are {len(rows)} observations, but {len(masks)} action masks.")
        seen = [self._masked(self.agents[0], row, mask) for row, mask in zip(rows, masks, strict=True)]
        actions, state = greedy.predict(seen, state, episode_start, None if deterministic else self._random)
        decoded = greedy.policy.actions.decode(actions)
        space = greedy.policy.actions.space
        stacked = concatenate(space, decoded, cast(Any, create_empty_array(space, len(decoded))))
        return stacked if batched else next(iterate(batch_space(space, 1), stacked)), state

    def value(self, observation: Any, action_mask: Any = None) -> Any:
        """The critic's estimate of the discounted return, in the environment's units. It changes no state."""
        view, policies = self._view(observation, action_mask), self.policy_set.policies.values()
        return self._answer(observation, {k: v for policy in policies for k, v in policy.values(view).items()})
