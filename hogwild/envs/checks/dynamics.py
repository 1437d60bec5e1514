"""Whether a task's observations change slowly, as a little random play shows. That does not depend on units."""

import time

import numpy as np

from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.spaces import ObservationCodec

EPISODES, EPISODE_STEPS, LEAST_STEPS, MOST_SECONDS = 6, 100, 32, 3.0
# An observation that correlates this well with the last says little that is new.
SMOOTH = 0.75
# In a short episode every decision counts.
LEAST_EPISODE_STEPS = 12


def is_smooth(env: MultiAgentEnv, observations: ObservationCodec) -> bool:
    """An environment that also shows choices, such as a mode or a cue, never counts as smooth."""
    if len(env.adapter.spaces) > 1 or observations.measured < observations.size:
        return False
    (agent,), deadline, pairs, endings = env.adapter.spaces, time.monotonic() + MOST_SECONDS, [], 0
    for seed in range(EPISODES):
        env.reset(seed)
        random, seen = np.random.default_rng(seed), [observations.encode([env.observations[agent]])[0]]
        while env.observations and env.length < EPISODE_STEPS and time.monotonic() < deadline:
            seen.append(observations.encode([env.step(env.random_actions(random))[agent].observation])[0])
            pairs.append(seen[-2:])
        endings += not env.observations
        if time.monotonic() >= deadline:
            break
    if len(pairs) < max(LEAST_STEPS, LEAST_EPISODE_STEPS * endings):
        return False
    spread, change = np.var(pairs, (0, 1)), np.square(np.diff(pairs, axis=1)).mean((0, 1))
    moving = change > 0
    return bool(moving.any() and np.median(1 - change[moving] / (2 * spread[moving])) >= SMOOTH)
