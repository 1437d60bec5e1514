"""What a collector records."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hogwild.model import Policy
from hogwild.nets.normalizer import Moments

RECENT_EPISODES = 10


class Rollout(NamedTuple):
    """T steps in B slots. Axis 1 of every array is the slot."""

    inputs: np.ndarray  # [T, B, D], normalised and stacked
    actions: np.ndarray  # [T, B, A], as sampled
    outputs: np.ndarray  # [T, B, P], of the action head that acted
    rewards: np.ndarray  # [T, B], -inf where the environment's was not finite
    bootstraps: np.ndarray  # [T, B], the next observation's value, at truncations and the last step
    starts: np.ndarray  # [T, B], where the LSTM state was cleared before the step
    terminated: np.ndarray
    truncated: np.ndarray
    valid: np.ndarray  # [T, B], false for absent agents and damaged observations
    state: np.ndarray  # [2, B, H], the LSTM state before the first step

    def first(self, steps: int) -> "Rollout":
        return (
            self if steps == len(self.inputs) else Rollout._make([*(array[:steps] for array in self[:-1]), self.state])
        )


def rollout_layout(policy: Policy, steps: int, slots: int) -> dict[str, tuple[tuple[int, ...], str]]:
    widths = {"inputs": policy.input_size, "actions": policy.actions.size, "outputs": policy.actor.size}
    layout: dict[str, tuple[tuple[int, ...], str]] = {"state": ((2, slots, policy.state_size), "float32")}
    layout |= {name: ((steps, slots, width), "float32") for name, width in widths.items()}
    layout |= dict.fromkeys(("rewards", "bootstraps"), ((steps, slots), "float32"))
    return layout | dict.fromkeys(("starts", "terminated", "truncated", "valid"), ((steps, slots), "bool"))


@dataclass
class Experience:
    """What one call of the collector yields. Dictionaries are keyed by policy."""

    frames: int = 0
    rollouts: dict[str, Rollout] = field(default_factory=dict)
    moments: dict[str, dict[str, Moments]] = field(default_factory=dict)
    episode_rewards: dict[str, list[float]] = field(default_factory=dict)
    bad_observations: int = 0
    bad_rewards: int = 0
    endings: list[dict[str, Any]] = field(default_factory=list)  # each episode's length and last numbers

    def totals_with(self, later: "Experience") -> "Experience":
        """The counts, episodes and moments of both, without their rollouts."""
        both = Experience(
            self.frames + later.frames,
            {},
            {},
            {},
            self.bad_observations + later.bad_observations,
            self.bad_rewards + later.bad_rewards,
            endings=self.endings + later.endings,
        )
        for name, moments in later.moments.items():
            earlier = self.moments.get(name)
            both.moments[name] = {kind: earlier[kind].merge(moments[kind]) for kind in moments} if earlier else moments
            both.episode_rewards[name] = self.episode_rewards.get(name, []) + later.episode_rewards[name]
        return both
