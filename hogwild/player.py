"""A trained model that takes raw observations, as a program deploys it."""

import operator
import os
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from hogwild.envs.batch_kinds import each_array
from hogwild.envs.masks import find_mask, read_mask, with_mask
from hogwild.envs.rules import Fallback
from hogwild.envs.spaces import MASK, ObservationCodec, pick, shape_of
from hogwild.envs.user_code import Code, Named
from hogwild.errors import UsageError
from hogwild.nets.input_range import BAD_INPUT, NO_RANGE, OK, STATUSES, InputRange
from hogwild.nets.normalizer import mean_value, reward_divisor
from hogwild.player_util import GreedyPolicy, Memory
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.deploying import for_deployment
from hogwild.storage.model_store import open_model


def pass_code(model: Checkpoint, **given: Named | None) -> None:
    """Gives a model the user's own `encoder` or `cell`, of which its file holds only the name."""
    for role, code in given.items():
        if code and role not in model.config.network.own_code:
            raise UsageError(f"This model has a built-in {role}, so it takes no other.")
        if code:
            model.config.network.code[role] = code if callable(code) else Code.of(code, role)


def _rows(observation: Any, codec: ObservationCodec) -> tuple[list[Any], bool]:
    """The observations one by one, and whether they came as a batch."""
    part = next(part for part in codec.parts if part.route != (MASK,) or not codec.mask)
    sample = np.asarray(pick(observation, part.route[1:] if codec.mask else part.route))
    if sample.ndim <= len(shape_of(part.leaf)):
        return [observation], False
    return [
        each_array(operator.itemgetter(row), observation if part.route else sample) for row in range(len(sample))
    ], True


