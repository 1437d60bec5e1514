"""The interface of a batch of environments, whatever steps them."""

from typing import NamedTuple, Protocol

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.spaces import ActionCodec, ObservationCodec, PolicySpec


class Step(NamedTuple):
    """One step of a policy's slots. A slot is one agent in one environment."""

    observations: np.ndarray  # encoded; after an episode's end, the first of the next
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_observations: np.ndarray  # encoded; meaningful where an episode ended
    acted: np.ndarray  # false where the agent is out of its episode while others play on


class BatchEnv(Protocol):
    """Environments that reset at once, so no step is spent on resetting. Dictionaries are keyed by policy."""

    frames: int
    bad_rewards: int

    def reset(self) -> dict[str, np.ndarray]: ...

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]: ...

    def close(self) -> None: ...


def policy_codecs(spec: PolicySpec, config: Config) -> tuple[ObservationCodec, ActionCodec]:
    return ObservationCodec.configured(spec.observation_space, config.env), ActionCodec(spec.action_space)
