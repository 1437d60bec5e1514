"""Changes to rewards and endings, in the environment's units. Each is on if its key under `shaping:` is set."""

import numpy as np

from hogwild.config.schema import ShapingConfig
from hogwild.learning.rollout import Rollout


def reshape(raw: Rollout, restarted: np.ndarray, shaping: ShapingConfig) -> Rollout:
    """An episode that was `restarted` early did not run out of time."""
    rewards, terminated, truncated = raw.rewards, raw.terminated, raw.truncated
    if shaping.timeout_reward is not None:  # running out of time is a failure
        timed_out = raw.truncated & ~restarted
        rewards = np.where(timed_out, shaping.timeout_reward, rewards)
        terminated, truncated = terminated | timed_out, truncated & ~timed_out
    if shaping.bootstrap_above is not None:  # a good ending is none, so the value of its last state is kept
        arrived = raw.terminated & raw.valid & (raw.rewards > shaping.bootstrap_above)
        terminated, truncated = terminated & ~arrived, truncated | arrived
    rewards = rewards * shaping.reward_scale
    if shaping.reward_floor is not None:  # a large penalty would teach a beginner not to try
        rewards = rewards.clip(min=shaping.reward_floor)
    return raw._replace(rewards=rewards, terminated=terminated, truncated=truncated)
