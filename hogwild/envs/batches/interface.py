"""The interface of a batch of environments, whatever steps them."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.spaces import ActionCodec, ObservationCodec, PolicySpec
from hogwild.errors import UnusableEnvironment


class Step(NamedTuple):
    """One step of a policy's slots. A slot is one agent in one environment."""

    observations: np.ndarray  # encoded; after an episode's end, the first of the next
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_observations: np.ndarray  # encoded; meaningful where an episode ended
    acted: np.ndarray  # false where the agent is out of its episode while others play on
    whole: np.ndarray | np.bool_ = np.True_  # false where an episode that ended is not to be reported
    restarted: np.ndarray | np.bool_ = np.False_  # true where training cut an episode that had time left
    infos: np.ndarray | None = None  # for hindsight, the numbers in each `info`
    failed: np.ndarray | np.bool_ = np.False_  # true where the environment calls an ending a failure
    costs: np.ndarray | None = None  # [slots, limits], over the frames of this step
    readings: np.ndarray | None = None  # the same, in the limits' own units
    labels: np.ndarray | None = None  # what the teacher would have done in this step, for the first slots


class BatchEnv(Protocol):
    """Environments that reset by themselves; a step spent on that has not `acted`. Dictionaries are by policy."""

    frames: int
    endings: list[dict[str, Any]]
    """For each episode that has ended, its length and the numbers in its last `info`; or arrays of those for several.
    The reader empties it."""

    @property
    def bad_rewards(self) -> int: ...

    def restart_after(self, frames: float) -> None:
        """Cut the next episodes at about this length. 0 is never."""

    def ask_teacher(self, wanted: bool) -> None:
        """Start or stop labelling steps. A teacher that starts in mid-episode has no memory of the rest."""

    def reset(self) -> dict[str, np.ndarray]: ...

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]: ...

    def call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """Call a method of every environment."""

    def close(self) -> None: ...


class NativeBatch:
    """What the batches that are stepped outside Python have in common."""

    def __init__(self, config: Config) -> None:
        self.frames = self.bad_rewards = 0
        self.everyone, self.lengths = np.ones(config.num_envs, bool), np.zeros(config.num_envs, int)
        self.endings: list[dict[str, float]] = []

    def restart_after(self, frames: float) -> None:
        """These never restart early."""

    def ask_teacher(self, wanted: bool) -> None:
        """These have none."""

    def note_endings(self, ended: np.ndarray) -> None:
        self.endings += [{"episode_length": length} for length in self.lengths[ended].tolist()]
        self.lengths[ended] = 0

    def call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        raise UnusableEnvironment(f"A callback called {name!r}, which needs --env-backend gymnasium.")


def policy_codecs(spec: PolicySpec, config: Config) -> tuple[ObservationCodec, ActionCodec]:
    return ObservationCodec.configured(spec.observation_space, config.env, config.facts), ActionCodec(spec.action_space)