class Player:
    """A trained model that acts. It needs no environment.

    A model of several agents takes and returns dictionaries keyed by agent.
    """

    def __init__(self, model: Checkpoint, device: str = "cpu", fallback: Callable[..., Any] | None = None) -> None:
        self.model = model
        self.agents = [agent for spec in model.specs.values() for agent in spec.agents]
        self._single = self.agents == ["agent_0"]
        self.policies: dict[str, GreedyPolicy] = {}
        self._ranges: dict[str, InputRange] = {}
        deployed = for_deployment(model)
        for saved in deployed.policies.values():
            greedy = GreedyPolicy(saved, deployed.config, device)
            greedy.policy.observations.strict = not fallback
            self.policies |= dict.fromkeys(saved.spec.agents, greedy)
            self._ranges |= dict.fromkeys(saved.spec.agents, InputRange(saved.observations, greedy.policy.observations))
        self.has_range = all(item.known for item in self._ranges.values())
        if fallback and not self._single:
            raise UsageError("A fallback is for a model of one agent.")
        if fallback and not self.has_range:
            warnings.warn(f"{NO_RANGE} The fallback acts only on a bad input.", stacklevel=3)
        self._fallback = Fallback(fallback, next(iter(model.specs.values())).action_space) if fallback else None
        self._random = np.random.default_rng()
        self._predicted_without_state = False
        self.reset()

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        device: str = "cpu",
        encoder: Named | None = None,
        fallback: Named | None = None,
        cell: Named | None = None,
    ) -> Self:
        """Opens a .dat file, or a run folder's best model. A model with its own `encoder` or `cell` needs it again.

        `fallback` is a rule, or its name. It acts in the policy's place while `status` is not "ok".
        """
        pass_code(model := open_model(path), encoder=encoder, cell=cell)
        return cls(model, device, Code.of(fallback, "fallback") if isinstance(fallback, str) else fallback)

    @property
    def status(self) -> str:
        """Of the last decision: "ok", "out_of_range" or "bad_input". With several, the worst."""
        return STATUSES[self._status]

    def reset(self) -> None:
        """Call at the start of each episode."""
        self._memories = {agent: greedy.blank_memory(1) for agent, greedy in self.policies.items()}
        self._status = OK
        if self._fallback:
            self._fallback.reset()

    def _encode(self, agent: str, observations: list[Any], masks: Any) -> np.ndarray:
        policy = self.policies[agent].policy
        if policy.observations.mask is None:
            if any(mask is not None for mask in masks):
                raise UsageError("This model was trained without action masks, so it takes none.")
            return policy.observations.encode(observations)
        masked = []
        for observation, mask in zip(observations, masks, strict=True):
            if mask is None and (mask := find_mask(observation, None)[1]) is None:
                mask = np.ones(sum(policy.actions.choices))
                warnings.warn("This model was trained with action masks. Without one, all are legal.", stacklevel=1)
            masked.append(with_mask(observation, read_mask(mask, policy.actions)))
        return policy.observations.encode(masked)

    def _judge(self, agent: str, encoded: np.ndarray) -> None:
        statuses = self._ranges[agent].statuses(encoded)
        self._status = max(self._status, int(statuses.max()))
        if statuses.max() == BAD_INPUT and not self._fallback:
            bad = encoded[statuses == BAD_INPUT]
            measured = self.policies[agent].policy.observations.measured
            if (np.isnan(bad[:, :measured]).all(1) & ~np.nan_to_num(bad).any(1)).any():
                raise UsageError("Every value of the observation is NaN or infinite, so there is nothing to act on.")
            warnings.warn("An observation holds NaN or infinity. Such values read as their mean.", stacklevel=1)

    def _each_agent(self, observation: Any, mask: Any, answer: Callable[[str, np.ndarray], Any]) -> Any:
        if self._single:
            return answer(self.agents[0], self._encode(self.agents[0], [observation], [mask]))
        if not isinstance(observation, dict) or not set(map(str, observation)) <= set(self.agents):
            raise UsageError(f"This model needs a dictionary of observations, keyed by {', '.join(self.agents)}.")
        return {
            agent: answer(str(agent), self._encode(str(agent), [item], [(mask or {}).get(agent)]))
            for agent, item in observation.items()
        }

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The greedy action for a raw observation. Call it on every frame: it does any frame skipping itself."""

        def choose(agent: str, encoded: np.ndarray) -> Any:
            self._judge(agent, encoded)
            greedy = self.policies[agent]
            memory = self._memories[agent]
            policy = greedy.policy
            codec = policy.actions
            (own,) = codec.decode(greedy.decide(encoded, memory))
            if not self._fallback:
                return own
            masks = policy.masks(encoded)
            action = self._fallback(observation, None if masks is None else masks[0], own, self._status == OK)
            if action is not own:  # the policy must know what was really done
                policy.recall(memory[2], codec.from_units(codec.join(action)))
            return action

        self._status = OK
        return self._each_agent(observation, action_mask, choose)

    def predict(
        self,
        observation: Any,
        state: Memory | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Memory]:
        """Actions for one observation or a batch, as Stable-Baselines3 gives them, and the state to pass back."""
        if not self._single:
            raise UsageError("predict is for a model of one agent. Use act, which takes a dictionary of them.")
        if self._fallback:
            raise UsageError("predict keeps no memory for a fallback. Use act.")
        greedy = self.policies[agent := self.agents[0]]
        policy = greedy.policy
        rows, batched = _rows(observation, policy.observations)
        masks = [None] * len(rows) if action_masks is None else action_masks if batched else [action_masks]
        if len(masks) != len(rows):
            raise UsageError(f"There are {len(rows)} observations, but {len(masks)} action masks.")
        if state is not None and [np.shape(part) for part in state] != [(len(rows), width) for width in greedy.widths]:
            raise UsageError("state must be None, or what predict returned for a batch of this size.")
        remembers = policy.lstm or policy.input_size > policy.observations.size or greedy.config.env.frame_skip > 1
        without_state = state is None and episode_start is None
        if remembers and without_state and self._predicted_without_state:
            warnings.warn(
                "This model has a memory, and its state was not passed back, so it acts as if each step were the "
                "first. Write `action, state = agent.predict(observation, state)`, or use `agent.act`.",
                stacklevel=2,
            )
        self._predicted_without_state = without_state

        encoded = self._encode(agent, rows, masks)
        self._status = OK
        self._judge(agent, encoded)
        starts = np.broadcast_to(np.ravel(False if episode_start is None else episode_start).astype(bool), len(rows))
        memory = tuple(part * ~starts[:, None] for part in state or greedy.blank_memory(len(rows)))
        greedy.random = None if deterministic else self._random
        values = policy.actions.to_units(greedy.decide(encoded, memory))
        greedy.random = None
        actions = policy.actions.batch(values)
        return actions if batched else each_array(operator.itemgetter(0), actions), memory

    def value(self, observation: Any, action_mask: Any = None) -> Any:
        """The critic's estimate of the discounted return, in the environment's units. It changes no state."""
        if self.model.config.env.critic_only:
            raise UsageError("This model's critic reads env.critic_only, which an agent is not given.")

        def estimate(agent: str, encoded: np.ndarray) -> float:
            greedy = self.policies[agent]
            hidden, cell, inputs, *_ = self._memories[agent]
            config = self.model.config
            returns = next(saved.returns for saved in self.model.policies.values() if agent in saved.spec.agents)
            inputs = greedy.policy.with_frame(inputs, greedy.normalizer(encoded))
            scaled = float(greedy.engine.values(inputs, np.stack([hidden, cell]))[0])
            value = scaled * reward_divisor(returns, config.env) + mean_value(returns)
            return value / config.get("shaping.reward_scale", 1)

        return self._each_agent(observation, action_mask, estimate)
