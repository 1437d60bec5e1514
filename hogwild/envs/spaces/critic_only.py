"""Entries of a Dict observation that only the critic reads, such as a simulator's true state."""

from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.config.schema import Config
from hogwild.envs.spaces.observations import ObservationCodec
from hogwild.envs.spaces.parts import MASK, has_images
from hogwild.errors import UsageError, suggestion


def actor_space(space: Any, config: Config) -> spaces.Space:
    """The observation space without those entries."""
    own = space["observation"] if config.facts.mask_source else space
    if not isinstance(own, spaces.Dict):
        raise UsageError("env.critic_only names entries of a Dict observation, and this environment's is no Dict.")
    hidden = [
        part.strip() for key in config.env.critic_only for part in ([key] if key in own.spaces else key.split(","))
    ]
    for key in set(hidden) - set(own):
        raise UsageError(f"env.critic_only names {key!r}, which is not in the observation.{suggestion(key, own)}")
    if set(own) <= set(hidden):
        raise UsageError("env.critic_only names every entry of the observation, and leaves the policy nothing to see.")
    if config.env.keep_obs or any(has_images(own[key]) for key in hidden):
        raise UsageError("env.critic_only cannot name an image, nor be used with env.keep_obs.")
    shown = spaces.Dict([item for item in own.items() if item[0] not in hidden])
    return spaces.Dict([("observation", shown), (MASK, space[MASK])]) if config.facts.mask_source else shown


def actor_columns(whole: ObservationCodec, shown: ObservationCodec) -> np.ndarray:
    """Of a whole encoded observation, those that the actor reads."""
    return np.r_[*(part.columns for part in whole.parts if part.route in shown.routes)]
